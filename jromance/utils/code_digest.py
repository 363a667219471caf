"""Knowing a user's policy or attack by its content."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jromance.utils.arrays import without_keys
from jromance.utils.types import UserCode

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
BOOKKEEPING = ("__", "_abc_", "_pytree__", "_object__", "_parent_ref", "_field", "_trace_state")
FLAX_STATE = ("_id", "_state", "scope", "parent")


def code_digest(thing: UserCode) -> str:
    """A digest of an object's arrays and attributes, and of the source of all that it refers to.

    A library's functions and classes count by name alone, so that upgrading JAX or Python leaves
    it as it is.
    """
    hashed = hashlib.sha256()
    owner = thing if isinstance(thing, type) else type(thing)
    for part in _Walk(owner.__module__.partition(".")[0], owner is thing).parts(thing):
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return CODE + hashed.hexdigest()[:12]


def attributes(thing: UserCode) -> dict[str, Any]:
    """Those that make it what it is, without what it has cached."""
    owner, names = type(thing), [*getattr(thing, "__dict__", ()), *getattr(thing, "__slots__", ())]
    cached = dict(
        inspect.getmembers_static(owner, lambda one: type(one) is functools.cached_property)
    )
    return _own(owner, {name: getattr(thing, name, None) for name in names if name not in cached})


@dataclasses.dataclass
class _Walk:
    package: str
    """The user's, which is theirs even if it is installed."""
    reads_constructors: bool
    """An object shows their work in its attributes, but a class does not."""
    visited: dict[int, Any] = dataclasses.field(default_factory=dict)
    """All code so far, and the objects that are being walked."""

    def parts(self, thing: UserCode) -> Iterator[str | bytes]:
        if isinstance(thing, bool | int | float | complex | str | bytes | range | slice | None):
            yield ascii(thing)
        elif isinstance(thing, np.ndarray | np.generic | jax.Array):
            values = np.asarray(without_keys(thing))
            yield f"{values.dtype}{values.shape}"
            yield ascii(values.tolist()) if values.dtype == object else values.tobytes()
        elif id(thing) in self.visited:
            yield str(getattr(thing, "__name__", "itself"))
        else:
            self.visited[id(thing)] = thing
            for part in self._contents(thing):
                yield from self.parts(part)
            if not hasattr(thing, "__name__"):
                del self.visited[id(thing)]

    def _contents(self, thing: UserCode) -> list[Any]:
        if isinstance(thing, Mapping):
            return sorted(thing.items(), key=lambda item: str(item[0]))
        if isinstance(thing, list | tuple):
            return [type(thing), len(thing), *thing]
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=str)
        if isinstance(thing, types.ModuleType | types.CodeType):
            return []  # The function that uses it brings what it needs of it.
        if isinstance(thing, type):
            owners = [one for one in thing.__mro__ if self._is_users(one.__module__)]
            made = map(_constructors, owners) if self.reads_constructors else ()
            return [thing.__name__, *(_own(one, vars(one)) for one in owners), *made]
        for kind, names in WRAPPERS.items():
            if isinstance(thing, kind):
                return [getattr(thing, name) for name in names]
        if isinstance(thing, types.FunctionType):
            # A decorator's function borrows the name and the module of the one that it wraps.
            if self._is_users(thing.__globals__.get("__name__", "")):
                return self._function(thing)
        elif isinstance(thing, nn.Module):
            return [type(thing), attributes(thing), thing.scope and thing.variables]
        elif self._is_users(type(thing).__module__):
            return [type(thing), attributes(thing)]
        return self._from_library(thing)

    def _function(self, function: types.FunctionType) -> list[Any]:
        codes = list(_nested(function.__code__))
        try:
            source: Any = textwrap.dedent(inspect.getsource(codes[0]))
        except OSError:  # It was typed at a prompt.
            source = [(code.co_code, code.co_names, code.co_consts) for code in codes]
        if function.__name__ == "<lambda>":  # Its source is a whole line, which may hold others.
            source = source, max(place[3] or 0 for place in codes[0].co_positions())
        steps = [step for code in codes for step in dis.get_instructions(code)]
        loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        imported = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
        used = {name: function.__globals__[name] for name in loaded & function.__globals__.keys()}
        used |= {name: sys.modules.get(name) for name in imported}
        names = {name for code in codes for name in code.co_names}
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        members = self._members([*used.values(), *closure], names)
        return [source, function.__defaults__, function.__kwdefaults__, closure, used, members]

    def _members(self, things: list[Any], names: set[str]) -> dict[str, Any]:
        """What has one of these `names` in any of the user's modules, or in theirs."""
        found: dict[str, Any] = {}
        for module in things:
            if inspect.ismodule(module) and self._is_users(module.__name__):
                for name in sorted(names & vars(module).keys()):
                    if (key := f"{module.__name__}.{name}") not in found:
                        found[key] = vars(module)[name]
                        things.append(found[key])
        return found

    def _from_library(self, thing: UserCode) -> list[Any]:
        """A function's name, or an object's class and what it holds."""
        if callable(thing) and hasattr(thing, "__name__"):
            return [inspect.unwrap(thing)] if hasattr(thing, "__wrapped__") else [thing.__name__]
        if any(kind.__module__.startswith("flax.nnx.variablelib") for kind in type(thing).__mro__):
            return jax.tree.leaves(thing)
        if type(thing).__module__.startswith(("flax", "jromance")):
            return [type(thing), attributes(thing)]
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # A lock has no content.
            _, *state = thing.__reduce_ex__(4)
            return [
                type(thing),
                *(list(one) if isinstance(one, Iterator) else one for one in state),
            ]
        return [type(thing)]

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        is_library = package in {"jromance", "jromance_envs", *sys.stdlib_module_names}
        return package == self.package != "builtins" or not (is_library or "-packages" in file)


def _constructors(owner: type) -> list[Any]:
    """Those that its user wrote, and not a decorator."""
    fields = vars(owner).get("__dataclass_fields__", {}).values()
    found = [vars(owner).get(name) for name in ("__init__", "__post_init__")]
    found += [field.default_factory for field in fields]
    return [
        one for one in found if inspect.isfunction(one) and one.__code__.co_filename != "<string>"
    ]


def _own(owner: type, members: Mapping[str, Any]) -> dict[str, Any]:
    is_flax = issubclass(owner, nn.Module)
    return {
        name: member
        for name, member in members.items()
        if name == "__call__"
        or not (name.startswith(BOOKKEEPING) or (is_flax and name in FLAX_STATE))
    }


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)
