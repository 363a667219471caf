"""The balls that bound a perturbation. Each function works along the last axis."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jromance_envs import draws

Norm = Literal["l1", "linf"]
PROJECTION_STEPS, FOCUS, MOST_CORNERS = 6, 9, 192


def size_of(offsets: Array, norm: Norm) -> Array:
    """The norm of each offset."""
    sizes = jnp.abs(offsets)
    return sizes.sum(-1) if norm == "l1" else sizes.max(-1)


def scaled(offsets: Array, radius: Array | float, norm: Norm) -> Array:
    """The same directions, on the ball's surface."""
    return offsets * (radius / jnp.maximum(size_of(offsets, norm), 1e-12))[..., None]


def steepest(grads: Array, norm: Norm, focus: Array | int = FOCUS) -> Array:
    """A step of size 1 that gains about the most along `grads`.

    In L1 that is the largest entry alone. Raising `grads` to the power `focus` shares it among
    near ties, and a low power spreads it.
    """
    if norm == "linf":
        return jnp.sign(grads)
    shares = grads / jnp.maximum(jnp.abs(grads).max(-1, keepdims=True), 1e-30)
    return scaled(shares * jnp.abs(shares) ** (focus - 1), 1.0, norm)


def corners(size: int, norm: Norm, key: Array) -> Array:
    """[corners, size]: all corners of the L1 ball of radius 1 if they are few, or else a sample."""
    if norm == "linf":
        return jnp.where(draws.uniform(key, (MOST_CORNERS, size)) < 0.5, 1.0, -1.0)
    picks = jnp.arange(2 * size)
    if len(picks) > MOST_CORNERS:
        picks = jax.random.permutation(key, picks)[:MOST_CORNERS]
    return jax.nn.one_hot(picks // 2, size) * jnp.where(picks % 2, 1.0, -1.0)[:, None]


def onto_ball(rows: Array, radius: Array | float, norm: Norm = "l1") -> Array:
    """Each row's nearest point in the ball. In L1, by Michelot's iteration, which needs no sort."""
    if norm == "linf":
        return rows.clip(-radius, radius)
    sizes = jnp.abs(rows)

    def raise_level(_: Array, level: Array) -> Array:
        excess = jnp.maximum(sizes - level, 0).sum(1, keepdims=True) - radius
        return level + jnp.maximum(excess, 0) / jnp.maximum(
            (sizes > level).sum(1, keepdims=True), 1
        )

    level = jax.lax.fori_loop(0, PROJECTION_STEPS, raise_level, jnp.zeros((len(rows), 1)))
    kept = jnp.maximum(sizes - level, 0)
    # The iteration nears the surface from outside; scaling covers what is left of the way.
    return jnp.sign(rows) * kept * jnp.minimum(radius / (kept.sum(1, keepdims=True) + 1e-12), 1)
