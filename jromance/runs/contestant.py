"""A finished team, ready to play: a run, a PyMARL checkpoint or a user's policy."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jromance.errors import InputError
from jromance.learners.team import AnyTeam
from jromance.paths import is_import_name, user_path
from jromance.referee import Limits, Opponent
from jromance.runs.checking import fingerprint
from jromance.runs.folder import Subject
from jromance.runs.imported import Imported, load_team
from jromance.runs.opponents import Finder
from jromance.runs.own import OwnPolicy
from jromance.runs.saved import Saved
from jromance.settings.presets import Values
from jromance.settings.schema import AttackedSettings, Kind
from jromance_envs import Env

LIMITS: dict[Kind, str] = {"actions": "budget", "observations": "radius"}


@dataclass(frozen=True)
class Contestant:
    source: Saved | Imported | OwnPolicy
    given: Values
    env: Env
    env_values: Values
    team: AnyTeam
    params: Any
    """A row per seed."""

    @classmethod
    def load(cls, team: Any, given: Values) -> "Contestant":
        is_path = isinstance(team, os.PathLike) or (
            isinstance(team, str) and not is_import_name(team)
        )
        source = load_team(team) if is_path else OwnPolicy(team)
        env, env_values = source.make_env(given)
        return cls(source, given, env, env_values, *source.team(env))

    @property
    def env_name(self) -> str:
        return self.env_values["env"]

    @property
    def implied_env(self) -> str | None:
        return None if "env" in self.given else self.env_name

    @property
    def seeds(self) -> list[int]:
        return self.source.seeds

    @property
    def digest(self) -> str:
        source = self.source
        return (
            fingerprint(self.env, self.team)
            if isinstance(source, OwnPolicy)
            else source.team_digest
        )

    @property
    def subject(self) -> Subject:
        source = self.source
        if isinstance(source, Saved):
            return Subject(
                name=source.path.resolve().name, settings=source.values, steps=source.steps
            )
        if isinstance(source, OwnPolicy):
            return Subject(name=str(source.path))
        # A checkpoint's own folder is often just a number.
        *_, parent, name = "", *source.path.resolve().parts
        return Subject(name=f"{parent}/{name}" if name.removeprefix("seed-").isdecimal() else name)

    @property
    def usual_limits(self) -> Limits:
        return self.source.limits(self.env_name)

    @property
    def kinds(self) -> list[Kind]:
        """The attacks that a user means: those whose limit was given, or else the team's own."""
        own: Kind = "observations" if self.source.on_observations else "actions"
        return [kind for kind, limit in LIMITS.items() if limit in self.given] or [own]

    @property
    def finder(self) -> Finder:
        return Finder(self.env, self.team, self.kinds, self.implied_env, self.source.id)

    def limits(self, settings: AttackedSettings, opponents: dict[str, Opponent]) -> Limits:
        chosen = settings.model_dump(include={"budget", "radius"}, exclude_none=True)
        used = {
            name
            for name in Limits._fields
            for one in opponents.values()
            if getattr(one.attack, f"uses_{name}")
        }
        if chosen and used and used.isdisjoint(chosen):
            raise InputError(
                f"{min(chosen)} has no effect on these attacks; did you mean {min(used)}?"
            )
        return self.usual_limits._replace(**chosen)

    def output_folder(self, name: str, out: Any) -> Path:
        """`out`, or else `name` inside the team's folder."""
        if out is not None:
            return user_path(out)
        if isinstance(self.source, OwnPolicy):
            raise InputError(f"{self.source.path} has no folder; give --out")
        if isinstance(self.source, Saved) and not self.source.folder.is_finished:
            raise InputError(
                f"{self.source.path} is unfinished, so its team will change; give --out"
            )
        return self.source.path / name
