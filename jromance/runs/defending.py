"""Fitting a team's defense, saving it, and opening it again."""

import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from pydantic import BaseModel, ValidationError

from jromance.attacks.noise import MODES
from jromance.compiling import jit
from jromance.defense.fitting import Fitter
from jromance.defense.module import Defended, Defense
from jromance.errors import DivergedError, InputError
from jromance.keys import seed_keys
from jromance.learners.policy import Policy
from jromance.paths import PathLike, user_path
from jromance.runs import checkpoints
from jromance.runs.contestant import Contestant
from jromance.runs.environments import playing, require_games, require_made_for
from jromance.runs.folder import FORMAT_VERSION
from jromance.runs.metrics import Row
from jromance.runs.own import named
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import DefendSettings
from jromance_envs import HostedEnv
from jromance_envs.contract import run_in

FOLDER, RECORD, WEIGHTS = "defense", "defense.json", "weights"


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    team_digest: str
    settings: DefendSettings
    detection: list[Row]


def defend(team: Any, out: PathLike | None = None, **given: Any) -> list[Row]:
    """Fit a defense for each seed of `team`, and save it in `out`, or else in the team's folder.

    Returns the detector's precision and recall, with a row per test mode and seed.
    """
    values = named(flatten(given))
    validate(DefendSettings, values)
    one = Contestant.load(team, values)
    env, env_values = one.env, one.env_values
    usual: dict[str, Any] = {"radius": one.usual_limits.radius}
    if isinstance(env, HostedEnv):
        usual["envs"] = max(env.capacity // len(one.seeds), 1)
    settings = validate(DefendSettings, usual | values | env_values)
    require_games(env, len(one.seeds), "envs", settings.envs)
    out = one.output_folder(FOLDER, out).resolve()
    if (out / RECORD).exists():
        record = _read_record(out)
        if (record.team_digest, record.settings) == (one.digest, settings):
            return record.detection
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} holds another defense, or something else; choose another --out")

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as aside, playing(env):
        fitter = Fitter(env, one.team.policy, Defense(env.spec, settings.hidden_size), settings)
        fit, keys = jit(jax.vmap(fitter.fit)), seed_keys(one.seeds, FOLDER)
        weights, counts = jax.device_get(run_in(env, lambda: fit(one.params, keys)))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)):
            raise DivergedError("the defense gave a NaN or an infinity; lower its learning_rate")
        rows = [
            _row(mode, settings.radius, seed, *counts[row, column].tolist())
            for column, mode in enumerate(MODES)
            for row, seed in enumerate(one.seeds)
        ]
        record = Record(team_digest=one.digest, settings=settings, detection=rows)
        whole = Path(aside, FOLDER)
        checkpoints.save(whole / WEIGHTS, checkpoints.to_arrays(weights, FOLDER))
        (whole / RECORD).write_text(record.model_dump_json(indent=2) + "\n")
        whole.rename(out)
    return rows


def defended(one: Contestant, where: PathLike | bool) -> tuple[Policy, Any]:
    """The team behind the defense in the folder `where`; True means its own."""
    folder = one.source.path / FOLDER if isinstance(where, bool) else user_path(where)
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} holds no defense; fit one with the command `defend`")
    record = _read_record(folder)
    if record.team_digest != one.digest:
        raise InputError(f"the defense in {folder} was fitted for another team")
    require_made_for(f"the defense in {folder} was", str(record.settings.env), one.implied_env)
    defense, arrays = (
        Defense(one.env.spec, record.settings.hidden_size),
        checkpoints.load(folder / WEIGHTS),
    )
    shapes = jax.eval_shape(jax.vmap(defense.init_params), seed_keys(one.seeds, FOLDER))
    weights = checkpoints.from_arrays(arrays, FOLDER, shapes)
    return Defended(one.team.policy, defense), (one.params, weights)


def _read_record(folder: Path) -> Record:
    try:
        record = Record.model_validate_json((folder / RECORD).read_bytes())
    except ValidationError:
        raise InputError(f"{folder / RECORD} is damaged, or from a newer release") from None
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{folder} is from a newer release; upgrade jromance to open it")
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
