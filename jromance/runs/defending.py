"""Fitting a team's defense, saving it, and opening it again."""

import dataclasses
import functools
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from pydantic import BaseModel, ValidationError

from jromance.attacks.noise import MODES
from jromance.defense.fitting import Fitter, Fitting
from jromance.defense.module import Defended, Defense
from jromance.devices import Spread
from jromance.errors import DivergedError, InputError, Stopped, notify
from jromance.keys import seed_keys
from jromance.paths import PathLike, read_json, user_path, write_whole
from jromance.runs import arrays, checkpoints, migrations
from jromance.runs.contestant import Contestant
from jromance.runs.environments import playing, require_games
from jromance.runs.folder import FORMAT_VERSION, MANIFEST, Subject, is_unused, locked
from jromance.runs.identity import GameId
from jromance.runs.launching import Options
from jromance.runs.metrics import Row
from jromance.runs.monitor import Monitor
from jromance.runs.own import named
from jromance.runs.signals import deferred_signals
from jromance.settings.presets import Values
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import DefendSettings, EnvSettings
from jromance_envs import HostedEnv
from jromance_envs.contract import run_in

FOLDER, RECORD, WEIGHTS = "defense", "defense.json", "weights"
BEGUN, CHECKPOINTS = "unfinished.json", "checkpoints"


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    team_digest: str
    settings: DefendSettings
    env_spec: dict[str, Any] = {}
    hosts: dict[str, str] = {}
    detection: list[Row]

    @property
    def own_settings(self) -> Values:
        return self.settings.model_dump(exclude=set(EnvSettings.model_fields))

    def game(self, played: GameId) -> GameId:
        """Formats 1 and 2 kept no spec, so that of the game being `played` stands in."""
        settings = migrations.upgraded_settings(
            flatten(self.settings.model_dump()), self.format_version
        )
        return GameId.of(settings, self.env_spec or played.spec, self.hosts)


class Shield(NamedTuple):
    """A team behind its defense."""

    policy: Defended
    params: Any
    digest: str
    subject: Subject


def defend(
    team: Any,
    out: PathLike | None = None,
    *,
    checkpoint_seconds: float = 60,
    quiet: bool = False,
    **given: Any,
) -> list[Row]:
    """Fit a defense for each seed of `team`, and save it in `out`, or else in the team's folder.

    Called again, it resumes. Returns the detector's precision and recall, with a row per test
    mode and seed.
    """
    options, values = Options((), checkpoint_seconds, None, quiet), named(flatten(given))
    validate(DefendSettings, values)
    one = Contestant.load(team, values)
    out = one.output_folder(FOLDER, out)
    found = next(
        (_read_record(out / name) for name in (RECORD, BEGUN) if (out / name).exists()), None
    )
    settings = _settings(one, values, found)
    require_games(one.env, len(one.seeds), "envs", settings.envs)
    with playing(one.env):
        game = {"env_spec": dataclasses.asdict(one.env.spec), "hosts": dict(one.made.game.hosts)}
        record = Record(team_digest=one.digest, settings=settings, detection=[], **game)
        if not (_is_same(found, record, one) if found else is_unused(out)):
            raise InputError(
                f"{out} holds another defense, or something else; choose another --out"
            )
        if found and found.detection:
            return found.detection
        with locked(out):
            write_whole(out / BEGUN, record.model_dump_json(indent=2) + "\n")
            state = _fit(one, settings, out / CHECKPOINTS, options)
            record.detection = [
                _row(mode, settings.radius, seed, *state.counts[row, column].tolist())
                for column, mode in enumerate(MODES)
                for row, seed in enumerate(one.seeds)
            ]
            checkpoints.remove(out / WEIGHTS)  # A kill may have come before the record.
            checkpoints.save(out / WEIGHTS, arrays.to_arrays(state.trainee.params, FOLDER))
            write_whole(out / RECORD, record.model_dump_json(indent=2) + "\n")
            _clear(out)
    return record.detection


def load_defense(one: Contestant, where: PathLike | bool) -> Shield:
    """The team behind the defense in the folder `where`; True means its own."""
    folder = one.source.path / FOLDER if isinstance(where, bool) else user_path(where)
    if not (folder / RECORD).is_file():
        is_begun = (folder / BEGUN).exists()
        what = "is unfinished; repeat" if is_begun else "holds no defense; fit one with"
        raise InputError(f"{folder} {what} the command `defend`")
    record = _read_record(folder / RECORD)
    if not _is_for(record, one, folder):
        raise InputError(f"the defense in {folder} was fitted for another team")
    defense, saved = (
        Defense(one.env.spec, record.settings.hidden_size),
        checkpoints.load(folder / WEIGHTS),
    )
    arrays.require_finite(saved, folder / WEIGHTS)
    shapes = jax.eval_shape(jax.vmap(defense.init_params), seed_keys(one.seeds, FOLDER))
    try:
        weights = arrays.from_arrays(saved, FOLDER, shapes)
    except InputError as error:
        raise InputError(f"the defense in {folder} does not fit: {error}") from None
    one.made.require_made_for(f"the defense in {folder} was", record.game(one.made.game))
    subject = one.subject
    subject.facts = subject.facts | flatten(record.own_settings, "defense.")
    policy = Defended(one.team.policy, defense)
    return Shield(policy, (one.params, weights), arrays.tree_digest(weights), subject)


