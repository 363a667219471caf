"""Users' own environments, attacks and policies: objects, or names like `package.module:name`."""

import dataclasses
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from jromance.attacks.base import Attack
from jromance.learners.team import OwnTeam
from jromance.loading.contracts import check_policy
from jromance.loading.external import ExternalTeam
from jromance.settings.presets import Values
from jromance.settings.values import ENV_OPTIONS
from jromance.storage.folder import Subject
from jromance.utils.errors import InputError
from jromance_envs import Env, EnvError, catalog

PLAIN = bool | int | float | str


def label(thing: Any) -> str:
    """Such as `Ambush(start=3)`."""
    if isinstance(thing, str | type):
        return thing if isinstance(thing, str) else thing.__name__
    plain = [
        f"{name}={one!r}"
        for name, one in getattr(thing, "__dict__", {}).items()
        if isinstance(one, PLAIN) and not name.startswith("_")
    ]
    return type(thing).__name__ + (f"({', '.join(plain)})" if plain else "")


def load_attack(thing: Any, env: Env) -> Attack:
    attack = _instance(thing, "attack", ("perturb_actions", "perturb_observations"), env)
    if not isinstance(attack, Attack):
        raise InputError(f"the attack {label(thing)} must be a subclass of jromance.api.Attack")
    if not (attack.threat):
        raise InputError(
            f"the attack {label(thing)} would do nothing: "
            "it defines neither perturb_actions nor perturb_observations"
        )
    return attack


@dataclass(frozen=True)
class OwnPolicy(ExternalTeam):
    thing: Any
    what: ClassVar[str] = "a policy"

    @property
    def path(self) -> Path:
        return Path(label(self.thing))

    @property
    def subject(self) -> Subject:
        return Subject(name=label(self.thing))

    def require_policy(self) -> None:
        if isinstance(self.thing, list | tuple | set | dict) and not hasattr(self.thing, "act"):
            kind = type(self.thing).__name__
            raise InputError(f"one team goes here, not a {kind} of them; make a call for each")

    def team(self, env: Env) -> tuple[OwnTeam, Any]:
        team = OwnTeam(_instance(self.thing, "policy", ("init", "act"), env))
        params = team.init_params(jax.random.key(0))
        if any(np.isnan(leaf).any() for leaf in jax.tree.leaves(params)):
            raise InputError(f"the params of {label(self.thing)} hold a NaN")
        check_policy(env, team.policy, params)
        return team, jax.tree.map(lambda leaf: np.asarray(leaf)[None], params)


def named(given: Values) -> Values:
    """`given`, with any environment or attack object replaced by a name that a run can record."""
    values = dict(given)
    for setting in ("env", "attack"):
        if isinstance(thing := given.get(setting, ""), str):
            continue
        if isinstance(thing, type):
            values[setting] = _name(thing, setting)
        elif (options := _options(thing)) is not None and (setting == "env" or not options):
            values[setting] = _name(type(thing), setting)
            values = {ENV_OPTIONS + name: value for name, value in options.items()} | values
        else:
            values[setting] = _name(thing, setting)
    return values


def _options(thing: Any) -> Values | None:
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


def _name(thing: Any, what: str) -> str:
    first = [getattr(thing, "__module__", "__main__"), "__main__"]
    for module in [*first, *sys.modules]:
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if value is thing and not name.startswith("_"):
                return f"{module}:{name}"
    raise InputError(
        f"a run records its {what} by name, and this {label(thing)} has none: define its class, "
        "or assign it to a variable, at the top level of a module or notebook"
    )


def _instance(thing: Any, what: str, methods: tuple[str, ...], env: Env) -> Any:
    """A class is made with no arguments, or with the environment's `spec` if it asks for that."""
    if isinstance(thing, str):
        try:
            thing = catalog.import_object(thing, what, methods)
        except EnvError as error:
            raise InputError(str(error)) from error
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
