"""Teams and attackers from PyMARL, standing where saved ones do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from jromance.errors import InputError
from jromance.learners.team import Team
from jromance.methods.base import Roster
from jromance.paths import PathLike, user_path
from jromance.pymarl import checkpoints as pymarl
from jromance.pymarl.reading import Tensors, read_tensors
from jromance.referee import Limits, Opponent
from jromance.runs.environments import MadeEnv, make_env
from jromance.runs.folder import MANIFEST
from jromance.runs.saved import Saved, digest, usual_limits
from jromance.settings.presets import Values
from jromance.settings.reading import validate
from jromance.settings.schema import TrainSettings
from jromance_envs import Env


@dataclass(frozen=True)
class Imported:
    """One team, which counts as seed 0. Its files say neither its map nor its steps."""

    path: Path
    agent: Tensors
    mixer: Tensors | None

    id: ClassVar[None] = None
    seeds: ClassVar[list[int]] = [0]
    steps: ClassVar[int] = 0
    on_observations: ClassVar[bool] = False

    @classmethod
    def load(cls, path: Path) -> "Imported":
        folder = path.parent if path.name == pymarl.AGENT_FILE else path
        agent, mixer = folder / pymarl.AGENT_FILE, folder / pymarl.MIXER_FILE
        if not agent.is_file():
            raise InputError(f"{path} is not a team: name a run, or a folder with {agent.name}")
        return cls(folder, read_tensors(agent), read_tensors(mixer) if mixer.exists() else None)

    @property
    def values(self) -> Values:
        return pymarl.network_settings(self.agent, self.mixer)

    @property
    def team_digest(self) -> str:
        return digest(self.agent | (self.mixer or {}))

    def limits(self, env_name: str) -> Limits:
        return usual_limits(env_name)

    def make_env(self, given: Values) -> MadeEnv:
        if "env" not in given:
            raise InputError(
                f"{self.path} is a PyMARL checkpoint, which does not record its map; "
                "name it with --env, such as smac-sim/2s3z"
            )
        return make_env(given, {"env": None})

    def team(self, env: Env) -> tuple[Team, Any]:
        settings = validate(TrainSettings, {"learner": "vdn"} | self.values)
        team = Team(env.spec, settings.learner, settings.team)
        params = pymarl.team_params(team, self.agent, self.mixer, self.path)
        return team, jax.tree.map(lambda leaf: leaf[None], params)


def is_pymarl(path: Path) -> bool:
    return path.is_file() or (any(path.glob("*.th")) and not (path / MANIFEST).exists())


def load_team(typed: PathLike) -> Saved | Imported:
    path = user_path(typed)
    if is_pymarl(path):
        return Imported.load(path)
    if not (path / MANIFEST).exists() and (below := sorted(path.glob(f"*/{pymarl.AGENT_FILE}"))):
        raise InputError(f"{path} holds PyMARL checkpoints; name one, such as {below[0].parent}")
    return Saved.load(path)


def implies_observations(team: Saved | Imported, given: Values) -> bool:
    """Whether a user who names no attack means those on observations."""
    return "radius" in given or (team.on_observations and "budget" not in given)


def output_folder(team: Saved | Imported, name: str, out: PathLike | None) -> Path:
    """`out`, or else `name` inside the team's folder."""
    if out is not None:
        return user_path(out)
    if isinstance(team, Saved) and not team.folder.is_finished:
        raise InputError(f"{team.path} is unfinished, so its team will change; give --out")
    return team.path / name


def imported_opponent(path: Path, env: Env) -> Opponent:
    attack, params = pymarl.read_attackers(path, env.spec)
    present = np.ones(len(jax.tree.leaves(params)[0]), bool)
    return Opponent(attack, jax.tree.map(lambda leaf: leaf[None], Roster(params, present)))
