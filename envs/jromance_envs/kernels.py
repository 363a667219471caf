"""Turning a function that is written in lanes into one on a single battle, and one kernel."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

FEW_LANES, LEAST_LANES = 4, 32
"""Counts between these are padded: LLVM unrolls a shorter loop, and then leaves it scalar."""
MOST_LANES = 1024
"""One kernel keeps to one thread, so more lanes than these are better off without."""
IS_TESTED_JAX = jax.__version_info__ < (0, 13)
"""XLA does not document how to ask for one kernel, so later releases are not asked."""


def in_lanes(function: Callable[..., Any], *constants: Hashable) -> Callable[..., Any]:
    """Make `function(*constants, *inputs)` act on one battle, under any `vmap`s.

    It is written for arrays that end in a lane axis. Beside floats, its integer inputs must stay
    below 2**24. On a CPU it becomes one kernel, which cannot hold what XLA hands to a library: a
    matrix product, a sort, a scatter, or a sum of floats other than by `fold`. It has no gradient.
    """

    def for_one_battle(*inputs: Any) -> Any:
        leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, inputs))
        shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        kernel = _kernel(function, constants, structure, shapes)
        # One array takes one transpose. And XLA aborts on a kernel with an input that it has
        # found no use for, which cannot happen to the only one.
        vector = jnp.concatenate([leaf.ravel() for leaf in leaves], dtype=kernel.dtype)
        return jax.tree.unflatten(kernel.structure, _IN_LANES.bind(vector, kernel=kernel))

    return for_one_battle


class _Kernel:
    def __init__(
        self, function: Callable[..., Any], constants: Any, structure: Any, shapes: Any
    ) -> None:
        sizes = [shape.size for shape in shapes]

        def on_rows(rows: Array) -> Any:
            parts = zip(jax.lax.split(rows, sizes), shapes, strict=True)
            leaves = (part.reshape(*like.shape, -1).astype(like.dtype) for part, like in parts)
            return function(*constants, *structure.unflatten(leaves))

        self.dtype, self._on_rows = jnp.result_type(*shapes), jax.jit(on_rows)
        one_lane = jax.ShapeDtypeStruct((sum(sizes), 1), self.dtype)
        self._results, self.structure = jax.tree.flatten(self._on_rows.eval_shape(one_lane))
        self._jitted = jax.jit(functools.partial(_IN_LANES.bind, kernel=self))

    def eagerly(self, vectors: Array) -> list[Array]:
        with jax.disable_jit(False):
            return self._jitted(vectors)

    def shapes(self, vectors: Any) -> list[Any]:
        batch = vectors.shape[:-1]
        return [vectors.update(shape=batch + x.shape[:-1], dtype=x.dtype) for x in self._results]

    def run(self, vectors: Array, is_cpu: bool) -> list[Array]:
        batch = vectors.shape[:-1]
        lanes = math.prod(batch)
        rows = vectors.reshape(lanes, -1)
        if is_cpu and FEW_LANES < lanes < LEAST_LANES:
            rows = jnp.pad(rows, ((0, LEAST_LANES - lanes), (0, 0)))
        # The barrier keeps XLA from moving a constant input into the kernel.
        results = jax.tree.leaves(self._on_rows(jax.lax.optimization_barrier(rows.T)))
        # XLA would share out a lone result among threads, which it cannot do in one kernel.
        if is_cpu and IS_TESTED_JAX and len(results) > 1 and lanes <= MOST_LANES:
            results = set_xla_metadata(results, xla_cpu_small_call=True, inlineable=False)
        return [jnp.moveaxis(x, -1, 0)[:lanes].reshape(batch + x.shape[:-1]) for x in results]


_kernel = functools.lru_cache(maxsize=256)(_Kernel)


def _batched(arguments: Any, axes: Any, kernel: _Kernel) -> tuple[list[Array], list[int]]:
    results = _IN_LANES.bind(jnp.moveaxis(arguments[0], axes[0], 0), kernel=kernel)
    return results, [0] * len(results)


def _lowering(is_cpu: bool) -> Any:
    return mlir.lower_fun(lambda vectors, kernel: kernel.run(vectors, is_cpu))


# As a primitive, a battle's rules are one equation to every transformation, and not thousands.
_IN_LANES = Primitive("in_lanes")
_IN_LANES.multiple_results = True
_IN_LANES.def_impl(lambda vectors, kernel: kernel.eagerly(vectors))
_IN_LANES.def_abstract_eval(lambda vectors, kernel: kernel.shapes(vectors))
batching.primitive_batchers[_IN_LANES] = _batched
mlir.register_lowering(_IN_LANES, _lowering(is_cpu=False))
mlir.register_lowering(_IN_LANES, _lowering(is_cpu=True), platform="cpu")
