"""Finding the `config.json` that a checkpoint of PyMARL, pymarl2 or EPyMARL was trained with."""

import os
import re
from pathlib import Path
from typing import Any

from jromance.storage.foreign.config import Config
from jromance.utils.errors import InputError
from jromance.utils.paths import read_json

FILE = "config.json"
AGENTS = (
    *("obs_last_action", "obs_agent_id", "use_rnn", "action_selector", "test_greedy"),
    *("evaluation_epsilon", "test_noise", "mac", "agent_output_type"),
    *("last_action", "test_temperature", "is_policy"),
)
"""The settings that decide how agents play."""
WALL = re.compile(r"wolfpack|(?<![a-z])wall(?![a-z])", re.IGNORECASE)
EPYMARL_RUN = re.compile(r".+_seed(?P<seed>\d+)_(?P<map>\w+)_\d{4}-\d\d-\d\d.*")


def find_config(folder: Path) -> Config | None:
    """One in the checkpoint's folder or the two above it, or else Sacred's for that run."""
    folder = folder.resolve()
    for place in [folder, *folder.parents][:3]:
        if config := _read(place / FILE, is_surely_its=place == folder):
            return config
    # PyMARL saves to results/models/.../NAME__TIME/STEP, and Sacred to results/sacred/.../NUMBER.
    run, models = folder.parent.name, [one for one in folder.parents[1:5] if one.name == "models"]
    if not folder.name.isdecimal():
        return None
    logs = {
        file: _log(file) for one in models for file in sorted(one.with_name("sacred").rglob(FILE))
    }
    saving = re.compile(rb"Saving models to .*[/\\]%b[/\\]\d" % re.escape(os.fsencode(run)))
    logged = [file for file, log in logs.items() if saving.search(log)]
    unclaimed = [file for file, log in logs.items() if b"Saving models to" not in log]
    configs = [
        one for one in map(_read, logged or unclaimed) if one and (logged or _fits(one, run))
    ]
    if len({_essence(config) for config in configs}) > 1:
        raise InputError(
            f"{configs[0].path} and others like it differ, and any could be {folder}'s; "
            "copy the right one into that folder"
        )
    return configs[0] if configs else None


def is_walls(config: Config) -> bool:
    """Whether it looks like one of WALL's, whose code tells agents the action that they chose."""
    parts = (str(config.values.get(name)) for name in ("name", "runner", "mac", "learner"))
    return "last_action" not in config.values and any(map(WALL.search, parts))


def _fits(config: Config, run: str) -> bool:
    """A run's folder has its name. EPyMARL adds its seed and its map."""
    if named := EPYMARL_RUN.fullmatch(run):
        seed = str(config.values.get("seed", named["seed"]))
        if (seed, config.env_args.get("map_name", named["map"])) != named.groups():
            return False
    return config.values.get("name") == re.split(r"__|_seed\d", run)[0]


def _read(path: Path, is_surely_its: bool = False) -> Config | None:
    """Another program's file of that name is none of ours."""
    try:
        values = read_json(path) if path.is_file() else None
    except InputError:
        if is_surely_its or re.search(rb"(?i)env_args|last_action", path.read_bytes()):
            raise
        return None
    if not isinstance(values, dict):
        return None
    values = _tidied(values)
    if not isinstance(env_args := values.get("env_args") or {}, dict):
        raise InputError(f"{path} is damaged: env_args should hold settings by name")
    is_ours = values.keys() & {"env_args", *AGENTS}
    return Config(path, values | {"env_args": _tidied(env_args)}) if is_ours else None


def _tidied(values: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in values.items()}


def _log(config: Path) -> bytes:
    file = config.with_name("cout.txt")
    return file.read_bytes() if file.is_file() else b""


def _essence(config: Config) -> tuple[Any, ...]:
    game = (str(config.env_args.get(name)) for name in ("map_name", "game_version"))
    agents = (str(config.values.get(name)) for name in AGENTS)
    return *game, *agents, is_walls(config), *config.departures(None)
