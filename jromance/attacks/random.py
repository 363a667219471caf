"""The attack that needs no training."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Scene, force_worst_action
from jromance.networks.policy import Decision, best_actions
from jromance.utils.types import Carry, Params
from jromance_envs import draws


@dataclass(frozen=True)
class RandomAttack(Attack):
    """Now and then, a uniformly chosen living agent takes its worst action."""

    probability: float = 0.3
    forces_one_worst = True

    def perturb_actions(
        self, params: Params, carry: Carry, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Carry, Array]:
        alive = scene.timestep.alive
        noise = draws.uniform(key, (1 + len(alive),))
        victim = jnp.where(noise[0] < self.probability, best_actions(noise[1:], alive), len(alive))
        return carry, force_worst_action(victim, scene, decision)
