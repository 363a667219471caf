"""What every environment provides."""

import abc
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from jax import Array
from jax.typing import ArrayLike

MOST_STEPS = 10_000


class EnvError(ValueError):
    """An environment cannot be made or played, or breaks the contract."""


def require_step_limit(max_steps: int) -> None:
    """Refuse a step limit outside the supported range."""
    if not 1 <= max_steps <= MOST_STEPS:
        raise EnvError(f"max_steps must be between 1 and {MOST_STEPS}, not {max_steps}")


@dataclass(frozen=True)
class EnvSpec:
    """The facts about an environment that never change."""

    num_agents: int
    num_actions: int
    observation_size: int
    state_size: int
    max_steps: int
    """No episode is longer."""
    return_scale: float
    """The return of a good episode. Attackers measure rewards against it."""
    can_win: bool = True
    version: str = "1"
    """Changes whenever the rules or the encoding do."""


class TimeStep(NamedTuple):
    """What a reset or a step leads to."""

    observations: Array
    """float32 [agents, observation_size]"""
    state: Array
    """float32 [state_size], for mixers and attackers. A policy never sees it."""
    action_mask: Array
    """bool [agents, actions], with at least one action open to every agent, dead or alive."""
    alive: Array
    """bool [agents]"""
    visible: Array
    """bool [agents, agents]: whether agent i sees teammate j."""
    reward: Array
    """float32, for the whole team; 0 after a reset."""
    terminated: Array
    """bool: the game ended by its own rules."""
    truncated: Array
    """bool: time ran out first."""
    won: Array
    """bool, true only on an episode's last step."""
    agent_details: Array | None = None
    """float32 [agents, any], for attackers, where `state` does not say which agent is which."""
    dropped: Array | None = None
    """bool, from a `HostedEnv`: the game was not there. It is truncated, and the rest is filler."""

    @property
    def done(self) -> Array:
        """Whether the episode has ended, in either way."""
        return self.terminated | self.truncated


class Sketch(NamedTuple):
    """A moment of a game from above, for clips. There is a row per unit, agents first."""

    corners: ArrayLike
    """[2, 2]: the ground's lowest (x, y), and its highest. y runs upwards."""
    positions: Array
    """[units, 2]"""
    radii: ArrayLike
    letters: ArrayLike
    """int: the code of a letter for the unit's kind."""
    health: Array
    """From 0 to 1. A unit with none is not drawn."""
    targets: Array
    """int: the unit that it is aiming at, or -1."""
    shields: Array | None = None
    """From 0 to 1, or negative for a unit that never has any."""


class Env(Protocol):
    """One game, as pure functions of arrays. It never resets by itself.

    It may also have:
    - `sketch(state, actions) -> Sketch`, for clips, where the agents are about to take `actions`;
    - `action_names`, by which a clip says what was chosen and forced;
    - `disable(state, agent)` and `weaken(state, share)`, which change a first state for those
      tests, and return what `reset` does;
    - `redraw(state, key) -> state`, which draws anew any luck that the state holds for later steps;
    - `former_versions`, those of its spec whose teams and attackers still fit it;
    - `caveat`, a few words that are shown with every result.
    """

    @property
    def spec(self) -> EnvSpec:
        """The game's sizes, step limit and scale of returns."""

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        """The state and the first moment of a new episode."""

    def step(self, state: Any, actions: Array, key: Array) -> tuple[Any, TimeStep]:
        """The next state and moment, after `actions`: int[agents]."""


class HostedEnv(abc.ABC):
    """A game that runs outside JAX, so that a state can be stepped once and never copied.

    Any reset or step may come back `dropped`. The rollout then starts again, and neither learns
    from that step nor counts that episode.
    """

    spec: EnvSpec
    capacity: int
    """How many episodes can be in progress at once. Resets beyond that are dropped."""
    simulator: Env | None = None
    """A stand-in with the same spec that can be copied, in which attackers are made."""
    versions: Mapping[str, str] = MappingProxyType({})
    """Of the programs that host the game, by name. They are known once it has been opened."""

    @abc.abstractmethod
    def reset(self, key: Array, wanted: Array | bool = True) -> tuple[Any, TimeStep]:
        """Under vmap every game resets, so only those that are `wanted` take a real episode."""

    @abc.abstractmethod
    def step(self, state: Any, actions: Array, key: Array) -> tuple[Any, TimeStep]:
        """A state whose episode is over gives a dropped step."""

    @property
    @abc.abstractmethod
    def lost_episodes(self) -> int:
        """How many episodes a failing game has cost."""

    @abc.abstractmethod
    def open(self) -> None:
        """Raise `EnvError` if the game cannot be played here."""

    @abc.abstractmethod
    def run[Result](self, program: Callable[[], Result]) -> Result:
        """Wait for a program that plays here. Raise `EnvError` if the game failed for good."""

    @abc.abstractmethod
    def close(self) -> None:
        """End its processes."""


@contextlib.contextmanager
def running(env: Env) -> Iterator[None]:
    """Keep a hosted environment open. Others need nothing."""
    with contextlib.ExitStack() as stack:
        if isinstance(env, HostedEnv):
            stack.callback(env.close)
            env.open()
        yield


def run_in[Result](env: Env, program: Callable[[], Result]) -> Result:
    """Call a compiled program that plays `env`. Errors cannot pass through one by themselves."""
    return env.run(program) if isinstance(env, HostedEnv) else program()
