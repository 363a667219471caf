"""The method interface."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jromance.attacks.base import Attack
from jromance.rollout import Windows

Metrics = dict[str, Array]


class Roster(NamedTuple):
    """Attackers' params with a row each, of which only the `present` ones count."""

    params: Any
    present: Array | np.ndarray


@dataclass(frozen=True)
class Method:
    """Training against an attack that never learns. Subclasses fill in the hooks.

    `progress` runs from 0 to 1 over a stage. It and `active` are the same for all seeds, so
    branching on them stays a real branch under vmap.
    """

    attack: Attack

    @property
    def size(self) -> int:
        """How many attackers share the games."""
        return 1

    @property
    def test_attack(self) -> Attack:
        """The attack as tests meet it."""
        return self.attack

    def init(self, key: Array) -> Any:
        return None

    def select(self, state: Any, key: Array, progress: Array) -> Any:
        """Open a generation."""
        return state

    def attackers(self, state: Any) -> Any:
        """The attack's params, with `size` rows."""
        return None

    def remember(self, state: Any, windows: Windows) -> Any:
        return state

    def improve(
        self, state: Any, key: Array, progress: Array, active: Array
    ) -> tuple[Any, Metrics]:
        """Learn if `active`, and otherwise give metrics of 0."""
        return state, {}

    def conclude(self, state: Any, team: Any, key: Array, progress: Array) -> tuple[Any, Metrics]:
        """Close a generation, given the team's params."""
        return state, {}

    def roster(self, state: Any) -> Roster | None:
        """The attackers worth testing and saving."""
        return None

    def leaders(self, state: Any) -> Roster | None:
        """Those that a log point tests."""
        return self.roster(state)
