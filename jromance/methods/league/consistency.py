"""A penalty on how far an attack on its observations changes an agent's play."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.norms import Norm, steepest
from jromance.learners.base import Regularizer
from jromance.learners.batch import Batch
from jromance.networks.agents import Agents
from jromance.networks.policy import best_actions, log_probabilities, values_of
from jromance.utils.types import Params
from jromance_envs import draws

SHARE = 0.25
"""Of a batch's windows. Each takes three passes through the network."""


@dataclass(frozen=True)
class Consistency(Regularizer):
    """KL(clean policy, perturbed policy), where only the perturbed one learns.

    Whole windows are perturbed, so an agent also learns to keep its memory sound. Agents cannot
    hear each other, so all can be victims at once.
    """

    radius: Array | float
    norm: Norm
    weight: float
    temperature: float
    """That of the softmax which turns an agent's outputs into its policy."""

    def loss(self, policy: Agents, params: Params, batch: Batch, key: Array) -> Array:
        order_key, key = jax.random.split(key)
        order = jax.random.permutation(order_key, batch.actions.shape[1])
        batch = batch.take(order[: math.ceil(SHARE * len(order))])
        views, mask, fixed = batch.views, batch.views.action_mask, jax.lax.stop_gradient(params)

        def log_policy(params: Params, offsets: Array | float) -> Array:
            seen = batch._replace(views=views._replace(observations=views.observations + offsets))
            outputs = seen.outputs(policy, params)
            return log_probabilities(outputs / self.temperature, mask)

        clean = log_policy(fixed, 0.0)
        noise = draws.uniform(key, (*clean.shape[:-1], 2 + clean.shape[-1]))
        size, kind, ranks = jnp.split(noise, [1, 2], axis=-1)
        # Half of the offsets aim at the worst action, and half at any but the best.
        is_other = clean < clean.max(-1, keepdims=True)
        aim = best_actions(jnp.where(kind < 0.5, -clean, ranks * is_other), mask)

        def margin(offsets: Array) -> Array:
            perturbed = log_policy(fixed, offsets)
            return (values_of(perturbed, aim) - values_of(perturbed, clean.argmax(-1))).sum()

        grads = jax.grad(margin)(jnp.zeros_like(views.observations))
        offsets = self.radius * size * steepest(grads, self.norm)
        divergences = (jnp.exp(clean) * (clean - log_policy(params, offsets))).sum(-1)
        return self.weight * batch.mean(divergences[:-1])
