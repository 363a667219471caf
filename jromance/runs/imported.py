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
from jromance.referee import Opponent
from jromance.runs.checkpoints import digest
from jromance.runs.folder import MANIFEST
from jromance.runs.outsider import Outsider
from jromance.runs.saved import Saved
from jromance.settings.presets import Values
from jromance.settings.reading import validate
from jromance.settings.schema import TrainSettings
from jromance_envs import Env


@dataclass(frozen=True)
class Imported(Outsider):
    folder: Path
    agent: Tensors
    mixer: Tensors | None
    what: ClassVar[str] = "a PyMARL checkpoint"

    @classmethod
    def load(cls, path: Path) -> "Imported":
        folder = path.parent if path.name == pymarl.AGENT_FILE else path
        agent, mixer = folder / pymarl.AGENT_FILE, folder / pymarl.MIXER_FILE
        if not agent.is_file():
            raise InputError(f"{path} is not a team: name a run, or a folder with {agent.name}")
        return cls(folder, read_tensors(agent), read_tensors(mixer) if mixer.exists() else None)

    @property
    def path(self) -> Path:
        return self.folder

    @property
    def values(self) -> Values:
        return pymarl.network_settings(self.agent, self.mixer)

    @property
    def team_digest(self) -> str:
        return digest(self.agent | (self.mixer or {}))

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


def imported_opponent(path: Path, env: Env) -> Opponent:
    attack, params = pymarl.read_attackers(path, env.spec)
    present = np.ones(len(jax.tree.leaves(params)[0]), bool)
    return Opponent(attack, jax.tree.map(lambda leaf: leaf[None], Roster(params, present)))