def _settings(one: Contestant, given: Values, found: Record | None) -> DefendSettings:
    usual: Values = {"radius": one.usual_limits.radius}
    if isinstance(one.env, HostedEnv):
        usual["envs"] = max(one.env.capacity // len(one.seeds), 1)
    default, envs = DefendSettings(), validate(DefendSettings, usual | given).envs
    usual["updates"] = default.updates * envs / default.envs
    if found and found.format_version <= 2:  # Updates did not yet follow the games.
        usual["updates"] = default.updates
    return validate(DefendSettings, usual | given | one.made.values)


def _fit(one: Contestant, settings: DefendSettings, folder: Path, options: Options) -> Fitting:
    fitter = Fitter(one.env, one.team.policy, Defense(one.env.spec, settings.hidden_size), settings)
    spread, latest = Spread.over_devices(len(one.seeds), one.env), checkpoints.latest(folder)
    inputs = spread.place((one.params, seed_keys(one.seeds, FOLDER)))
    start, done = spread.jit(fitter.start, (0, 0)), int(latest.name) if latest else 0
    shapes, pace = start.eval_shape(*inputs), fitter.turn_steps * spread.rows
    with Monitor(options.quiet) as monitor:
        monitor.compiling(FOLDER, done * pace, fitter.turns * pace)
        turn = spread.jit(fitter.turn, (0, 0, 0, None), donate_argnums=0)
        turn = turn.lower(shapes, *inputs, np.int32(0)).compile()
        if latest:
            saved = arrays.state_from_arrays(checkpoints.load(latest), shapes, spread.rows)
        state = arrays.with_keys(spread.place(saved), shapes) if latest else start(*inputs)
        monitor.running()
        saved_at = time.monotonic()
        with deferred_signals() as signals:
            for count in range(done + 1, fitter.turns + 1):
                state = run_in(
                    one.env, functools.partial(turn, state, *inputs, np.int32(count - 1))
                )
                weights = jax.tree.leaves(spread.fetch(state.trainee.params))
                if not all(np.isfinite(leaf).all() for leaf in weights):
                    _clear(folder.parent)  # Other settings are to be tried in its place.
                    raise DivergedError(
                        "the defense gave a NaN or an infinity; lower its learning_rate"
                    )
                is_tenth = count * 10 % fitter.turns < 10
                monitor.advance(count * pace, f"turn {count} of {fitter.turns}" * is_tenth)
                if signals or time.monotonic() - saved_at >= options.checkpoint_seconds:
                    whole = spread.fetch(arrays.without_keys(state))
                    checkpoints.save(folder / str(count), arrays.to_arrays(whole, "state"))
                    checkpoints.prune(folder)
                    saved_at = time.monotonic()
                    if signals:
                        raise Stopped("stopped and saved; repeat the command to resume", signals[0])
    return spread.fetch(state._replace(replay=None, games=None))


def _clear(folder: Path) -> None:
    """Drop what only resuming needed."""
    checkpoints.prune(folder / CHECKPOINTS, keep_latest=False)
    (folder / BEGUN).unlink()


def _is_same(found: Record, wanted: Record, one: Contestant) -> bool:
    is_alike = (found.own_settings, found.team_digest) == (wanted.own_settings, one.digest)
    return is_alike and not found.game(one.made.game).differences(one.made.game)


def _is_for(record: Record, one: Contestant, folder: Path) -> bool:
    is_a_runs = (folder.resolve().parent / MANIFEST).exists()
    if migrations.knew_code_by_trace(record.format_version, one.digest) and not is_a_runs:
        notify(f"{folder} is from an earlier release, and cannot say which policy it was made for")
        return True
    return record.team_digest == one.digest


def _read_record(file: Path) -> Record:
    try:
        record = Record.model_validate(read_json(file))
    except ValidationError:
        raise InputError(f"{file} is damaged, or from a newer release") from None
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{file.parent} is from a newer release; upgrade jromance to open it")
    return record


def _row(mode: str, radius: float, seed: int, right: int, flagged: int, perturbed: int) -> Row:
    precision, recall = (right / total if total else None for total in (flagged, perturbed))
    return {
        "attack": mode,
        "radius": radius,
        "seed": seed,
        "precision": precision,
        "recall": recall,
    }
