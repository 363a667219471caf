"""An agent that has changed sides."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Scene, force_worst_action
from jromance.learners.policy import Decision


@dataclass(frozen=True)
class Traitor(Attack):
    """One agent, drawn for each episode, takes its worst action at every step."""

    is_unlimited = True

    def init(self, params: Any, key: Array) -> Array:
        return jax.random.uniform(key)

    def perturb_actions(
        self, params: Any, carry: Array, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Array, Array]:
        traitor = jnp.int32(carry * len(decision.actions))
        return carry, force_worst_action(traitor, scene, decision)
