"""Teams and attackers, as a run folder keeps them."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jromance.attacks.base import NO_ATTACK
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.learned import feature_size
from jromance.evaluation.evaluator import Limits, Opponent
from jromance.learners.base import Learner
from jromance.loading.environments import MadeEnv, make_env
from jromance.loading.parts import is_ours, load_part, make_learner, method_maker
from jromance.loading.user_code import load_attack
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.settings.kinds import Kind
from jromance.settings.parts import method_spec
from jromance.settings.resolution import resolve
from jromance.settings.schema import AuditSettings, RunSettings, TrainSettings
from jromance.settings.values import ENV_OPTIONS, validate
from jromance.storage import checkpoints, migrations
from jromance.storage.folder import MANIFEST, RunFolder, Subject, open_folder
from jromance.utils.arrays import (
    Arrays,
    digest,
    from_arrays,
    require_finite,
    to_arrays,
    tree_digest,
)
from jromance.utils.code_digest import code_digest
from jromance.utils.errors import InputError, notify
from jromance.utils.paths import PathLike, as_text, is_import_name, refuse_code_in, user_path
from jromance.utils.types import Params, Values
from jromance_envs import Env

SIZES = ("num_agents", "num_actions", "observation_size", "state_size")


ATTACKERS: dict[Kind, str] = {"actions": "attackers", "observations": "obs_attackers"}


EXTRA_STEPS = "steps.extra"


def pack(
    team: Any, attacker_sets: Mapping[Any, AttackerSet | None], steps: int, extra_steps: Any = None
) -> Arrays:
    """What a run leaves for evaluation and further training. Rows are seeds."""
    arrays = to_arrays(team, "team") | {"steps": np.array([steps], np.int64)}
    for kind, attacker_set in attacker_sets.items():
        arrays |= to_arrays(attacker_set, ATTACKERS[kind])
    return arrays | ({} if extra_steps is None else {EXTRA_STEPS: extra_steps})


def restore_attackers(arrays: Arrays, prefix: str, attack: Any, env: Env) -> AttackerSet:
    """The attackers of `attack` that are saved under `prefix`."""
    size, present = feature_size(env), arrays[f"{prefix}.present"]
    shapes = jax.eval_shape(lambda: attack.init_params(jax.random.key(0), size))
    return AttackerSet(from_arrays(arrays, f"{prefix}.params", shapes, present.shape), present)


def usual_limits(env_name: str) -> Limits:
    """The default budget and radius of a game."""
    settings = resolve(TrainSettings, {"env": env_name}, {})
    return Limits(settings.budget, settings.radius)


@dataclass(frozen=True)
class Saved:
    """The contents of a finished run, or of one checkpoint of an unfinished one."""

    folder: RunFolder
    arrays: Arrays

    @classmethod
    def load(cls, path: PathLike) -> "Saved":
        """Open a finished run, or one numbered checkpoint of any run."""
        path = user_path(path)
        is_numbered = path.parent.name == "checkpoints" and path.name.isdecimal()
        if is_numbered and path.is_dir() and not (path / MANIFEST).exists():
            return cls.of(open_folder(path.parent.parent), path)
        folder = open_folder(path)
        if folder.manifest.kind == "evaluation":
            raise InputError(f"{path} is an evaluation: it holds neither a team nor attackers")
        if not folder.is_finished:
            latest = checkpoints.latest(folder.checkpoints)
            hint = f", or name its last checkpoint, {latest}" if latest else ""
            raise InputError(f"{path} is unfinished: repeat its command to resume it{hint}")
        return cls.of(folder, folder.result)

    @classmethod
    def of(cls, folder: RunFolder, checkpoint: Path) -> "Saved":
        """Read and check one checkpoint of `folder`."""
        saved = cls(folder, checkpoints.load(checkpoint))
        if "steps" not in saved.arrays:
            raise InputError(f"the checkpoint {checkpoint} was not written by jromance")
        require_finite(saved._under("team", *ATTACKERS.values()), f"the checkpoint {checkpoint}")
        version = folder.manifest.format_version
        return cls(folder, migrations.upgraded_arrays(saved.arrays, version, saved.trained_kinds))

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self.folder.path

    home = path

    def values_in(self, env: Env) -> Values:
        """The run's settings, which depend on no game."""
        return self.values

    @property
    def values(self) -> Values:
        """The run's settings, by dotted name."""
        return self.folder.manifest.settings

    @property
    def settings(self) -> RunSettings:
        """The run's settings, validated."""
        manifest = self.folder.manifest
        with self._fitting():
            return validate(
                TrainSettings if manifest.kind == "train" else AuditSettings, self.values
            )

    @property
    def subject(self) -> Subject:
        """How results describe its team."""
        manifest = self.folder.manifest
        facts = {"trained on version": manifest.env_spec["version"]} | manifest.hosts
        facts |= manifest.attack_ids | manifest.lineage
        facts |= {f"{part} code": digest for part, digest in manifest.part_ids.items()}
        return Subject(
            name=as_text(self.path.resolve().name),
            label=manifest.label,
            settings=self.values,
            steps=self.steps,
            extra_steps=self.extra_steps,
            facts=facts,
        )

    @property
    def trained_kinds(self) -> list[Kind]:
        """What was attacked in this run."""
        return list(self.settings.methods)

    def limits(self, env_name: str) -> Limits:
        """The run's, and the environment's usual one where the run had none."""
        own = {name: self.values[name] for name in Limits._fields if name in self.values}
        return usual_limits(env_name)._replace(**own)

    @property
    def seeds(self) -> list[int]:
        """The numbers of its seeds, in the order of its rows."""
        return self.folder.manifest.seeds

    @property
    def steps(self) -> int:
        """All that the team was trained for, in earlier runs too."""
        return int(self.arrays["steps"][0])

    @property
    def extra_steps(self) -> dict[int, int]:
        """By seed, those that its methods played besides. Formats 1 and 2 did not count them."""
        plays_none = not method_spec(self.values.get("method", "")).plays_extra_steps
        counts = self.arrays.get(EXTRA_STEPS, [0] * len(self.seeds) * plays_none)
        return {seed: int(count) for seed, count in zip(self.seeds, counts, strict=False)}

    @property
    def team_digest(self) -> str:
        """A digest of its team's weights, and of its temperature if it draws its actions."""
        temperature = self.values.get("team.temperature")
        drawing = {"temperature": np.array(temperature, np.float32)} if temperature else {}
        return digest(self._under("team") | drawing)

    def make_env(self, given: Values) -> MadeEnv:
        """The run's environment, unless `given` names another."""
        if "env" in given:
            made = make_env(given, self.values)
            made.brought_up(f"{self.path} was", self.folder.manifest.game)
            return made
        refuse_code_in(self.path, "environment", self.settings.env)
        made, saved = make_env(given, self.values), self.folder.manifest.game
        spec = saved.spec
        # The options are the run's or the user's, so only the game's own code can have changed.
        if any(name.startswith(ENV_OPTIONS) for name in given):
            spec = made.game.spec | {"version": spec["version"]}
        made.require_made_for(
            f"{self.path} was", dataclasses.replace(made.game, spec=spec, hosts=saved.hosts)
        )
        return made

    def team(self, env: Env) -> tuple[Learner, Params]:
        """The team, ready to play in `env`, and its params."""
        settings = self.settings
        if not isinstance(settings, TrainSettings):
            raise InputError(f"{self.path} is an audit: it holds attackers, not a team")
        self._require_sizes(env, "team")
        for part in ("network", "learner"):
            self._vet(part, settings)
        team = make_learner(env.spec, settings)
        shapes = jax.eval_shape(team.init_params, jax.random.key(0))
        with self._fitting():
            return team, from_arrays(self.arrays, "team", shapes, (len(self.seeds),))

    @property
    def kinds(self) -> list[Kind]:
        """Of the attackers that it offers. WALL's predictor suits its own team alone."""
        return [
            kind
            for kind, method in self.settings.methods.items()
            if (
                f"{ATTACKERS[kind]}.present" in self.arrays and method_spec(method).offers_attackers
            )
            or (kind == "actions" and self.values.get("generator") == "random")
        ]

    def opponent(self, env: Env, team_digest: str | None, kind: Kind = "actions") -> Opponent:
        """Against the team that they were made for, each seed's own attackers; else all of them."""
        settings = self.settings
        if settings.methods[kind] == "random":
            return Opponent(FIXED_ATTACKS["random"])
        self._require_sizes(env, "attackers")
        attack = self._method(env, kind).test_attack
        with self._fitting():
            attacker_set = restore_attackers(self.arrays, ATTACKERS[kind], attack, env)
        # Each seed's strongest come first, in case episodes are few.
        pooled = jax.tree.map(lambda leaf: np.concatenate(leaf.swapaxes(0, 1))[None], attacker_set)
        is_audit = isinstance(settings, AuditSettings)
        manifest = self.folder.manifest
        target = manifest.team_digest if is_audit else self.team_digest
        made_for = f"{target}{manifest.defense}"
        opponent = Opponent(attack, pooled, tree_digest(pooled), made_for=made_for)
        if team_digest != target:
            return opponent
        return opponent._replace(
            attacker_set=attacker_set, is_ranked=is_audit, trained_against=not is_audit
        )

    def _method(self, env: Env, kind: Kind) -> Method:
        """The one that made its attackers of that kind."""
        settings, scale = self.settings, env.spec.return_scale
        if isinstance(settings, AuditSettings):
            anyone = make_learner(env.spec, TrainSettings())  # Their form depends on no team.
            setup = MethodSetup(env, anyone, settings, settings.search_for(kind), scale)
            return setup.build(settings.methods[kind])
        assert isinstance(settings, TrainSettings)
        self._vet("method", settings)
        for name in settings.attacks:
            refuse_code_in(self.path, "attack", name)
        # Only a user's attack that learns can have been saved, so the others are left blank.
        attacks = [
            (load_attack(name, env) if is_import_name(name) else NO_ATTACK, None)
            for name in settings.attacks
        ]
        setup = MethodSetup(env, self.team(env)[0], settings, settings.harden, scale, attacks)
        return method_maker(settings)(setup)

    def _vet(self, part: str, settings: TrainSettings) -> None:
        """Before a user's part is imported, see where it lies. Then say if its code has changed."""
        if not is_ours(part, settings):
            refuse_code_in(self.path, part, name := getattr(settings, part))
            digest = code_digest(load_part(part, settings).thing)
            if digest != self.folder.manifest.part_ids.get(part):
                notify(f"the code of {name} has changed since {self.path} was trained")

    def _under(self, *prefixes: str) -> Arrays:
        return {key: one for key, one in self.arrays.items() if key.partition(".")[0] in prefixes}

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
