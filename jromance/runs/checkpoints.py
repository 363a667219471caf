"""Orbax checkpoints. Each is written aside and then renamed, so it is whole or absent."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jromance.errors import InputError

Arrays = dict[str, np.ndarray]
"""Arrays by dotted name. Being NumPy's, they open on any device."""


def to_arrays(tree: Any, prefix: str) -> Arrays:
    leaves = jax.tree.leaves_with_path(tree)
    return {_name(prefix, path): np.asarray(leaf) for path, leaf in leaves}


def from_arrays(arrays: Arrays, prefix: str, like: Any, rows: tuple[int, ...] = ()) -> Any:
    """Rebuild a tree with the structure of `like`, and its shapes after the leading `rows`."""

    def restore(path: Any, wanted: Any) -> np.ndarray:
        name = _name(prefix, path)
        if name not in arrays:
            raise InputError(f"it has no {name}")
        if arrays[name].shape != (shape := (*rows, *wanted.shape)):
            raise InputError(f"{name} has shape {arrays[name].shape}, not {shape}")
        return arrays[name]

    return jax.tree.map_with_path(restore, like)


def digest(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def team_digest(arrays: Arrays) -> str:
    return digest({name: arrays[name] for name in arrays if name.startswith("team.")})


def save(path: Path, arrays: Arrays) -> None:
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
        checkpointer.save(path.resolve(), arrays)


def load(path: Path) -> Arrays:
    try:
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
            return checkpointer.restore(path.resolve())
    except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception too.
        cause = str(error).partition("\n")[0][:160]
        raise InputError(f"the checkpoint {path} is damaged: {cause}") from error


def latest(folder: Path) -> Path | None:
    """The whole checkpoint with the highest number."""
    whole = [path for path in folder.glob("*") if path.name.isdecimal()]
    return max(whole, key=lambda path: int(path.name), default=None)


def prune(folder: Path) -> None:
    """Drop older checkpoints, and any that a kill left unfinished."""
    newest = latest(folder)
    for path in folder.glob("*"):
        if path != newest and re.fullmatch(r"\d+(\.orbax-checkpoint-tmp.*)?", path.name):
            shutil.rmtree(path)


def _name(prefix: str, path: Any) -> str:
    return f"{prefix}.{jax.tree_util.keystr(path, simple=True, separator='.')}"
