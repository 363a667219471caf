"""Telling, without tracing it, that a function would give a program that is already known."""

import dataclasses
import functools
import hashlib
import io
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import jax
from pydantic import BaseModel

import jromance
import jromance_envs
from jromance_envs import HostedEnv

LIBRARIES = ("chex", "flax", "jax", "jaxlib", "numpy", "optax", "pandas", "pydantic")
TRACED = (
    *("jromance_envs", "jromance.attacks", "jromance.defense", "jromance.evaluation"),
    *("jromance.learners", "jromance.methods", "jromance.networks", "jromance.rollout"),
    *("jromance.training.compiled_stage", "jromance.utils.dice", "jromance.utils.sharing"),
)
"""The modules that programs are traced from. A notebook may well patch them, or one of these:"""
CALLED = ("flax.linen", "jax.lax", "jax.nn", "jax.numpy", "jax.random", "optax")


def is_all_ours(recipe: Any) -> bool:
    """Whether it holds no user's code and no live game."""
    return _described(recipe) is not None


def fingerprint(recipe: Any) -> str | None:
    """A digest of `recipe`, our code and constants, the libraries' versions and JAX's settings.

    There is none unless it `is_all_ours`, nor once our code has been edited or patched.
    """
    if not (described := _described(recipe)) or not _IMPORTED_SOURCE:
        return None
    members = [(name, _unwrapped(value)) for name, value in _members()]
    called = (value for name in CALLED for value in vars(sys.modules.get(name, sys)).values())
    code = [*(value for _, value in members), *map(_unwrapped, called)]
    if _source_digest() != _IMPORTED_SOURCE or any(map(_is_foreign, code)):
        return None
    state = [(name, _summary(value)) for name, value in members]
    devices = jax.default_backend(), jax.local_device_count()
    context = _IMPORTED_SOURCE, _versions(), jax.config.values, devices, state
    return hashlib.sha256(described + repr(context).encode()).hexdigest()


def _summary(member: Any) -> object:
    """Code by its name, since the source's digest covers the rest, and data by its value."""
    if isinstance(member, FunctionType | type | ModuleType):
        return getattr(member, "__module__", None), getattr(member, "__qualname__", member.__name__)
    return _described(member) or type(member).__name__


def _described(thing: Any) -> bytes | None:
    pickler = _Describer(written := io.BytesIO())
    pickler.fast = True  # Otherwise the bytes would show which equal objects are the same one.
    try:
        pickler.dump(thing)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return None
    return written.getvalue()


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
    """Whether it is a function or a class that no version vouches for."""
    if isinstance(thing, FunctionType):
        return not _is_known(thing.__globals__.get("__name__", ""))
    return isinstance(thing, type) and not _is_known(thing.__module__)


@functools.cache
def _is_known(module: str) -> bool:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's file may have such a name, like wave.py.
        file = getattr(sys.modules.get(package), "__file__", None)
        return not file or Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    ours = ("jromance", "jromance_envs", "ml_dtypes", "typing_extensions")
    return package in (*ours, *LIBRARIES) or package.startswith("namedtuple_")


def _unwrapped(value: Any) -> Any:
    """The function inside a property, a partial or a decorator, or else `value`."""
    for name in ("fget", "func", "__wrapped__") if not isinstance(value, type) else ():
        if not _is_foreign(value) and callable(inner := getattr(value, name, None)):
            return _unwrapped(inner)
    return value


def _members() -> Iterator[tuple[str, Any]]:
    """Those of the `TRACED` modules, and of their classes."""
    for module in sorted(name for name in sys.modules if name.startswith(TRACED)):
        members = dict(vars(sys.modules[module]))
        for kind in [one for one in members.values() if isinstance(one, type)]:
            own = vars(kind) if kind.__module__ == module else {}
            members |= {f"{kind.__name__}.{name}": value for name, value in own.items()}
        for name, value in members.items():
            if callable(value) or not name.endswith("__"):
                yield name, value


def _source_digest() -> str | None:
    roots = (Path(package.__file__ or "").parent for package in (jromance, jromance_envs))
    files = (path for root in roots for path in sorted(root.rglob("[!.]*.py")))
    try:
        return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    except OSError:
        return None


@functools.cache
def _versions() -> list[str]:
    return [sys.version, *map(metadata.version, (*LIBRARIES, "jaxmarl"))]


_IMPORTED_SOURCE = _source_digest()
