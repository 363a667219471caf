"""The ROMANCE authors' attackers, played by the rule of the code that trained them."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Scene
from jromance.attacks.learned import LearnedAttack
from jromance.networks.policy import Decision
from jromance.utils.types import Params

OVERFLOW = 1e8


@dataclass(frozen=True)
class ImportedAttack(LearnedAttack):
    """The carry counts picks: each uses up budget, even one that changes nothing."""

    smoothing: float = 0.02

    def init(self, params: Params, key: Array) -> Array:
        return jnp.int32(0)

    def perturb_actions(
        self, params: Params, carry: Array, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Array, Array]:
        scene = scene._replace(budget_left=scene.budget - carry)
        choice, actions = super().perturb_actions(params, carry, scene, decision, key)
        return carry + (choice < self.num_agents), actions

    def _logits(self, values: Array) -> Array:
        """Their softmax takes p_ref exp(Q / lambda) itself, where Eq. 2 takes its logarithm."""
        weights = self._prior(values) * jnp.exp(values / self.temperature)
        return jnp.where(jnp.isinf(weights), OVERFLOW, weights)
