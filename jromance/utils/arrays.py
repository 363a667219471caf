"""Pytrees as arrays by name, which is the form that is saved, and their digests."""

import hashlib
from typing import Any

import jax
import numpy as np

from jromance.utils.errors import InputError
from jromance.utils.types import PyTree

Arrays = dict[str, np.ndarray]
"""Arrays by dotted name. Being NumPy's, they open on any device."""


def to_arrays(tree: PyTree, prefix: str) -> Arrays:
    """Leaves with no entries are left out, since Orbax refuses them."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(prefix, path): np.asarray(leaf) for path, leaf in leaves if np.size(leaf)}


def from_arrays(arrays: Arrays, prefix: str, like: PyTree, rows: tuple[int, ...] = ()) -> Any:
    """Rebuild a tree with the structure of `like`, and its shapes after the leading `rows`."""

    def restore(path: Any, wanted: Any) -> np.ndarray:
        name, shape = _name(prefix, path), (*rows, *wanted.shape)
        if 0 in shape:
            return np.zeros(shape, wanted.dtype)
        if name not in arrays:
            raise InputError(f"it has no {name}")
        if arrays[name].shape != shape:
            raise InputError(f"{name} has shape {arrays[name].shape}, not {shape}")
        return arrays[name]

    return jax.tree.map_with_path(restore, like)


def state_to_arrays(blocks: list[PyTree]) -> Arrays:
    """A training state, in blocks of rows as the devices hold it. Joining them would copy it."""
    named = (to_arrays(block, _block_name(number)) for number, block in enumerate(blocks))
    return {name: values for arrays in named for name, values in arrays.items()}


def state_from_arrays(arrays: Arrays, like: PyTree, rows: int) -> list[PyTree]:
    """The blocks of a state of `rows` rows. Like the arrays, they hold keys as plain numbers."""
    plain = jax.eval_shape(without_keys, like)
    row = jax.tree.map(lambda one: jax.ShapeDtypeStruct(one.shape[1:], one.dtype), plain)
    blocks: list[PyTree] = []
    while rows:
        prefix = _block_name(len(blocks))
        shapes = (one.shape for name, one in arrays.items() if name.startswith(f"{prefix}."))
        size = min(sum(next(shapes, ())[:1]) or rows, rows)
        blocks.append(from_arrays(arrays, prefix, row, (size,)))
        rows -= size
    return blocks


def without_keys(tree: PyTree) -> PyTree:
    """`tree` with each random key as its plain numbers, which NumPy can hold."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def with_keys(tree: PyTree, like: PyTree) -> PyTree:
    """The inverse of `without_keys`, where `like` shows which leaves were keys."""
    return jax.tree.map(
        lambda leaf, old: jax.random.wrap_key_data(leaf) if _is_key(old) else leaf, tree, like
    )


def require_finite(arrays: Arrays, source: object) -> None:
    """Weights that hold a NaN would play on, and score as a team that has lost."""
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise InputError(f"{source} is damaged: {name} holds a NaN or an infinity")


def digest(arrays: Arrays) -> str:
    """A digest of the arrays' bytes, in the order of their names."""
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def tree_digest(tree: PyTree) -> str:
    """A short digest of a tree's weights."""
    return digest(to_arrays(tree, ""))[:12]


def _block_name(number: int) -> str:
    return f"state-{number}" if number else "state"


def _is_key(leaf: PyTree) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _name(prefix: str, path: Any) -> str:
    return f"{prefix}.{jax.tree_util.keystr(path, simple=True, separator='.')}"
