"""Telling, without tracing it, that a function would give a program that is already known."""

import dataclasses
import functools
import hashlib
import io
import pickle
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import jax
import numpy as np
from pydantic import BaseModel

import jromance
import jromance_envs
from jromance_envs import HostedEnv

OURS = {"jromance", "jromance_envs"}
LIBRARIES = ("chex", "flax", "jax", "jaxlib", "jaxmarl", "numpy", "optax", "pydantic")
KNOWN = {*OURS, *LIBRARIES, *sys.stdlib_module_names} - {"jaxmarl", "__main__"}
"""Whose code a fingerprint can vouch for. JaxMARL's games may hold anything."""
TRACED = (
    *("jromance_envs", "jromance.attacks", "jromance.defense", "jromance.evaluation"),
    *("jromance.learners", "jromance.methods", "jromance.networks", "jromance.rollout"),
)


def fingerprint(recipe: Any) -> str | None:
    """A digest of `recipe`, our source, the libraries' versions and JAX's settings.

    There is none if it holds a user's code or a live game, or if our own code has been patched.
    """
    members = list(_members())
    if _source_digest() != _IMPORTED_SOURCE or any(_is_foreign(value) for _, value in members):
        return None
    constants = [(name, value) for name, value in members if name.isupper() and _is_plain(value)]
    devices = jax.default_backend(), jax.local_device_count()
    context = _IMPORTED_SOURCE, _versions(), repr(jax.config.values), devices, constants
    pickler = _Describer(written := io.BytesIO())
    pickler.fast = True  # Otherwise the bytes would show which equal objects are the same one.
    try:
        pickler.dump((recipe, context))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return hashlib.sha256(written.getvalue()).hexdigest()


class _Describer(pickle.Pickler):
    """Its pickles are only hashed, never loaded."""

    def reducer_override(self, thing: Any) -> Any:
        if _is_foreign(thing) or _is_foreign(type(thing)) or isinstance(thing, HostedEnv):
            raise pickle.PicklingError
        if isinstance(thing, BaseModel):
            return type(thing), (thing.model_dump(),)
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            # What it has cached beside its fields depends on what was asked of it before.
            fields = dataclasses.fields(thing)
            return type(thing), tuple(getattr(thing, field.name) for field in fields)
        return NotImplemented


def _is_foreign(thing: Any) -> bool:
    """Whether it is a function or a class from elsewhere."""
    if isinstance(thing, property):
        thing = thing.fget
    if isinstance(thing, FunctionType):
        home = thing.__globals__.get("__name__", "")
        return home.partition(".")[0] not in KNOWN and not home.startswith("namedtuple_")
    return isinstance(thing, type) and thing.__module__.partition(".")[0] not in KNOWN


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.ndarray)


def _members() -> Iterator[tuple[str, Any]]:
    """Those of the modules that programs are traced from, and of their classes."""
    modules: list[ModuleType] = [
        sys.modules[name] for name in sorted(sys.modules) if name.startswith(TRACED)
    ]
    for module in modules:
        for name, value in vars(module).items():
            if isinstance(value, type) and value.__module__ == module.__name__:
                yield from vars(value).items()
            elif not (isinstance(value, type) and value.__module__.startswith("pandas")):
                yield name, value


def _source_digest() -> bytes:
    roots = (Path(package.__file__ or "").parent for package in (jromance, jromance_envs))
    files = (path for root in roots for path in sorted(root.rglob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@functools.cache
def _versions() -> list[str]:
    return [sys.version, *map(metadata.version, LIBRARIES)]


_IMPORTED_SOURCE = _source_digest()
