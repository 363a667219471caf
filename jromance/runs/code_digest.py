"""Knowing a user's policy or attack by its content."""

import dataclasses
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jromance.runs.arrays import without_keys

CODE = "code-"
"""Opens such a digest."""
WRAPPERS = {
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# What Python and Flax keep on a user's classes and objects for themselves.
BOOKKEEPING = ("__", "_abc_", "_pytree__", "_object__", "_parent_ref", "_field")
FLAX_STATE = ("_id", "_state", "scope", "parent")


def code_digest(thing: Any) -> str:
    """A digest of an object's arrays and attributes, and of the source of all that it refers to.

    Libraries count by name alone, so that upgrading JAX or Python leaves it as it is.
    """
    hashed = hashlib.sha256()
    for part in _Walk(type(thing).__module__.partition(".")[0]).parts(thing):
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return CODE + hashed.hexdigest()[:12]


@dataclasses.dataclass
class _Walk:
    package: str
    """The user's, which is theirs even if it is installed."""
    visited: dict[int, Any] = dataclasses.field(default_factory=dict)
    """All code so far, and the objects that are being walked."""

    def parts(self, thing: Any) -> Iterator[str | bytes]:
        if isinstance(thing, bool | int | float | complex | str | bytes | range | slice | None):
            yield ascii(thing)
        elif isinstance(thing, np.ndarray | np.generic | jax.Array):
            values = np.asarray(without_keys(thing))
            yield f"{values.dtype}{values.shape}"
            yield ascii(values.tolist()) if values.dtype == object else values.tobytes()
        elif id(thing) in self.visited:
            yield getattr(thing, "__name__", "itself")
        else:
            self.visited[id(thing)] = thing
            for part in self._contents(thing):
                yield from self.parts(part)
            if not isinstance(thing, type | types.FunctionType):
                del self.visited[id(thing)]

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, Mapping):
            return sorted(thing.items(), key=lambda item: str(item[0]))
        if isinstance(thing, list | tuple):
            return [type(thing), len(thing), *thing]
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=str)
        if isinstance(thing, types.ModuleType):
            return []  # The function that uses it brings the members that it names.
        if isinstance(thing, type):
            owners = [one for one in thing.__mro__ if self._is_users(one.__module__)]
            return [thing.__name__, *(_own(one, vars(one)) for one in owners)]
        if type(thing) in WRAPPERS:
            return [getattr(thing, name) for name in WRAPPERS[type(thing)]]
        if isinstance(thing, types.FunctionType):
            # A decorator's function borrows the name and the module of the one that it wraps.
            if self._is_users(thing.__globals__.get("__name__", "")):
                return self._function(thing)
        elif self._is_users(type(thing).__module__) or isinstance(thing, types.SimpleNamespace):
            names = [*getattr(thing, "__dict__", ()), *getattr(thing, "__slots__", ())]
            state = {
                name: getattr(thing, name, None) for name in names if not _is_cached(thing, name)
            }
            return [type(thing), _own(type(thing), state)]
        return self._from_library(thing)

    def _function(self, function: types.FunctionType) -> list[Any]:
        codes = list(_nested(function.__code__))
        try:
            source: Any = " ".join(inspect.getsource(function.__code__).split())
        except OSError:  # It was typed at a prompt.
            source = [(code.co_code, code.co_names, code.co_consts) for code in codes]
        names = {name for code in codes for name in code.co_names}
        used = {name: one for name, one in function.__globals__.items() if name in names}
        members = {
            f"{key}.{name}": vars(module)[name]
            for key, module in used.items()
            if inspect.ismodule(module) and self._is_users(module.__name__)
            for name in names & vars(module).keys()
        }
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        return [source, function.__defaults__, function.__kwdefaults__, closure, used | members]

    def _from_library(self, thing: Any) -> list[Any]:
        """Its name, and whatever of the user's it holds."""
        if callable(thing) and hasattr(thing, "__name__"):
            return [inspect.unwrap(thing)] if hasattr(thing, "__wrapped__") else [thing.__name__]
        if dataclasses.is_dataclass(thing):
            state = {one.name: getattr(thing, one.name, None) for one in dataclasses.fields(thing)}
            return [type(thing), _own(type(thing), state)]
        return [type(thing), *(leaf for leaf in jax.tree.leaves(thing) if leaf is not thing)]

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        is_library = package in {"jromance", "jromance_envs", *sys.stdlib_module_names}
        return package == self.package or not (is_library or "-packages" in file)


def _own(owner: type, members: Mapping[str, Any]) -> dict[str, Any]:
    is_flax = any(one.__module__.startswith("flax") for one in owner.__mro__)
    return {
        name: member
        for name, member in members.items()
        if name == "__call__"
        or not (name.startswith(BOOKKEEPING) or (is_flax and name in FLAX_STATE))
    }


def _is_cached(thing: Any, name: str) -> bool:
    return isinstance(inspect.getattr_static(type(thing), name, None), functools.cached_property)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)
