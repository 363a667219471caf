"""A penalty on how far an attack on its observations changes an agent's play."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.norms import Norm, corners, steepest
from jromance.learners.base import Regularizer
from jromance.learners.batch import Batch
from jromance.networks.agents import Agents
from jromance.networks.policy import best_actions, log_probabilities, values_of
from jromance.utils.types import Params
from jromance_envs import draws

SHARE = 0.25
"""Of a batch's windows. Each takes several passes through the network."""


@dataclass(frozen=True)
class Consistency(Regularizer):
    """KL(clean policy, perturbed policy), where only the perturbed one learns.

    Whole windows are perturbed, so an agent also learns to keep its memory sound. Agents cannot
    hear each other, so all can be victims at once. Half of the windows get a gradient step. The
    others get a corner that queries found, because a team that meets only gradients hides them.
    """

    radius: Array | float
    norm: Norm
    weight: float
    temperature: float
    """That of the softmax which turns an agent's outputs into its policy."""

    def loss(self, policy: Agents, params: Params, batch: Batch, key: Array) -> Array:
        order_key, step_key, corner_key, size_key = jax.random.split(key, 4)
        order = jax.random.permutation(order_key, batch.actions.shape[1])
        batch = batch.take(order[: math.ceil(SHARE * len(order))])
        fixed = jax.lax.stop_gradient(params)
        clean = self._log_policy(policy, fixed, batch, 0.0)
        sizes = draws.uniform(size_key, (*clean.shape[:-1], 1))
        queried, stepped = jnp.split(jnp.arange(clean.shape[1]), [clean.shape[1] // 2])
        offsets = sizes[:, stepped] * self._steepest(
            policy, fixed, batch.take(stepped), clean[:, stepped], step_key
        )
        if len(queried):
            worst = self.worst_corners(policy, fixed, batch.take(queried), corner_key)
            # The root favours the far points, which a gradient says least about.
            offsets = jnp.concatenate([jnp.sqrt(sizes[:, queried]) * worst, offsets], 1)
        perturbed = self._log_policy(policy, params, batch, self.radius * offsets)
        return self.weight * batch.mean(_divergence(clean, perturbed)[:-1])

    def worst_corners(self, policy: Agents, params: Params, batch: Batch, key: Array) -> Array:
        """[1, windows, agents, size]: the corners of size 1 that mislead most at the first frame.

        They serve the whole window, since queries at every frame would cost more than training.
        """
        first = Batch(batch.memory, *jax.tree.map(lambda leaf: leaf[:1], batch[1:]))
        tries = corners(first.views.observations.shape[-1], self.norm, key)
        clean = self._log_policy(policy, params, first, 0.0)

        def divergence(corner: Array) -> Array:
            offsets = jnp.broadcast_to(self.radius * corner, first.views.observations.shape)
            return _divergence(clean, self._log_policy(policy, params, first, offsets))

        return tries[jax.vmap(divergence)(tries).argmax(0)]

    def _steepest(
        self, policy: Agents, params: Params, batch: Batch, clean: Array, key: Array
    ) -> Array:
        """Steps of size 1. Half of them aim at the worst action, and half at any but the best."""
        noise = draws.uniform(key, (*clean.shape[:-1], 1 + clean.shape[-1]))
        kind, ranks = jnp.split(noise, [1], axis=-1)
        is_other = clean < clean.max(-1, keepdims=True)
        aim = best_actions(jnp.where(kind < 0.5, -clean, ranks * is_other), batch.views.action_mask)

        def margin(offsets: Array) -> Array:
            perturbed = self._log_policy(policy, params, batch, offsets)
            return (values_of(perturbed, aim) - values_of(perturbed, clean.argmax(-1))).sum()

        return steepest(jax.grad(margin)(jnp.zeros_like(batch.views.observations)), self.norm)

    def _log_policy(
        self, policy: Agents, params: Params, batch: Batch, offsets: Array | float
    ) -> Array:
        views = batch.views._replace(observations=batch.views.observations + offsets)
        outputs = batch._replace(views=views).outputs(policy, params)
        return log_probabilities(outputs / self.temperature, views.action_mask)


def _divergence(clean: Array, perturbed: Array) -> Array:
    return (jnp.exp(clean) * (clean - perturbed)).sum(-1)
