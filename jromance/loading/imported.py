"""Other projects' teams and attackers, standing where saved ones do."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jax
import numpy as np

from jromance.evaluation.evaluator import Opponent
from jromance.learners.base import Learner
from jromance.loading.environments import MadeEnv
from jromance.loading.external import ExternalTeam
from jromance.loading.fitting import fit
from jromance.loading.saved import Saved
from jromance.methods.base import AttackerSet
from jromance.storage.folder import MANIFEST, RESULT, Subject
from jromance.storage.foreign.checkpoint import Checkpoint
from jromance.storage.foreign.config import NOT_THE_GAME, Config
from jromance.storage.foreign.finding import USUAL_NAMES, agent_files, read_checkpoint
from jromance.storage.foreign.pymarl import read_attackers
from jromance.utils.arrays import digest, tree_digest
from jromance.utils.errors import InputError, notify
from jromance.utils.paths import PathLike, as_text, is_import_name, user_path
from jromance.utils.types import Params, Values
from jromance_envs import Env


@dataclass(frozen=True)
class Imported(ExternalTeam):
    checkpoint: Checkpoint
    what: ClassVar[str] = "another project's checkpoint"

    @classmethod
    def load(cls, path: Path) -> "Imported":
        """Read the checkpoint at a file or a folder."""
        return cls(read_checkpoint(path))

    @property
    def path(self) -> Path:
        """Its folder, or its file if other teams may lie beside that."""
        file = self.checkpoint.file
        return file.parent if file.name in USUAL_NAMES else file

    @property
    def home(self) -> Path:
        return self.path if self.path.is_dir() else self.path.with_name(f"{self.path.name}.d")

    @property
    def subject(self) -> Subject:
        """How results describe it."""
        *_, parent, name = "", *map(as_text, self.path.resolve().parts)
        # A checkpoint's own folder often has a name that says nothing.
        is_plain = name.removeprefix("seed-").isdecimal() or name in ("models", "files")
        return Subject(name=f"{parent}/{name}" if is_plain else name)

    def make_env(self, given: Values) -> MadeEnv:
        """The game that is named, or else its own. Its config must agree with either."""
        config, usual_env = self.checkpoint.config, self.checkpoint.usual_env
        implied = {"env": usual_env} if usual_env else {}
        version = config and config.env_args.get("game_version")
        if version and str(given.get("env")).lower().startswith("smac/"):
            implied["env_options.game_version"] = str(version)
        made = super().make_env(implied | given)._replace(is_named="env" in given)
        if config:
            self._require_as_trained(config, made)
        if config and version and made.game.name.startswith("smac-sim/"):
            notify(f"{config.path} has game_version {version}, but this is the simulator")
        return made

    def _require_as_trained(self, config: Config, made: MadeEnv) -> None:
        family, _, played = made.game.name.partition("/")
        is_its_own, map_name = (
            family.removesuffix("-sim") == config.family,
            config.env_args.get("map_name"),
        )
        departures = list(config.departures(None if is_its_own else made.game.options))
        if is_its_own and map_name and played.lower() not in ("custom", str(map_name).lower()):
            departures.append(f"env_args.map_name is {map_name!r}")
        if departures:
            raise InputError(
                f"{made.values['env']} cannot play {self.path} as it was trained: "
                f"{' and '.join(departures)} in {config.path}. "
                "To play it anyway, copy its weights elsewhere"
            )
        unknown = config.env_args.keys() - made.game.options.keys() - NOT_THE_GAME
        if unknown and not is_its_own:
            notify(f"{config.path} has env_args that this game lacks: {', '.join(sorted(unknown))}")

    @property
    def team_digest(self) -> str:
        """A digest of its weights."""
        return digest(self.checkpoint.tensors)

    def values_in(self, env: Env) -> Values:
        """The settings that its files give away. They name a learner only if it has a mixer."""
        return fit(self.checkpoint, env.spec).values

    def team(self, env: Env) -> tuple[Learner, Params]:
        """The team, ready to play in `env`, and its params as one seed's."""
        _, team, params, notes = fit(self.checkpoint, env.spec)
        for note in notes:
            notify(note)
        return team, jax.tree.map(lambda leaf: leaf[None], params)


def is_foreign(path: Path) -> bool:
    """Whether it is a file, or a folder of PyMARL's. Sacred also has a file called run.json."""
    is_run = (path / MANIFEST).exists() and (path / RESULT).exists()
    return path.is_file() or (any(path.glob("*.th")) and not is_run)


def load_team(typed: PathLike) -> Saved | Imported:
    """The run, or the checkpoint of another project, at a path."""
    if isinstance(typed, str) and is_import_name(typed):
        raise InputError(
            f"{typed} names a policy, which can be attacked but not trained; "
            "start from a run or a checkpoint"
        )
    path = user_path(typed)
    if is_foreign(path) or (not (path / MANIFEST).exists() and agent_files(path)):
        return Imported.load(path)
    return Saved.load(path)


def imported_opponent(path: Path, env: Env) -> Opponent:
    """The ROMANCE authors' attackers at a path, for all seeds."""
    attack, params = read_attackers(path, env.spec)
    present = np.ones(len(jax.tree.leaves(params)[0]), bool)
    attacker_set = jax.tree.map(lambda leaf: leaf[None], AttackerSet(params, present))
    return Opponent(attack, attacker_set, tree_digest(attacker_set))
