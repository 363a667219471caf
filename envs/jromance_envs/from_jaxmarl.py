"""Any JaxMARL environment with discrete actions and a team reward, behind the contract."""

import io
import sys
from collections.abc import Callable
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
        self.game = game = import_jaxmarl().make(game, **options) if isinstance(game, str) else game
        self.max_steps, self.won = max_steps, won
        spaces = [game.action_space(agent) for agent in game.agents]
        if not all(hasattr(space, "n") for space in spaces):
            raise EnvError(f"{type(game).__name__} does not have one discrete action per agent")
        counts = np.array([space.n for space in spaces])
        self.in_space = np.arange(counts.max())[None] < counts[:, None]
        # Some games reset to other number types than they step to, which a loop cannot carry.
        key, no_actions = jax.random.key(0), dict.fromkeys(game.agents, jnp.int32(0))
        self.layout = jax.eval_shape(lambda: game.step_env(key, game.reset(key)[1], no_actions)[1])
        _, first = jax.eval_shape(self.reset, key)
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
        observations, state = self.game.reset(key)
        going = dict.fromkeys([*self.game.agents, "__all__"], False)
        return self._moment(state, jnp.int32(0), observations, jnp.float32(0), going)

    def step(self, state: Play, actions: Array, key: Array) -> tuple[Play, TimeStep]:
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
        mask = _stacked([masks[agent] for agent in self.game.agents], self.in_space.shape[1]) > 0
        return jnp.where(mask.any(1, keepdims=True), mask, self.in_space)


def _stacked(rows: list[Array], size: int) -> Array:
    return jnp.stack([jnp.pad(row, (0, size - len(row))) for row in rows])
