"""A finished team, ready to play: a run, another project's checkpoint or a user's policy."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jromance.evaluation.evaluator import Limits, Opponent
from jromance.learners.base import Learner, with_setup
from jromance.loading.attacks import AttackFinder, met_in_training
from jromance.loading.environments import MadeEnv
from jromance.loading.external import OwnPolicy
from jromance.loading.imported import Imported, load_team
from jromance.loading.saved import Saved, usual_limits
from jromance.networks.team import Team
from jromance.settings.kinds import Kind
from jromance.settings.schema import AttackedSettings, EnvSettings
from jromance.settings.values import replaced, validate
from jromance.storage.folder import Subject
from jromance.utils.code_digest import code_digest
from jromance.utils.errors import InputError
from jromance.utils.paths import is_import_name, output_path
from jromance.utils.types import Params, TeamLike, Values
from jromance_envs import Env

LIMITS: dict[Kind, tuple[str, ...]] = {
    "actions": ("budget",),
    "observations": ("radius", "norm", "victims"),
}
MANNERS = ("last_action", "temperature")
"""The settings of a trained team that a command may change."""


@dataclasses.dataclass(frozen=True)
class LoadedTeam:
    source: Saved | Imported | OwnPolicy
    given: Values
    made: MadeEnv
    team: Team
    params: Params
    """A row per seed."""
    peers: Sequence["LoadedTeam"] = ()
    """All the teams that one command tests in this game, which are to meet the same attacks."""

    @classmethod
    def load(cls, team: TeamLike, given: Values) -> "LoadedTeam":
        """Load a run, a foreign checkpoint or a policy, into its game or the one in `given`."""
        is_path = isinstance(team, os.PathLike) or (
            isinstance(team, str) and not is_import_name(team)
        )
        source = load_team(team) if is_path else OwnPolicy(team)
        if isinstance(source, OwnPolicy):
            source.require_policy()
        made = source.make_env(given)
        networks, params = source.team(made.env)
        if named := [name for name in MANNERS if given.get(name) is not None]:
            if not isinstance(networks, Learner):
                raise InputError(f"{named[0]} has no effect on a policy, which plays as it is")
            chosen = validate(EnvSettings, {name: given[name] for name in named})
            manner = {f"team.{name}": getattr(chosen, name) for name in named}
            networks = with_setup(networks, settings=replaced(networks.setup.settings, manner))
        return cls(source, given, made, networks, params)

    @property
    def env(self) -> Env:
        """The game that it plays in."""
        return self.made.env

    @property
    def env_name(self) -> str:
        """That game's name."""
        return self.made.values["env"]

    @property
    def seeds(self) -> list[int]:
        """The numbers of its seeds."""
        return self.source.seeds

    @functools.cached_property
    def digest(self) -> str:
        """Of what plays. The same weights make another team if they are fed or read otherwise."""
        if isinstance(self.source, OwnPolicy):
            return code_digest(self.team.policy)
        weights = self.source.team_digest
        manner = "".join([*map(str, self._changes.values()), self._configured])
        return hashlib.sha256(f"{weights}{manner}".encode()).hexdigest() if manner else weights

    @property
    def subject(self) -> Subject:
        """How results describe it."""
        subject = self.source.subject
        for name, value in self._changes.items():
            if isinstance(self.source, Saved):
                subject.settings = subject.settings | {f"team.{name}": value}
            else:
                subject.name += f" ({name.replace('_', ' ')} {value})"
        if isinstance(self.source, Imported):
            subject.facts = {"last action": self._changes.get("last_action", "executed")}
        return subject

    @functools.cached_property
    def usual_limits(self) -> Limits:
        """Those of its run, or else of the game. The game's also count where its peers differ."""
        game = self.made.game.name
        each = zip(*(one.source.limits(game) for one in self.peers or [self]), strict=True)
        pairs = zip(each, usual_limits(game), strict=True)
        return Limits._make(own[0] if len(set(own)) == 1 else usual for own, usual in pairs)

    @property
    def kinds(self) -> list[Kind]:
        """The attacks that a user means: those whose limit was given, or else the teams' own."""
        trained = {kind for one in self.peers or [self] for kind in one.source.trained_kinds}
        own = [kind for kind in LIMITS if kind in trained]
        return [kind for kind, limits in LIMITS.items() if self.given.keys() & limits] or own

    @functools.cached_property
    def finder(self) -> AttackFinder:
        """What finds attacks for this team."""
        familiar = met_in_training(self.subject.settings)
        return AttackFinder(self.made, self.team, self.kinds, self.digest, familiar)

    def own_attackers(self, kinds: Sequence[Kind]) -> dict[str, Opponent]:
        """Those of these `kinds` that were saved with the team."""
        if not isinstance(source := self.source, Saved):
            return {}
        saved = [kind for kind in source.kinds if kind in kinds]
        return {"own": source.opponent(self.env, source.team_digest, saved[0])} if saved else {}

    def limits(self, settings: AttackedSettings, opponents: dict[str, Opponent]) -> Limits:
        """The usual limits under the user's. Limits that no opponent heeds are refused."""
        chosen = settings.model_dump(include=set(Limits._fields), exclude_none=True)
        used = [
            name
            for names in LIMITS.values()
            for name in names
            if any(getattr(one.attack, f"uses_{names[0]}") for one in opponents.values())
        ]
        if chosen and used and chosen.keys().isdisjoint(used):
            raise InputError(
                f"{min(chosen)} has no effect on these attacks; did you mean {used[0]}?"
            )
        return self.usual_limits._replace(**chosen)

    def output_folder(self, name: str, out: Any) -> Path:
        """`out`, or else `name` inside the team's folder."""
        if out is not None:
            return output_path(out)
        if isinstance(self.source, OwnPolicy):
            raise InputError(f"{self.source.path} has no folder; give --out")
        if isinstance(self.source, Saved) and not self.source.folder.is_finished:
            raise InputError(
                f"{self.source.path} is unfinished, so its team will change; give --out"
            )
        return output_path(self.source.home / name)

    @property
    def _configured(self) -> str:
        """What a checkpoint's files of weights do not say of how it plays."""
        if not (isinstance(self.source, Imported) and isinstance(self.team, Learner)):
            return ""
        settings = self.team.setup.settings
        return f"{settings.team.temperature or ''}{settings.network_options or ''}"

    @functools.cached_property
    def _changes(self) -> Values:
        """Those of `MANNERS` in which it departs from what is usual for such a team."""
        if isinstance(self.source, OwnPolicy) or not isinstance(self.team, Learner):
            return {}
        usual = {"team.temperature": 0} | self.source.values_in(self.env)
        usual |= {} if isinstance(self.source, Saved) else {"team.last_action": "executed"}
        own = self.team.setup.settings.team.model_dump(include=set(MANNERS))
        return {name: value for name, value in own.items() if value != usual[f"team.{name}"]}
