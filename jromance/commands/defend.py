"""Fitting a team's defense, saving it, and opening it again."""

import dataclasses
import functools
import time
from pathlib import Path

import jax
import numpy as np

from jromance.attacks.noise import MODES
from jromance.defense.module import Defense
from jromance.defense.trainer import Fitter, Fitting
from jromance.evaluation.recorder import game_facts
from jromance.loading.defense import (
    BEGUN,
    CHECKPOINTS,
    FOLDER,
    RECORD,
    WEIGHTS,
    Record,
    read_record,
)
from jromance.loading.environments import playing, require_games
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.settings.schema import DefendSettings
from jromance.settings.values import flatten, validate
from jromance.storage import checkpoints, migrations
from jromance.storage.folder import is_unused, locked
from jromance.training.launch import Options
from jromance.training.progress import Progress
from jromance.utils import arrays
from jromance.utils.devices import Spread
from jromance.utils.errors import DivergedError, InputError, Stopped
from jromance.utils.keys import seed_keys
from jromance.utils.paths import PathLike, write_whole
from jromance.utils.signals import deferred_signals
from jromance.utils.types import Row, Setting, TeamLike, Values
from jromance_envs import HostedEnv
from jromance_envs.contract import run_in

FOR_NETWORKS = {"hidden_size", "updates", "batch_size", "learning_rate"}


def defend(
    team: TeamLike,
    out: PathLike | None = None,
    *,
    checkpoint_seconds: float = 60,
    quiet: bool = False,
    **given: Setting,
) -> list[Row]:
    """Fit a defense for each seed of `team`, and save it in `out`, or else in the team's folder.

    Called again, it resumes. Returns the detector's precision and recall, with a row per test
    mode and seed.
    """
    options, values = Options((), checkpoint_seconds, None, quiet), named(flatten(given))
    if validate(DefendSettings, values).clip_only:
        for name in sorted(values.keys() & FOR_NETWORKS):
            raise InputError(f"{name} has no effect with clip_only, which has no networks")
    one = LoadedTeam.load(team, values)
    out = one.output_folder(FOLDER, out)
    found = next(
        (read_record(out / name) for name in (RECORD, BEGUN) if (out / name).exists()), None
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
                | game_facts(one.env)
                for column, mode in enumerate(MODES)
                for row, seed in enumerate(one.seeds)
            ]
            checkpoints.remove(out / WEIGHTS)  # A kill may have come before the record.
            checkpoints.save(out / WEIGHTS, arrays.to_arrays(state.trainee.params, FOLDER))
            write_whole(out / RECORD, record.model_dump_json(indent=2) + "\n")
            _clear(out)
    return record.detection


def _settings(one: LoadedTeam, given: Values, found: Record | None) -> DefendSettings:
    usual: Values = {"radius": one.usual_limits.radius}
    if isinstance(one.env, HostedEnv):
        usual["envs"] = max(one.env.capacity // len(one.seeds), 1)
    default, envs = DefendSettings(), validate(DefendSettings, usual | given).envs
    usual["updates"] = default.updates * envs / default.envs
    if found and not migrations.defense_updates_follow_games(found.format_version):
        usual["updates"] = default.updates
    return validate(DefendSettings, usual | given | one.made.values)


def _fit(one: LoadedTeam, settings: DefendSettings, folder: Path, options: Options) -> Fitting:
    defense = Defense(one.env.spec, settings.hidden_size, settings.clip_only)
    fitter = Fitter(one.env, one.team.policy, defense, settings)
    spread, latest = Spread.over_devices(len(one.seeds), one.env), checkpoints.latest(folder)
    inputs = spread.place((one.params, seed_keys(one.seeds, FOLDER)))
    start, done = spread.jit(fitter.start, (0, 0)), int(latest.name) if latest else 0
    shapes, pace = start.eval_shape(*inputs), fitter.turn_steps * spread.rows
    with Progress(options.quiet) as progress:
        progress.compiling(FOLDER, done * pace, fitter.turns * pace)
        program = spread.jit(fitter.turn, (0, 0, 0, None), donate_argnums=0)
        turn = program.compile(shapes, *inputs, np.int32(0))
        if latest:
            saved = arrays.state_from_arrays(checkpoints.load(latest), shapes, spread.rows)
        state = arrays.with_keys(spread.assemble(saved), shapes) if latest else start(*inputs)
        progress.running()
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
                progress.advance(count * pace, f"turn {count} of {fitter.turns}" * is_tenth)
                if signals or time.monotonic() - saved_at >= options.checkpoint_seconds:
                    blocks = spread.blocks(arrays.without_keys(state))
                    checkpoints.save(folder / str(count), arrays.state_to_arrays(blocks))
                    del blocks  # The next turn could not reuse memory that they still show.
                    checkpoints.prune(folder)
                    saved_at = time.monotonic()
                    if signals:
                        raise Stopped("stopped and saved; repeat the command to resume", signals[0])
    return spread.fetch(state._replace(replay=None, games=None))


def _clear(folder: Path) -> None:
    """Drop what only resuming needed."""
    checkpoints.prune(folder / CHECKPOINTS, keep_latest=False)
    (folder / BEGUN).unlink()


def _is_same(found: Record, wanted: Record, one: LoadedTeam) -> bool:
    is_alike = (found.own_settings, found.team_digest) == (wanted.own_settings, one.digest)
    return is_alike and not found.game(one.made.game).differences(one.made.game)


def _row(mode: str, radius: float, seed: int, right: int, flagged: int, perturbed: int) -> Row:
    precision, recall = (right / total if total else None for total in (flagged, perturbed))
    return {
        "attack": mode,
        "radius": radius,
        "seed": seed,
        "precision": precision,
        "recall": recall,
    }
