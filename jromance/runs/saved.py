"""Teams and attackers, as a run folder keeps them."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.hybrid import HybridAttack
from jromance.attacks.learned import LearnedAttack, feature_size
from jromance.errors import InputError
from jromance.learners.team import Team
from jromance.methods.base import Roster
from jromance.paths import PathLike, user_path
from jromance.referee import Limits, Opponent
from jromance.runs import checkpoints
from jromance.runs.checkpoints import Arrays
from jromance.runs.environments import MadeEnv, make_env, refuse_code_in
from jromance.runs.folder import RunFolder, open_folder
from jromance.settings.presets import Values
from jromance.settings.reading import validate
from jromance.settings.resolving import resolve
from jromance.settings.schema import AuditSettings, Kind, RunSettings, TrainSettings
from jromance_envs import Env

SIZES = ("num_agents", "num_actions", "observation_size", "state_size")


ATTACKERS: dict[Kind, str] = {"actions": "attackers", "observations": "obs_attackers"}


def pack(team: Any, rosters: Mapping[Any, Roster | None], steps: int) -> Arrays:
    """What a run leaves for evaluation and further training. Rows are seeds."""
    arrays = checkpoints.to_arrays(team, "team") | {"steps": np.array([steps], np.int64)}
    for kind, roster in rosters.items():
        arrays |= checkpoints.to_arrays(roster, ATTACKERS[kind])
    return arrays


def restore_roster(arrays: Arrays, prefix: str, attack: Any, env: Env) -> Roster:
    size, present = feature_size(env), arrays[f"{prefix}.present"]
    shapes = jax.eval_shape(lambda: attack.init_params(jax.random.key(0), size))
    return Roster(
        checkpoints.from_arrays(arrays, f"{prefix}.params", shapes, present.shape), present
    )


def usual_limits(env_name: str) -> Limits:
    settings = resolve(TrainSettings, {"env": env_name}, {})
    return Limits(settings.budget, settings.radius)


@dataclass(frozen=True)
class Saved:
    """The contents of a finished run, or of one checkpoint of an unfinished one."""

    folder: RunFolder
    arrays: Arrays

    @classmethod
    def load(cls, path: PathLike) -> "Saved":
        path = user_path(path)
        if path.parent.name == "checkpoints" and path.name.isdecimal() and path.is_dir():
            return cls(open_folder(path.parent.parent), checkpoints.load(path))._upgraded()
        folder = open_folder(path)
        if folder.manifest.kind == "evaluation":
            raise InputError(f"{path} is an evaluation: it holds neither a team nor attackers")
        if not folder.is_finished:
            latest = checkpoints.latest(folder.checkpoints)
            hint = f", or name its last checkpoint, {latest}" if latest else ""
            raise InputError(f"{path} is unfinished: repeat its command to resume it{hint}")
        return cls(folder, checkpoints.load(folder.result))._upgraded()

    def _upgraded(self) -> "Saved":
        """Format 1 kept attackers of either kind under one name."""
        if self.folder.manifest.format_version > 1 or not self.on_observations:
            return self
        return Saved(
            self.folder,
            {
                re.sub(r"^attackers", "obs_attackers", name): one
                for name, one in self.arrays.items()
            },
        )

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def values(self) -> Values:
        return self.folder.manifest.settings

    @property
    def settings(self) -> RunSettings:
        manifest = self.folder.manifest
        return validate(
            TrainSettings if manifest.kind == "train" else AuditSettings, manifest.settings
        )

    @property
    def id(self) -> str:
        return self.folder.manifest.id

    @property
    def on_observations(self) -> bool:
        return list(self.settings.methods) == ["observations"]

    def limits(self, env_name: str) -> Limits:
        """The run's, and the environment's usual one where the run had none."""
        own = {name: self.values[name] for name in Limits._fields if name in self.values}
        return usual_limits(env_name)._replace(**own)

    @property
    def seeds(self) -> list[int]:
        return self.folder.manifest.seeds

    @property
    def steps(self) -> int:
        """All that the team was trained for, in earlier runs too."""
        return int(self.arrays["steps"][0])

    @property
    def team_digest(self) -> str:
        return checkpoints.team_digest(self.arrays)

    def make_env(self, given: Values) -> MadeEnv:
        """The run's environment, unless `given` names another."""
        if "env" not in given:
            refuse_code_in(self.path, self.settings.env)
        return make_env(given, self.values)

    def team(self, env: Env) -> tuple[Team, Any]:
        """The team, ready to play in `env`, and its params."""
        settings = self.settings
        if not isinstance(settings, TrainSettings):
            raise InputError(f"{self.path} is an audit: it holds attackers, not a team")
        self._require_sizes(env, "team")
        team = Team(env.spec, settings.learner, settings.team)
        shapes = jax.eval_shape(team.init_params, jax.random.key(0))
        with self._fitting():
            return team, checkpoints.from_arrays(self.arrays, "team", shapes, (len(self.seeds),))

    @property
    def kinds(self) -> list[Kind]:
        """Of the attackers that it offers. WALL's predictor suits its own team alone."""
        kinds = [
            kind
            for kind, method in self.settings.methods.items()
            if (f"{ATTACKERS[kind]}.present" in self.arrays and method != "wall")
            or (kind == "actions" and self.values.get("generator") == "random")
        ]
        if not kinds:
            raise InputError(
                f"{self.path} has no learned attackers; name an audit, or a run that met some"
            )
        return kinds

    def opponent(self, env: Env, pooled: bool, kind: Kind = "actions") -> Opponent:
        """The attackers: each seed's own, or all seeds' for everyone."""
        settings = self.settings
        if settings.methods[kind] == "random":
            return Opponent(FIXED_ATTACKS["random"])
        self._require_sizes(env, "attackers")
        attack = (
            LearnedAttack.for_testing(
                env.spec.num_agents, settings.attacker_for(env.spec.num_agents)
            )
            if kind == "actions"
            else HybridAttack.from_settings(env.spec, settings)
        )
        with self._fitting():
            roster = restore_roster(self.arrays, ATTACKERS[kind], attack, env)
        if pooled:  # Each seed's strongest come first, in case episodes are few.
            roster = jax.tree.map(lambda leaf: np.concatenate(leaf.swapaxes(0, 1))[None], roster)
        return Opponent(attack, roster)

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path} does not fit: {error}") from None

    def _require_sizes(self, env: Env, what: str) -> None:
        saved = self.folder.manifest.env_spec
        differences = [
            f"{name} is {saved[name]} there and {getattr(env.spec, name)} here"
            for name in SIZES
            if saved[name] != getattr(env.spec, name)
        ]
        if differences:
            raise InputError(
                f"the {what} in {self.path}, made for {self.settings.env}, cannot play in "
                f"this environment: {', '.join(differences)}"
            )
