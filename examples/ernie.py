"""A regularizer of one's own: `jromance train --regularizer examples.ernie:Ernie`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jromance.api import Regularizer


@dataclass(frozen=True)
class Ernie(Regularizer):
    """After ERNIE (Bukharin et al., 2023): how far the worst small offset moves the outputs."""

    radius: float = 0.05
    """On each entry of an observation."""
    steps: int = 2

    def loss(self, policy, params, batch, key):
        clean, seen = batch.outputs(policy, params), batch.views.observations

        def change(offsets, params, clean):
            moved = batch._replace(views=batch.views._replace(observations=seen + offsets))
            gaps = (moved.outputs(policy, params) - clean) * batch.views.action_mask
            return batch.mean((gaps**2).sum(-1)[:-1])

        def ascend(_, offsets):
            grads = jax.grad(change)(offsets, *jax.lax.stop_gradient((params, clean)))
            moved = offsets + self.radius / self.steps * jnp.sign(grads)
            return moved.clip(-self.radius, self.radius)

        # With no offset the gradient is 0, so the search starts from a random one.
        start = self.radius * jax.random.uniform(key, seen.shape, minval=-0.5, maxval=0.5)
        return change(jax.lax.fori_loop(0, self.steps, ascend, start), params, clean)
