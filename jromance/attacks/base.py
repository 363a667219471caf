"""The attack interface, and the move that all of ROMANCE's attackers make."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jromance.learners.policy import Decision, best_actions
from jromance_envs import TimeStep


class Scene(NamedTuple):
    """What an attacker knows at one step."""

    timestep: TimeStep
    budget_left: Array
    budget: Array

    @property
    def budget_share(self) -> Array:
        return self.budget_left / jnp.maximum(self.budget, 1)


@dataclass(frozen=True)
class Attack:
    """Leaves the team alone; subclasses do not. The rollout enforces masks and the budget."""

    def init(self, params: Any, key: Array) -> Any:
        """The carry at an episode's start."""
        return None

    def perturb_actions(
        self, params: Any, carry: Any, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Any, Array]:
        """The next carry, and the actions that the attacker wants executed."""
        return carry, decision.actions


def force_worst_action(victim: Array, scene: Scene, decision: Decision) -> Array:
    """Give `victim` its least preferred available action. An index past the team is a pass."""
    worst = best_actions(-decision.preferences, scene.timestep.action_mask)
    return jnp.where(jnp.arange(len(worst)) == victim, worst, decision.actions)
