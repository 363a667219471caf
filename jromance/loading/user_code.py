"""Users' own code: objects, or names like `package.module:name`."""

import dataclasses
import inspect
import os
import sys
from collections.abc import Sequence
from typing import Any

from jromance.attacks.base import Attack
from jromance.settings.parts import PARTS, in_section
from jromance.utils.errors import InputError
from jromance.utils.types import UserCode, Values
from jromance_envs import Env, EnvError, catalog

PLAIN = bool | int | float | str


def label(thing: UserCode) -> str:
    """Such as `Ambush(start=3)`."""
    if isinstance(thing, str | type):
        return thing if isinstance(thing, str) else thing.__name__
    plain = [
        f"{name}={one!r}"
        for name, one in getattr(thing, "__dict__", {}).items()
        if isinstance(one, PLAIN) and not name.startswith("_")
    ]
    return type(thing).__name__ + (f"({', '.join(plain)})" if plain else "")


def load_attack(thing: UserCode, env: Env) -> Attack:
    """A user's attack, from its class, its name or itself."""
    attack = instance(thing, "attack", ("perturb_actions", "perturb_observations"), env)
    if not isinstance(attack, Attack):
        raise InputError(f"the attack {label(thing)} must be a subclass of jromance.api.Attack")
    if not (attack.threat):
        raise InputError(
            f"the attack {label(thing)} would do nothing: "
            "it defines neither perturb_actions nor perturb_observations"
        )
    return attack


def named(given: Values) -> Values:
    """`given`, with any class or object replaced by a name that a run can record."""
    values = dict(given)
    for setting in given.keys() & {"env", *PARTS}:
        if isinstance(thing := given[setting], str):
            continue
        options = None if isinstance(thing, type) else _options(thing)
        values[setting] = _name(thing if options is None else type(thing), setting)
        values = in_section(f"{setting}_options", **options or {}) | values
    if "attack" in given:
        things = given["attack"] if isinstance(given["attack"], list | tuple) else [given["attack"]]
        names = list(dict.fromkeys(map(_attack_name, things)))
        values["attack"] = names[0] if len(names) == 1 else names
    return values


def imported(name: str, what: str, methods: Sequence[str]) -> Any:
    """The class or object at `package.module:name`, which must have `methods`."""
    try:
        return catalog.import_object(name, what, methods)
    except EnvError as error:
        raise InputError(str(error)) from error


def _attack_name(thing: UserCode) -> str:
    if isinstance(thing, str | os.PathLike):
        return os.fspath(thing)
    is_plain = not isinstance(thing, type) and _options(thing) == {}
    return _name(type(thing) if is_plain else thing, "attack")


def _options(thing: UserCode) -> Values | None:
    """The arguments that would make `thing` again, if a settings file can hold them."""
    if not dataclasses.is_dataclass(thing):
        return None if getattr(thing, "__dict__", True) else {}
    values = {
        field.name: value
        for field in dataclasses.fields(thing)
        if (value := getattr(thing, field.name)) is not field.default
    }
    is_plain = all(isinstance(value, PLAIN) for value in values.values())
    return values if is_plain else None


def _name(thing: UserCode, what: str) -> str:
    first = [getattr(thing, "__module__", "__main__"), "__main__"]
    for module in [*first, *sys.modules]:
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if value is thing and not name.startswith("_"):
                return f"{module}:{name}"
    raise InputError(
        f"a run records its {what} by name, and this {label(thing)} has none: define its class, "
        "or assign it to a variable, at the top level of a module or notebook"
    )


def instance(thing: UserCode, what: str, methods: tuple[str, ...], env: Env) -> Any:
    """A class is made with no arguments, or with the environment's `spec` if it asks for that."""
    if isinstance(thing, str):
        thing = imported(thing, what, methods)
    if not all(hasattr(thing, method) for method in methods):
        raise InputError(f"{label(thing)} is no {what}: it needs {' and '.join(methods)}")
    if not isinstance(thing, type):
        return thing
    signature = inspect.signature(thing)
    arguments = {"spec": env.spec} if "spec" in signature.parameters else {}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"cannot make the {what} {label(thing)}: {error}; name an instance"
        ) from None
    return thing(**arguments)
