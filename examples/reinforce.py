"""A learner of one's own: `jromance train --learner examples.reinforce:Reinforce`."""

from dataclasses import dataclass

import jax.numpy as jnp

from jromance.api import Learner, log_probabilities, values_of


@dataclass(frozen=True)
class Reinforce(Learner):
    """Make an action likelier if more reward than usual followed it."""

    entropy_weight: float = 0.1
    """Without it, agents soon agree on one action and stop looking."""

    def loss(self, params, batch, key):
        outputs = batch.outputs(self.policy, params)
        log_policy = log_probabilities(outputs, batch.views.action_mask)[:-1]
        no_values = jnp.zeros_like(batch.outcomes.reward)
        returns = self.returns.targets(batch.outcomes, no_values, no_values)
        gains = values_of(log_policy, batch.actions) * (returns - batch.mean(returns))[..., None]
        entropies = -(jnp.exp(log_policy) * log_policy).sum(-1)
        return -batch.mean(gains + self.entropy_weight * entropies)
