"""Tests that change the game, and leave the team's actions and observations alone."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
from jax import Array

from jromance.attacks.base import Attack, Threat
from jromance.utils.types import State
from jromance_envs import TimeStep


class Handicap(Attack):
    method: ClassVar[str]
    """The one that a game must have for this."""

    @property
    def threat(self) -> Threat:
        return "changed game"


@dataclass(frozen=True)
class Disabled(Handicap):
    """One agent, drawn for each episode, is out of the game from the start."""

    method = "disable"

    def change_start(
        self, env: Any, state: State, timestep: TimeStep, key: Array
    ) -> tuple[Any, TimeStep]:
        return env.disable(state, jax.random.randint(key, (), 0, env.spec.num_agents))


@dataclass(frozen=True)
class Weakened(Handicap):
    """Every agent starts with only a share of its health."""

    share: float = 0.85
    method = "weaken"

    def change_start(
        self, env: Any, state: State, timestep: TimeStep, key: Array
    ) -> tuple[Any, TimeStep]:
        return env.weaken(state, self.share)
