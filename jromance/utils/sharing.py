"""Sharing a CPU's cores: one seed between two of them, or one of them between several seeds.

A core that shares a seed holds its whole state and runs the whole program. Only inside `in_shares`
and `summed_shares` does each take its part of the work, and then both get the same result. So no
other code needs to know, and only rounding depends on the number of cores.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import jax
from jax import Array
from jax.flatten_util import ravel_pytree

from jromance.utils.types import PyTree

CORES = "cores"
"""The axis of the mesh along which a seed is shared."""
_IN_TURN = ContextVar("in_turn", default=False)


def in_shares(
    function: Callable[..., PyTree], in_axes: tuple[int, ...], out_axes: PyTree
) -> Callable[..., PyTree]:
    """`function`, whose work along these axes is independent. They are given as to `vmap`."""

    def joined(axis: int, tree: PyTree) -> PyTree:
        return jax.lax.all_gather(tree, CORES, axis=axis, tiled=True)

    def shared(*inputs: PyTree) -> PyTree:
        if not _can_share(jax.tree.leaves(inputs[0])[0].shape[in_axes[0]]):
            return seed_by_seed(lambda: function(*inputs))
        return jax.tree.map(joined, out_axes, function(*map(_own_share, inputs, in_axes)))

    return shared


def summed_shares(function: Callable[[Array], PyTree], numbers: Array) -> PyTree:
    """`function(numbers)`, for a function whose float results add up over parts of `numbers`."""
    if not _can_share(len(numbers)):
        return function(numbers)
    # As one vector, since the cores must meet once for each array.
    flat, unravel = ravel_pytree(function(_own_share(numbers, 0)))
    return unravel(jax.lax.psum(flat, CORES))


@contextlib.contextmanager
def seeds_in_turn() -> Iterator[None]:
    """Whatever is traced in here has several seeds on one core."""
    token = _IN_TURN.set(True)
    try:
        yield
    finally:
        _IN_TURN.reset(token)


def seed_by_seed(work: Callable[[], PyTree]) -> PyTree:
    """`work()`. Seeds on one core do it in turn, since only one's arrays fit in the core's cache.

    Each seed's part of what it reads is copied, so it must not read a whole replay.
    """
    if not _IN_TURN.get():
        return work()
    traced, shapes = jax.make_jaxpr(work, return_shape=True)()
    in_turn = jax.custom_batching.sequential_vmap(
        lambda *read: jax.core.eval_jaxpr(traced.jaxpr, read)
    )
    return jax.tree.unflatten(jax.tree.structure(shapes), in_turn(*traced.consts))


def _own_share(tree: PyTree, axis: int) -> PyTree:
    def part(leaf: Array) -> Array:
        size = leaf.shape[axis] // _cores()
        return jax.lax.dynamic_slice_in_dim(leaf, jax.lax.axis_index(CORES) * size, size, axis)

    return jax.tree.map(part, tree)


def _can_share(size: int) -> bool:
    return _cores() > 1 and size % _cores() == 0


def _cores() -> int:
    return jax.sharding.get_abstract_mesh().shape.get(CORES, 1)
