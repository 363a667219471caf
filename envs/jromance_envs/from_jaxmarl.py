"""Any JaxMARL environment with discrete actions and a team reward, behind the contract."""

import contextlib
import difflib
import io
import sys
import textwrap
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import EnvError, EnvSpec, TimeStep


def import_jaxmarl() -> Any:
    """Importing it swaps both streams for the process's originals and prints, which would hide a
    notebook's output and corrupt `--json`."""
    sink = io.StringIO()
    silenced = mock.patch.multiple(sys, stdout=sink, stderr=sink, __stdout__=sink, __stderr__=sink)
    with silenced, jax.ensure_compile_time_eval():  # It may first be needed inside a trace.
        import jaxmarl
    return jaxmarl


class Play(NamedTuple):
    state: Any
    time: Array


class FromJaxMarl:
    """`game` is an environment, or a name for `jaxmarl.make` with its `options`.

    The team's reward is the agents' mean. Observations are flattened and padded with zeros to the
    longest. The global state is the game's "world_state", or else all observations, and the
    clock. An episode that ends at `max_steps` or later counts as truncated, unless it is won.
    JaxMARL's log wrappers are taken off, so `won` is given the state of the game inside.
    """

    def __init__(
        self,
        game: Any,
        /,
        *,
        max_steps: int,
        return_scale: float,
        won: Callable[[Any], Array] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(max_steps, int | np.integer) or max_steps < 1:
            raise EnvError(f"max_steps must be a whole number above 0, not {max_steps!r}")
        if options and not isinstance(game, str):
            raise EnvError(f"a game that is already made takes no options: {', '.join(options)}")
        self.game = game = _make(game, options) if isinstance(game, str) else _unwrapped(game)
        self.max_steps, self.won = max_steps, won
        with _explained(f"{type(game).__name__} cannot be played"):
            self.counts = counts = _action_counts(game)
            self.in_space = np.arange(counts.max())[None] < counts[:, None]
            # Some games reset to other number types than they step to, which a loop cannot carry.
            self.layout = jax.eval_shape(lambda: _stepped_state(game))
            key, no_actions = jax.random.key(0), jnp.zeros(len(counts), jnp.int32)
            _, first = jax.eval_shape(lambda: self.step(self.reset(key)[0], no_actions, key))
        self.spec = EnvSpec(
            num_agents=len(counts),
            num_actions=int(counts.max()),
            observation_size=first.observations.shape[1],
            state_size=first.state.size,
            max_steps=max_steps,
            return_scale=return_scale,
            can_win=won is not None,
            version=f"1 (jaxmarl {metadata.version('jaxmarl')})",
        )

    def reset(self, key: Array) -> tuple[Play, TimeStep]:
        """The state and the first moment of a new episode."""
        observations, state = self.game.reset(key)
        going = dict.fromkeys([*self.game.agents, "__all__"], False)
        return self._moment(state, jnp.int32(0), observations, jnp.float32(0), going)

    def step(self, state: Play, actions: Array, key: Array) -> tuple[Play, TimeStep]:
        """The next state and moment, after `actions`: int[agents]."""
        # `step` would reset by itself and lose the episode's last observation.
        by_name = dict(zip(self.game.agents, actions, strict=True))
        observations, after, rewards, dones, _ = self.game.step_env(key, state.state, by_name)
        reward = jnp.array([rewards[agent] for agent in self.game.agents], jnp.float32).mean()
        return self._moment(after, state.time + 1, observations, reward, dones)

    def _moment(
        self, state: Any, time: Array, seen: dict[str, Array], reward: Array, dones: dict[str, Any]
    ) -> tuple[Play, TimeStep]:
        agents = self.game.agents
        state = jax.tree.map(lambda leaf, like: jnp.asarray(leaf, like.dtype), state, self.layout)
        rows = [jnp.float32(seen[agent]).ravel() for agent in agents]
        observations = _stacked(rows, max(map(len, rows)))
        world = jnp.float32(seen.get("world_state", observations)).ravel()
        is_over, is_late = jnp.bool_(dones["__all__"]).reshape(()), time >= self.max_steps
        won = is_over & (self.won(state) if self.won else False)
        terminated = won | (is_over & ~is_late)
        return Play(state, time), TimeStep(
            observations=observations,
            state=jnp.append(world, time / self.max_steps),
            action_mask=self._mask(state),
            alive=~jnp.array([dones.get(agent, is_over) for agent in agents], bool).reshape(-1),
            visible=~jnp.eye(len(agents), dtype=bool),
            reward=reward,
            terminated=terminated,
            truncated=is_late & ~terminated,
            won=won,
        )

    def _mask(self, state: Any) -> Array:
        read = getattr(self.game, "get_legal_moves", self.game.get_avail_actions)
        try:
            masks = read(state)
        except NotImplementedError:  # The base class's answer: this game has no masks.
            return jnp.asarray(self.in_space)
        rows = [masks[agent] for agent in self.game.agents]
        if [row.shape for row in rows] != [(count,) for count in self.counts]:
            name = type(self.game).__name__
            raise EnvError(f"{name} gives masks that do not have one entry for each action")
        mask = _stacked(rows, self.in_space.shape[1]) > 0
        return jnp.where(mask.any(1, keepdims=True), mask, self.in_space)


@contextlib.contextmanager
def _explained(failure: str) -> Iterator[None]:
    """A game's own code can fail in any way, and JAX's errors run to pages."""
    try:
        yield
    except EnvError:
        raise
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 300)
        raise EnvError(f"{failure}: {cause}") from error


