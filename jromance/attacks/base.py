"""The attack interface, and the move that all of ROMANCE's attackers make."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.learners.policy import Decision, best_actions
from jromance_envs import TimeStep


class Scene(NamedTuple):
    """What an attacker knows at one step."""

    timestep: TimeStep
    budget_left: Array
    budget: Array
    radius: Array | float = 0.0

    @property
    def budget_share(self) -> Array:
        return self.budget_left / jnp.maximum(self.budget, 1)


class Perturbation(NamedTuple):
    victim: Array
    offset: Array
    """What is added to the victim's observation."""

    def applied(self, observations: Array) -> Array:
        """Any leading axes are a batch."""
        is_victim = jax.nn.one_hot(self.victim, observations.shape[-2])
        return observations + is_victim[..., None] * self.offset[..., None, :]


@dataclass(frozen=True)
class Attack:
    """Leaves the team alone; subclasses do not. The rollout enforces masks, budget and radius."""

    @property
    def uses_budget(self) -> bool:
        return type(self).perturb_actions is not Attack.perturb_actions

    @property
    def uses_radius(self) -> bool:
        return type(self).perturb_observations is not Attack.perturb_observations

    def init(self, params: Any, key: Array) -> Any:
        """The carry at an episode's start."""
        return None

    def perturb_observations(
        self, params: Any, carry: Any, scene: Scene, key: Array
    ) -> tuple[Any, Perturbation | None]:
        """The next carry, and what one agent's observation gains before the team sees it."""
        return carry, None

    def perturb_actions(
        self, params: Any, carry: Any, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Any, Array]:
        """The next carry, and the actions that the attacker wants executed."""
        return carry, decision.actions


def force_worst_action(victim: Array, scene: Scene, decision: Decision) -> Array:
    """Give `victim` its least preferred available action. An index past the team is a pass."""
    worst = best_actions(-decision.preferences, scene.timestep.action_mask)
    return jnp.where(jnp.arange(len(worst)) == victim, worst, decision.actions)
