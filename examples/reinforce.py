"""A learner of one's own: `jromance train --learner examples.reinforce:Reinforce`."""

import jax.numpy as jnp

from jromance.api import Learner, log_probabilities, values_of


class Reinforce(Learner):
    """Make an action likelier if more reward than usual followed it."""

    def loss(self, params, batch, key):
        log_policy = log_probabilities(batch.outputs(self.policy, params), batch.views.action_mask)
        chosen = values_of(log_policy[:-1], batch.actions).sum(-1)
        no_values = jnp.zeros_like(batch.outcomes.reward)
        returns = self.returns.targets(batch.outcomes, no_values, no_values)
        return -batch.mean(chosen * (returns - batch.mean(returns)))
