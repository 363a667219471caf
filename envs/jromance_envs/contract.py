"""What every environment provides."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from jax import Array


class EnvError(ValueError):
    """An environment cannot be made, or breaks the contract."""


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

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class Env(Protocol):
    """One game, as pure functions of arrays. It never resets by itself."""

    @property
    def spec(self) -> EnvSpec: ...

    def reset(self, key: Array) -> tuple[Any, TimeStep]: ...

    def step(self, state: Any, actions: Array, key: Array) -> tuple[Any, TimeStep]: ...
