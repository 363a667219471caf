"""Whether two games are the same game."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np

from jromance.settings.values import ENV_OPTIONS
from jromance.utils import machine
from jromance.utils.code_digest import CODE, attributes, code_digest
from jromance.utils.types import Values
from jromance_envs import Env, EnvSpec, HostedEnv, catalog


@dataclasses.dataclass(frozen=True)
class GameId:
    """A game as what it is, and not as it was typed."""

    name: str
    options: Values
    spec: Values
    """Its sizes, its step limit and its version."""
    hosts: Mapping[str, str]
    """Where they are known: the versions of the programs that play it, or an object's digest."""
    former_versions: Sequence[str] = ()
    """Those that it replaces. Their teams and attackers still fit, but their results differ."""

    @classmethod
    def of(
        cls, settings: Values, spec: Values, hosts: Mapping[str, str], former: Sequence[str] = ()
    ) -> Self:
        """The game that recorded settings and a recorded spec describe."""
        options = {
            name.removeprefix(ENV_OPTIONS): value
            for name, value in settings.items()
            if name.startswith(ENV_OPTIONS)
        }
        # The scale of returns is a hint to attackers, and no rule of the game.
        rules = {name: value for name, value in spec.items() if name != "return_scale"}
        return cls(*catalog.rules(settings["env"], options), rules, hosts, former)

    @classmethod
    def of_env(cls, settings: Values, env: Env) -> Self:
        """The game of an environment that was made from `settings`."""
        spec, hosts = dataclasses.asdict(env.spec), hosts_of(settings["env"], env)
        return cls.of(settings, spec, hosts, former_versions(env))

    @property
    def version(self) -> str:
        """That of its rules."""
        return self.spec["version"]

    def succeeds(self, other: "GameId") -> bool:
        """Whether it has the rules that replaced those of `other`."""
        return self.name == other.name and other.version in self.former_versions

    def under(self, version: str) -> Self:
        """The same game in another version."""
        return dataclasses.replace(self, spec=self.spec | {"version": version})

    def differences(self, here: "GameId") -> list[str]:
        """Each way in which `here` is another game. With none, the two are the same."""
        if self.name != here.name:
            return [difference("env", self.name, here.name)]
        pairs: list[Any] = [(self.options, here.options), (self.spec, here.spec)]
        pairs += [(self.hosts, here.hosts)] if self.hosts and here.hosts else []
        found = (
            difference(name, theirs.get(name), ours.get(name))
            for theirs, ours in pairs
            for name in {**theirs, **ours}
            if theirs.get(name) != ours.get(name)
        )
        return list(dict.fromkeys(found))


def difference(name: str, there: Any, here: Any) -> str:
    """One difference, in words."""
    return f"{name} is {there!r} there and {here!r} here"


def former_versions(env: Env) -> list[str]:
    """Those of the game's rules that its own replace."""
    return [str(one) for one in getattr(env, "former_versions", ()) if one != env.spec.version]


def hosts_of(name: str, env: Env) -> dict[str, str]:
    """An environment that is named as an object has attributes in the place of options."""
    found = dict(env.versions) if isinstance(env, HostedEnv) else {}
    if catalog.names_an_object(name):
        found["attributes"] = code_digest(_data(env)).removeprefix(CODE)
    return found


def _data(thing: Any, depth: int = 4) -> Any:
    """Its numbers and words, without its code: a version says when that has changed."""
    if isinstance(thing, bool | int | float | str | np.ndarray | jax.Array):
        return thing
    if depth == 0 or callable(thing) or isinstance(thing, EnvSpec):
        return None
    if isinstance(thing, list | tuple):
        return [_data(one, depth - 1) for one in thing]
    members = thing if isinstance(thing, Mapping) else attributes(thing)
    return {str(name): _data(one, depth - 1) for name, one in members.items()}


def provenance(env_name: str, env: Env) -> Values:
    """These fields of a manifest."""
    return {
        "env_spec": dataclasses.asdict(env.spec),
        "former_versions": former_versions(env),
        "hosts": hosts_of(env_name, env),
        "device": machine.device_name(),
        "versions": machine.versions(),
    }
