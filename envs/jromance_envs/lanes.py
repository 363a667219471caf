"""Arithmetic on a batch of battles, with the batch as the last axis of every array.

`vmap` puts it first, which leaves a CPU's vector units a row of ten units or so to work on.
Here they get a row of battles, which is several times faster. `kernels.in_lanes` is the way in.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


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


class Other(NamedTuple):
    """One unit, as all the units meet it."""

    number: Array

    def of(self, values: ArrayLike) -> Array:
        """From [..., units, lanes] to its own [..., 1, lanes]."""
        return jax.lax.dynamic_index_in_dim(
            jnp.asarray(values), self.number, np.ndim(values) - 2, allow_negative_indices=False
        )

    def column(self, pairs: ArrayLike) -> Array:
        """From [from, to, lanes] to [from, lanes], with it as `to`."""
        return self.of(pairs)[:, 0]


def over_others(operation: Any, pair: Callable[[Other], Any], count: int) -> Any:
    """`fold`, for the pairs with each of `count` units in turn. `pair` may give a tuple of arrays.

    A CPU then stores no array of pairs, and works out what belongs to one unit only once.
    """

    def in_a_loop() -> Any:
        def add(number: Array, total: Any) -> Any:
            return jax.tree.map(operation, total, pair(Other(number)))

        def neutral(like: Any) -> Array:
            is_least = operation is jnp.minimum
            return jnp.full(like.shape, jnp.iinfo(like.dtype).max if is_least else 0, like.dtype)

        shapes = jax.eval_shape(pair, Other(jnp.int32(0)))
        return jax.lax.fori_loop(0, count, add, jax.tree.map(neutral, shapes))

    def at_once() -> Any:
        return jax.tree.map(operation.reduce, jax.vmap(pair)(Other(jnp.arange(count))))

    return jax.lax.platform_dependent(cpu=in_a_loop, default=at_once)


def is_target(targets: Array, other: Other) -> Array:
    """Which unit is the other's target."""
    return other.of(targets) == np.arange(len(targets))[:, None]


def of_target(targets: Array, values: Array) -> Array:
    """Each unit's target's values, [..., units, lanes], or 0. Unlike a gather, this vectorises."""
    targets = targets[(None,) * (values.ndim - 2)]

    def if_target(other: Other) -> Array:
        return jnp.where(targets == other.number, other.of(values), 0)

    return over_others(jnp.add, if_target, values.shape[-2])


def received(targets: Array, amounts: Array) -> Array:
    """What each unit gets in all, when each sends its amount to its target."""

    def sent_by(other: Other) -> Array:
        return jnp.where(is_target(targets, other), other.of(amounts), 0)

    return over_others(jnp.add, sent_by, len(targets))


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
