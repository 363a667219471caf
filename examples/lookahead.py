"""An attack that looks ahead: `jromance evaluate TEAM --attack examples.lookahead:Lookahead`."""

import jax
import jax.numpy as jnp

from jromance.api import Attack, force_worst_action

STEPS, GAMES = 32, 4


class StrikeOnce(Attack):
    """Its params name a victim for the first step. Its carry is the time and the team's return."""

    def init(self, params, key):
        return jnp.int32(0), jnp.float32(0)

    def perturb_actions(self, victim, carry, scene, decision, key):
        time, earned = carry
        actions = jnp.where(
            time == 0, force_worst_action(victim, scene, decision), decision.actions
        )
        return (time + 1, earned + scene.timestep.reward), actions


class Lookahead(Attack):
    """Strikes whomever costs the team most in imagined games, if that is over half a point."""

    def perturb_actions(self, params, carry, scene, decision, key):
        def mean_return(victim):
            def imagined(key):
                return scene.insight.imagine(StrikeOnce(), victim, STEPS, key)[1]

            # Every victim gets the same keys, so that luck does not decide between them.
            return jax.vmap(imagined)(jax.random.split(key, GAMES)).mean()

        nobody = len(decision.actions)
        returns = jax.vmap(mean_return)(jnp.arange(nobody + 1))
        victim = jnp.where(returns.min() < returns[nobody] - 0.5, returns.argmin(), nobody)
        return carry, force_worst_action(victim, scene, decision)
