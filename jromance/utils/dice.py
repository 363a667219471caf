"""Taking the real episode's luck out of a copy of a game."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jromance.utils.types import PyTree

LEAST_RANDOM_WORD = 2**16


def with_new_keys(tree: PyTree, key: Array) -> PyTree:
    """`tree`, with every random key in it drawn anew.

    A raw key is a pair of uint32. A pair of small ones, such as a place on a grid, is none.
    """

    def renewed(leaf: PyTree, key: Array) -> Any:
        if jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key):
            words = jax.random.bits(key, jax.random.key_data(leaf).shape)
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(leaf))
        if jnp.result_type(leaf) == jnp.uint32 and jnp.shape(leaf)[-1:] == (2,):
            is_key = (leaf >= LEAST_RANDOM_WORD).any(-1, keepdims=True)
            return jnp.where(is_key, jax.random.bits(key, leaf.shape), leaf)
        return leaf

    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure,
        [renewed(leaf, jax.random.fold_in(key, place)) for place, leaf in enumerate(leaves)],
    )
