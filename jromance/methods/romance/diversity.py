"""How differently attackers behave (Eq. 4, 5 and 8)."""

import jax
import jax.numpy as jnp
from jax import Array


def jensen_shannon(log_policies: Array) -> Array:
    """Eq. 4: the mean KL from the average of `log_policies` [attackers, ..., choices]."""
    log_average = jax.nn.logsumexp(log_policies, axis=0, keepdims=True) - jnp.log(len(log_policies))
    return (jnp.exp(log_policies) * (log_policies - log_average)).sum(-1).mean(0)


def diversity(log_policies: Array, is_point: Array) -> Array:
    """Eq. 5: the JSD of `log_policies` [attackers, states, choices] over the attack points."""
    return (jensen_shannon(log_policies) * is_point).sum() / jnp.maximum(is_point.sum(), 1)


def distances(log_policies: Array, is_point: Array) -> Array:
    """Eq. 8 for every pair: the JSD over the union of the two attackers' attack points.

    `log_policies[i, j]` is attacker i's policy at attacker j's states, [states, choices], and
    `is_point[j]` says which of those are attack points.
    """
    own = jnp.einsum("jj...->j...", log_policies)
    pairs = jnp.stack([log_policies, jnp.broadcast_to(own, log_policies.shape)])
    totals = (jensen_shannon(pairs) * is_point[None]).sum(-1)
    counts = is_point.sum(-1)
    return (totals + totals.T) / jnp.maximum(counts[:, None] + counts[None], 1)
