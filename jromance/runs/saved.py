"""Teams and attackers, as a run folder keeps them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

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
from jromance.settings.schema import AuditSettings, RunSettings, TrainSettings
from jromance_envs import Env

SIZES = ("num_agents", "num_actions", "observation_size", "state_size")


def pack(team: Any, roster: Roster | None, steps: int) -> Arrays:
    """What a run leaves for evaluation and further training. Rows are seeds."""
    arrays = checkpoints.to_arrays(team, "team") | checkpoints.to_arrays(roster, "attackers")
    return arrays | {"steps": np.array([steps], np.int64)}


def usual_limits(env_name: str) -> Limits:
    settings = resolve(TrainSettings, {"env": env_name}, {})
    return Limits(settings.budget, settings.radius)


def digest(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


@dataclass(frozen=True)
class Saved:
    """The contents of a finished run, or of one checkpoint of an unfinished one."""

    folder: RunFolder
    arrays: Arrays

    @classmethod
    def load(cls, path: PathLike) -> "Saved":
        path = user_path(path)
        if path.parent.name == "checkpoints" and path.name.isdecimal() and path.is_dir():
            return cls(open_folder(path.parent.parent), checkpoints.load(path))
        folder = open_folder(path)
        if not folder.is_finished:
            latest = checkpoints.latest(folder.checkpoints)
            hint = f", or name its last checkpoint, {latest}" if latest else ""
            raise InputError(f"{path} is unfinished: repeat its command to resume it{hint}")
        return cls(folder, checkpoints.load(folder.result))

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
        return self.settings.on_observations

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
        return digest({name: self.arrays[name] for name in self.arrays if name.startswith("team.")})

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
        return team, self._restore("team", shapes, len(self.seeds))

    def opponent(self, env: Env, pooled: bool) -> Opponent:
        """The attackers: each seed's own, or all seeds' for everyone."""
        if "attackers.present" not in self.arrays:
            raise InputError(
                f"{self.path} has no learned attackers; name an audit, or a run that met some"
            )
        self._require_sizes(env, "attackers")
        attack = (
            HybridAttack.from_settings(env.spec, self.settings)
            if self.on_observations
            else LearnedAttack.for_testing(env.spec.num_agents, self.settings.attacker)
        )
        size, present = feature_size(env), self.arrays["attackers.present"]
        shapes = jax.eval_shape(lambda: attack.init_params(jax.random.key(0), size))
        roster = Roster(self._restore("attackers.params", shapes, *present.shape), present)
        if pooled:  # Each seed's strongest come first, in case episodes are few.
            roster = jax.tree.map(lambda leaf: np.concatenate(leaf.swapaxes(0, 1))[None], roster)
        return Opponent(attack, roster)

    def _restore(self, prefix: str, shapes: Any, *rows: int) -> Any:
        like = jax.tree.map(
            lambda one: jax.ShapeDtypeStruct((*rows, *one.shape), one.dtype), shapes
        )
        try:
            return checkpoints.from_arrays(self.arrays, prefix, like)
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