def _make(name: str, options: dict[str, Any]) -> Any:
    jaxmarl = import_jaxmarl()
    if name not in jaxmarl.registered_envs:
        close = difflib.get_close_matches(name, jaxmarl.registered_envs, n=1)
        hint = f"did you mean {close[0]}?" if close else "see jaxmarl.registered_envs"
        raise EnvError(f"JaxMARL has no game {name!r}; {hint}")
    given = f" with {', '.join(options)}" if options else ""
    with _explained(f"JaxMARL cannot make {name}{given}"):
        game = jaxmarl.make(name, **options)
    if name.startswith("MPE_"):
        # These take any keyword, and drop one that no constructor declares or looks up by name.
        kinds: Any = type(game).__mro__[:-1]  # All but `object`.
        codes = [kind.__init__.__code__ for kind in kinds]
        known = [word for c in codes for word in (*c.co_varnames[: c.co_argcount], *c.co_consts)]
        if unknown := [option for option in options if option not in known]:
            raise EnvError(f"{name} has no option {unknown[0]}")
    return game


def _unwrapped(game: Any) -> Any:
    """The game without its log wrappers, which change neither observations nor rewards."""
    kind = type(game)
    if kind.__module__ == "jaxmarl.wrappers.baselines" and kind.__name__.endswith("LogWrapper"):
        return _unwrapped(game._env)
    _require_step_env(game)
    return game


def _require_step_env(game: Any) -> None:
    """A wrapper or a subclass that changes only `step` would be left out without a word."""
    for owner in (game, *type(game).__mro__):
        names = getattr(owner, "__dict__", {})
        if "step_env" in names:
            return
        if "step" in names or "batch_step" in names:
            raise EnvError(
                f"{type(game).__name__} has its own way to step, which resets by itself; "
                "give it a step_env that does not, or pass the game that it wraps"
            )
    if not hasattr(game, "_env"):
        raise EnvError(f"expected a JaxMARL game or its name, not {type(game)}")
    _require_step_env(game._env)


def _action_counts(game: Any) -> np.ndarray:
    spaces = [game.action_space(agent) for agent in game.agents]
    if not all(hasattr(space, "n") for space in spaces):
        raise EnvError(f"{type(game).__name__} does not have one discrete action per agent")
    return np.array([space.n for space in spaces])


def _stepped_state(game: Any) -> Any:
    key = jax.random.key(0)
    seen, state = game.reset(key)
    if not isinstance(seen, dict) or not all(agent in seen for agent in game.agents):
        raise EnvError(f"{type(game).__name__} does not give observations by agent's name")
    return game.step_env(key, state, dict.fromkeys(game.agents, jnp.int32(0)))[1]


def _stacked(rows: list[Array], size: int) -> Array:
    return jnp.stack([jnp.pad(row, (0, size - len(row))) for row in rows])
