"""Running a batch of battles with the batch as the last axis of every array.

`vmap` puts it first, which leaves a CPU's vector units a row of ten units or so to work on.
Here they get a row of battles, which is several times faster.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def in_lanes(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Make a function of arrays that end in a lane axis act on one battle, under any `vmap`s."""
    wide: Any = jax.custom_batching.custom_vmap(function)

    @wide.def_vmap
    def merge_into_lanes(size: int, batched: Any, inputs: Any) -> tuple[Any, Any]:
        def merge(leaf: Array, is_batched: bool) -> Array:
            leaf = leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jax.lax.collapse(jnp.moveaxis(leaf, 0, -2), -2)

        def split(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], size, -1), -2, 0)

        outputs = jax.tree.map(split, wide(jax.tree.map(merge, inputs, batched[0])))
        return outputs, jax.tree.map(lambda _: True, outputs)

    def narrow(inputs: Any) -> Any:
        outputs = wide(jax.tree.map(lambda leaf: leaf[..., None], inputs))
        return jax.tree.map(lambda leaf: leaf[..., 0], outputs)

    return narrow


def fold(operation: Any, pairs: Array) -> Array:
    """Reduce [from, to, lanes] to [from, lanes] with `jnp.add` or another ufunc."""

    def in_a_loop(pairs: Array) -> Array:
        """XLA fuses a plain reduction with the work that feeds it, and then vectorises neither."""
        first, count = pairs[:, 0], pairs.shape[1]
        return jax.lax.fori_loop(1, count, lambda to, total: operation(total, pairs[:, to]), first)

    return jax.lax.platform_dependent(
        pairs, cpu=in_a_loop, default=lambda pairs: operation.reduce(pairs, axis=1)
    )
