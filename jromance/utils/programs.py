"""Compiled programs, which are traced and compiled as seldom as possible.

JAX's cache spares the compiling, but a program must be traced to be looked up there, and that
takes most of a short run. So the trace of a function that has a fingerprint is kept on disk too.
"""

import contextlib
import hashlib
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import jax
from jax import export

from jromance.utils.background import in_background
from jromance.utils.errors import InputError
from jromance.utils.fingerprint import fingerprint
from jromance.utils.jit import cache_folder, jit
from jromance.utils.paths import write_whole
from jromance.utils.types import PyTree

MOST_IN_MEMORY, MOST_ON_DISK = 64, 512
CACHE_FAULTS = OSError, InputError, ValueError, zlib.error
"""A full disk, a damaged file or a type with no name costs a trace, and nothing else."""

_traces: dict[str, export.Exported] = {}
_compiled: dict[Any, Future[Any]] = {}
_registered: set[type] = set()


class Program:
    """`jit(function, **options)`. `recipe` is all that the function was made from."""

    def __init__(self, function: Callable[..., Any], recipe: Any, **options: Any) -> None:
        self._recipe, self._options = recipe, options
        self._jitted, self._by_shapes = jit(function, **options), dict[Any, Any]()
        self._names: dict[Any, str | None] = {}  # A fingerprint rereads the source.

    def __call__(self, *inputs: PyTree) -> PyTree:
        return self.compile(*inputs)(*inputs)

    def eval_shape(self, *inputs: PyTree) -> PyTree:
        """The shapes of its results."""
        if not (trace := self._trace(inputs)):
            return self._jitted.eval_shape(*inputs)
        return _shapes(jax.tree.unflatten(trace.out_tree, trace.out_avals))

    def compile(self, *inputs: PyTree) -> Callable[..., PyTree]:
        """The program for inputs of these shapes."""
        return self.begin(*inputs).result()

    def begin(self, *inputs: PyTree) -> Future[Any]:
        """Trace it now, and compile it in the background. Neither alone keeps two cores busy."""
        if (shapes := _signature(inputs)) not in self._by_shapes:
            self._by_shapes[shapes] = self._begin(inputs)
        return self._by_shapes[shapes]

    def _begin(self, inputs: PyTree) -> Future[Any]:
        if not (trace := self._trace(inputs)):
            return in_background(self._jitted.lower(*_shapes(inputs)).compile)
        # Another recipe often gives the same program, such as one for another team or budget.
        lowered = jit(trace.call, **self._options).lower(*_shapes(inputs))
        text = hashlib.sha256(lowered.as_text().encode()).digest()
        name = text, trace.in_tree, trace.out_tree, trace.module_kept_var_idx, repr(self._options)
        if (old := _compiled.get(name)) and old.done() and (old.cancelled() or old.exception()):
            del _compiled[name]  # It may have run out of memory, say.
        return _kept(_compiled, name, lambda: in_background(lowered.compile))

    def _trace(self, inputs: PyTree) -> export.Exported | None:
        if (shapes := _signature(inputs)) not in self._names:
            self._names[shapes] = fingerprint((self._recipe, repr((self._options, shapes))))
        if not (name := self._names[shapes]):
            return None
        path = (folder := cache_folder()) and folder / "traces" / name
        return _kept(_traces, name, lambda: _read(path) or self._write(path, inputs))

    def _write(self, path: Path | None, inputs: PyTree) -> export.Exported:
        trace = export.export(self._jitted)(*_shapes(inputs))
        if path:
            with contextlib.suppress(*CACHE_FAULTS):
                _register_tuples()
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, zlib.compress(trace.serialize(), level=1))
                by_age = sorted(path.parent.iterdir(), key=lambda one: one.stat().st_mtime)
                for old in by_age[:-MOST_ON_DISK]:
                    old.unlink()
        # A trace that was read lowers to other text than a new one, and would be compiled again.
        return _read(path) or trace


def _read(path: Path | None) -> export.Exported | None:
    if path:
        with contextlib.suppress(*CACHE_FAULTS):
            _register_tuples()
            trace = export.deserialize(bytearray(zlib.decompress(path.read_bytes())))
            with contextlib.suppress(OSError):
                path.touch()  # The one that was used longest ago gives way.
            return trace
    return None


def _register_tuples() -> None:
    """A trace names the kinds of its inputs and results."""
    for kind in set(tuple.__subclasses__()) - _registered:
        name = f"{kind.__module__}.{kind.__qualname__}"
        if hasattr(kind, "_fields") and name.startswith(("jromance", "optax")):
            with contextlib.suppress(ValueError):  # The user may have given it a name.
                export.register_namedtuple_serialization(kind, serialized_name=name)
            _registered.add(kind)


def _kept(store: dict[Any, Any], name: Any, make: Callable[[], Any]) -> Any:
    """The entry of that name, made if need be. The one that was used longest ago gives way."""
    store[name] = found = store.pop(name, None) or make()
    if len(store) > MOST_IN_MEMORY:
        del store[next(iter(store))]
    return found


def _shapes(tree: PyTree) -> PyTree:
    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = leaf if hasattr(leaf, "dtype") else jax.typeof(leaf)
        dtype = jax.dtypes.canonicalize_dtype(kind.dtype, allow_extended_dtype=True)
        return jax.ShapeDtypeStruct(kind.shape, dtype)

    return jax.tree.map(shape, tree)


def _signature(tree: PyTree) -> Any:
    leaves, structure = jax.tree.flatten(_shapes(tree))
    return structure, tuple(leaves)
