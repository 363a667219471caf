"""The method interface."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jromance.attacks.base import Attack
from jromance.learners.base import Clock
from jromance.rollout import Windows
from jromance.utils.types import Metrics


class AttackerSet(NamedTuple):
    """Attackers' params with a row each, of which only the `present` ones count."""

    params: Any
    present: Array | np.ndarray


@dataclass(frozen=True)
class Method:
    """Training against an attack that never learns. Subclasses fill in the hooks."""

    attack: Attack

    @property
    def size(self) -> int:
        """How many attackers share the games."""
        return 1

    @property
    def test_attack(self) -> Attack:
        """The attack as tests meet it."""
        return self.attack

    @property
    def shares_attacker_turns(self) -> bool:
        """Whether the team's replay also takes what is played in the attackers' turns."""
        return True

    def init(self, key: Array) -> Any:
        return None

    def select(self, state: Any, key: Array, progress: Array) -> Any:
        """Open a generation."""
        return state

    def attackers(self, state: Any, clock: Clock) -> Any:
        """The attack's params, with `size` rows."""
        return None

    def remember(self, state: Any, windows: Windows, clock: Clock) -> Any:
        return state

    def improve(self, state: Any, key: Array, clock: Clock) -> tuple[Any, Metrics]:
        """Learn in an attacker turn, and otherwise give metrics of 0."""
        return state, {}

    def conclude(self, state: Any, team: Any, key: Array, progress: Array) -> tuple[Any, Metrics]:
        """Close a generation, given the team's params."""
        return state, {}

    def attacker_set(self, state: Any) -> AttackerSet | None:
        """The attackers worth testing and saving."""
        return None

    def learners(self, state: Any) -> AttackerSet | None:
        """Those that have just been trained."""
        return self.leaders(state)

    def leaders(self, state: Any) -> AttackerSet | None:
        """Those that a log point tests."""
        return self.attacker_set(state)
