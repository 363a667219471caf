"""Arithmetic on a batch of battles, with the batch as the last axis of every array.

`vmap` puts it first, which leaves a CPU's vector units a row of ten units or so to work on.
Here they get a row of battles, which is several times faster. `kernels.in_lanes` is the way in.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def one_hot(numbers: Array, count: int) -> Array:
    """From [rows, lanes] to bool [rows, count, lanes]."""
    return numbers[:, None] == np.arange(count)[None, :, None]


def fold(operation: Any, pairs: Array) -> Array:
    """Reduce [from, to, lanes] to [from, lanes] with `jnp.add` or another ufunc."""

    def in_a_loop(pairs: Array) -> Array:
        """XLA fuses a plain reduction with the work that feeds it, and then vectorises neither."""
        first, count = pairs[:, 0], pairs.shape[1]
        return jax.lax.fori_loop(1, count, lambda to, total: operation(total, pairs[:, to]), first)

    return jax.lax.platform_dependent(
        pairs, cpu=in_a_loop, default=lambda pairs: operation.reduce(pairs, axis=1)
    )


def arranged(layout: Callable[..., np.ndarray], *pieces: Any) -> Array:
    """The entries of `pieces`, which are trees of arrays, as one float array.

    `layout` gets the same trees with each entry's number in its place, and with no lanes. It
    stacks and slices those. Done on the values, that would cost a branch for every entry.
    """
    leaves, structure = jax.tree.flatten(pieces)
    ends = np.cumsum([math.prod(leaf.shape[:-1]) for leaf in leaves])
    parts = zip(np.split(np.arange(ends[-1]), ends[:-1]), leaves, strict=True)
    numbers = [part.reshape(leaf.shape[:-1]) for part, leaf in parts]
    order = layout(*jax.tree.unflatten(structure, numbers))
    entries = jnp.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in leaves], dtype=float)
    return entries.at[order].get(mode="promise_in_bounds", wrap_negative_indices=False)
