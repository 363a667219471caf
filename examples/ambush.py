"""An attack of one's own: `jromance evaluate TEAM --attack examples.ambush:Ambush`."""

import jax.numpy as jnp

from jromance.api import Attack, force_worst_actions


class Ambush(Attack):
    """From the third step on, agent 0 takes its worst action for as long as the budget lasts."""

    def init(self, params, key):
        return jnp.int32(0)

    def perturb_actions(self, params, time, scene, decision, key):
        victims = (jnp.arange(len(decision.actions)) == 0) & (time >= 2)
        return time + 1, force_worst_actions(victims, scene, decision)
