"""Sharing one seed's work between CPU cores that would otherwise idle.

Each core holds the seed's whole state and runs the whole program. Only inside `in_shares` and
`summed_shares` does each take its part of the work, and then they all get the same result. So no
other code needs to know, and only rounding depends on the number of cores.
"""

from collections.abc import Callable

import jax
from jax import Array
from jax.flatten_util import ravel_pytree

from jromance.utils.types import PyTree

CORES = "cores"
"""The axis of the mesh along which a seed is shared."""


def in_shares(
    function: Callable[..., PyTree], in_axes: tuple[int, ...], out_axes: PyTree
) -> Callable[..., PyTree]:
    """`function`, whose work along these axes is independent. They are given as to `vmap`."""

    def joined(axis: int, tree: PyTree) -> PyTree:
        return jax.lax.all_gather(tree, CORES, axis=axis, tiled=True)

    def shared(*inputs: PyTree) -> PyTree:
        if not _can_share(jax.tree.leaves(inputs[0])[0].shape[in_axes[0]]):
            return function(*inputs)
        return jax.tree.map(joined, out_axes, function(*map(_own_share, inputs, in_axes)))

    return shared


def summed_shares(function: Callable[[Array], PyTree], numbers: Array) -> PyTree:
    """`function(numbers)`, for a function whose float results add up over parts of `numbers`."""
    if not _can_share(len(numbers)):
        return function(numbers)
    # As one vector, since the cores must meet once for each array.
    flat, unravel = ravel_pytree(function(_own_share(numbers, 0)))
    return unravel(jax.lax.psum(flat, CORES))


def _own_share(tree: PyTree, axis: int) -> PyTree:
    def part(leaf: Array) -> Array:
        size = leaf.shape[axis] // _cores()
        return jax.lax.dynamic_slice_in_dim(leaf, jax.lax.axis_index(CORES) * size, size, axis)

    return jax.tree.map(part, tree)


def _can_share(size: int) -> bool:
    return _cores() > 1 and size % _cores() == 0


def _cores() -> int:
    return jax.sharding.get_abstract_mesh().shape.get(CORES, 1)
