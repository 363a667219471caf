"""Whether two games are the same game."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from jromance.settings.presets import Values
from jromance.settings.reading import ENV_OPTIONS
from jromance_envs import Env, HostedEnv, catalog


@dataclasses.dataclass(frozen=True)
class GameId:
    """A game as what it is, and not as it was typed."""

    name: str
    options: Values
    spec: Values
    """Its sizes, its step limit and its version."""
    hosts: Mapping[str, str]
    """The versions of the programs that play it, where they are known."""

    @classmethod
    def of(cls, settings: Values, spec: Values, hosts: Mapping[str, str]) -> Self:
        options = {
            name.removeprefix(ENV_OPTIONS): value
            for name, value in settings.items()
            if name.startswith(ENV_OPTIONS)
        }
        # The scale of returns is a hint to attackers, and no rule of the game.
        rules = {name: value for name, value in spec.items() if name != "return_scale"}
        return cls(*catalog.rules(settings["env"], options), rules, hosts)

    @classmethod
    def of_env(cls, settings: Values, env: Env) -> Self:
        return cls.of(settings, dataclasses.asdict(env.spec), host_versions(env))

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
    return f"{name} is {there!r} there and {here!r} here"


def host_versions(env: Env) -> dict[str, str]:
    return dict(env.versions) if isinstance(env, HostedEnv) else {}
