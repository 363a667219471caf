"""Teams and attackers from PyMARL, standing where saved ones do."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jax
import numpy as np

from jromance.evaluation.evaluator import Opponent
from jromance.learners.base import Learner
from jromance.loading.environments import MadeEnv
from jromance.loading.external import ExternalTeam
from jromance.loading.parts import make_learner
from jromance.loading.saved import Saved
from jromance.methods.base import AttackerSet
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate
from jromance.storage.folder import MANIFEST, RESULT, Subject
from jromance.storage.pymarl import checkpoints as pymarl
from jromance.storage.pymarl.config import NOT_THE_GAME, Config, find_config
from jromance.storage.pymarl.reader import Tensors, read_tensors
from jromance.utils.arrays import digest, tree_digest
from jromance.utils.errors import InputError, notify
from jromance.utils.paths import PathLike, as_text, is_import_name, user_path
from jromance.utils.types import Params, Values
from jromance_envs import Env


@dataclass(frozen=True)
class Imported(ExternalTeam):
    folder: Path
    agent: Tensors
    mixer: Tensors | None
    config: Config | None
    what: ClassVar[str] = "a PyMARL checkpoint"

    @classmethod
    def load(cls, path: Path) -> "Imported":
        """Read the checkpoint in a folder, or beside its `agent.th`."""
        folder = path.parent if path.name == pymarl.AGENT_FILE else path
        agent, mixer = folder / pymarl.AGENT_FILE, folder / pymarl.MIXER_FILE
        if not agent.is_file():
            raise InputError(f"{path} is not a team: name a run, or a folder with {agent.name}")
        tensors = read_tensors(agent), read_tensors(mixer) if mixer.exists() else None
        return cls(folder, *tensors, find_config(folder))

    @property
    def path(self) -> Path:
        return self.folder

    @property
    def values(self) -> Values:
        """The settings that its tensors and its config give away."""
        last_action = self.config.last_action if self.config else "executed"
        return pymarl.network_settings(self.agent, self.mixer) | {"team.last_action": last_action}

    @property
    def subject(self) -> Subject:
        """How results describe it."""
        # A checkpoint's own folder is often just a number.
        *_, parent, name = "", *map(as_text, self.path.resolve().parts)
        return Subject(name=f"{parent}/{name}" if name.removeprefix("seed-").isdecimal() else name)

    def make_env(self, given: Values) -> MadeEnv:
        """The game that is named, or else its config's map. Its config must agree with either."""
        if not (config := self.config):
            return super().make_env(given)
        map_name, version = (config.env_args.get(name) for name in ("map_name", "game_version"))
        implied = {"env": f"smac-sim/{map_name}"} if map_name else {}
        if version and str(given.get("env")).lower().startswith("smac/"):
            implied["env_options.game_version"] = str(version)
        made = super().make_env(implied | given)._replace(is_named="env" in given)
        family, _, played = made.game.name.partition("/")
        is_smac = family in ("smac", "smac-sim")
        departures = list(
            config.departures(None if is_smac else made.game.options, bool(self.mixer))
        )
        if is_smac and map_name and played.lower() not in ("custom", str(map_name).lower()):
            departures.append(f"env_args.map_name is {map_name!r}")
        if departures:
            raise InputError(
                f"{made.values['env']} cannot play {self.path} as it was trained: "
                f"{' and '.join(departures)} in {config.path}. "
                "To play it anyway, copy its .th files elsewhere"
            )
        if not is_smac and (
            unknown := config.env_args.keys() - made.game.options.keys() - NOT_THE_GAME
        ):
            notify(f"{config.path} has env_args that this game lacks: {', '.join(sorted(unknown))}")
        if "last_action" not in {*config.values, *given} and config.last_action == "chosen":
            notify(
                f"{config.path} looks like WALL's, so agents are told the action that they chose"
            )
        if version and family == "smac-sim":
            notify(f"{config.path} has game_version {version}, but this is the simulator")
        return made

    @property
    def team_digest(self) -> str:
        """A digest of its weights."""
        return digest(self.agent | (self.mixer or {}))

    def team(self, env: Env) -> tuple[Learner, Params]:
        """The team, ready to play in `env`, and its params as one seed's."""
        settings = validate(TrainSettings, {"learner": "vdn"} | self.values)
        team = make_learner(env.spec, settings)
        params = pymarl.team_params(team, self.agent, self.mixer, self.path)
        return team, jax.tree.map(lambda leaf: leaf[None], params)


def is_pymarl(path: Path) -> bool:
    """Sacred, which PyMARL logs with, also has a file called run.json."""
    is_run = (path / MANIFEST).exists() and (path / RESULT).exists()
    return path.is_file() or (any(path.glob("*.th")) and not is_run)


def load_team(typed: PathLike) -> Saved | Imported:
    """The run or the PyMARL checkpoint at a path."""
    if isinstance(typed, str) and is_import_name(typed):
        raise InputError(
            f"{typed} names a policy, which can be attacked but not trained; "
            "start from a run or a PyMARL checkpoint"
        )
    path = user_path(typed)
    if is_pymarl(path):
        return Imported.load(path)
    if not (path / MANIFEST).exists() and (below := sorted(path.glob(f"*/{pymarl.AGENT_FILE}"))):
        raise InputError(f"{path} holds PyMARL checkpoints; name one, such as {below[0].parent}")
    return Saved.load(path)


def imported_opponent(path: Path, env: Env) -> Opponent:
    """The ROMANCE authors' attackers at a path, for all seeds."""
    attack, params = pymarl.read_attackers(path, env.spec)
    present = np.ones(len(jax.tree.leaves(params)[0]), bool)
    attacker_set = jax.tree.map(lambda leaf: leaf[None], AttackerSet(params, present))
    return Opponent(attack, attacker_set, tree_digest(attacker_set))
