"""The settings that a PyMARL checkpoint was trained with, where its `config.json` can be found."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jromance.utils.errors import InputError
from jromance.utils.paths import read_json

FILE = "config.json"
# What SMAC's StarCraft2Env defaults to, which is the game that the simulator and the bridge play.
GAME = {
    **{"step_mul": 8, "move_amount": 2, "difficulty": "7", "heuristic_ai": False},
    **{"obs_all_health": True, "obs_own_health": True, "obs_last_action": False},
    **{"obs_pathing_grid": False, "obs_terrain_height": False, "obs_timestep_number": False},
    **{"reward_sparse": False, "reward_only_positive": True, "reward_death_value": 10},
    **{"reward_win": 200, "reward_defeat": 0, "reward_scale": True, "reward_scale_rate": 20},
}
STATE = {"obs_instead_of_state": False, "state_last_action": True, "state_timestep_number": False}
"""Only a mixer sees these."""
NOT_THE_GAME = {
    *("map_name", "game_version", "seed", "debug", "continuing_episode", "replay_dir"),
    *("replay_prefix", "window_size_x", "window_size_y", "common_reward", "reward_scalarisation"),
    # These count only beside a setting that is refused.
    *("heuristic_rest", "reward_negative_scale"),
}
AGENTS = {
    **{"obs_last_action": True, "obs_agent_id": True, "obs_individual_obs": False},
    **{"use_rnn": True, "test_greedy": True, "evaluation_epsilon": 0},
}
WALL = re.compile(r"wolfpack|^wall(?![a-z])|[_-]wall$", re.IGNORECASE)


@dataclass(frozen=True)
class Config:
    path: Path
    values: Mapping[str, Any]

    @property
    def env_args(self) -> Mapping[str, Any]:
        """The settings of its game."""
        return self.values.get("env_args") or {}

    @property
    def last_action(self) -> str:
        """What agents are told that they did. WALL's code tells them what they chose."""
        parts = [str(self.values.get(name)) for name in ("name", "runner", "mac", "learner")]
        usual = "chosen" if any(map(WALL.search, parts)) else "executed"
        return str(self.values.get("last_action", usual)).strip().lower()

    def departures(self, options: Mapping[str, Any] | None, has_mixer: bool) -> Iterator[str]:
        """Each setting that would make this team play otherwise than it did, with its value.

        `options` are those of the game, unless it is SMAC.
        """
        for name, usual in AGENTS.items():
            if not _is(value := self.values.get(name, usual), usual):
                yield f"{name} is {value!r}"
        if self.values.get("action_selector") == "soft_policies":
            yield "action_selector is 'soft_policies'"
        if self.last_action not in ("chosen", "executed"):
            yield f"last_action is {self.last_action!r}"
        known = GAME | (STATE if has_mixer else {})
        for name, value in self.env_args.items():
            if options is not None:
                yield from [f"env_args.{name} is {value!r}"] * (
                    not _is(value, options.get(name, value))
                )
                continue
            is_free = name in NOT_THE_GAME or (name in STATE and not has_mixer)
            if not is_free and not (name in known and _is(value, known[name])):
                yield f"env_args.{name} is {value!r}"


def find_config(folder: Path) -> Config | None:
    """One in the checkpoint's folder or the two above it, or else Sacred's for that run."""
    folder = folder.resolve()
    for place in [folder, *folder.parents][:3]:
        if config := _read(place / FILE, is_surely_its=place == folder):
            return config
    # PyMARL saves to results/models/.../NAME__TIME/STEP, and Sacred to results/sacred/.../NUMBER.
    run, models = folder.parent.name, [one for one in folder.parents[:5] if one.name == "models"]
    logs = {
        file: _log(file) for one in models for file in sorted(one.with_name("sacred").rglob(FILE))
    }
    logged = [file for file, log in logs.items() if run.encode() in log]
    unclaimed = [file for file, log in logs.items() if b"Saving models to" not in log]
    configs = [one for one in map(_read, logged or unclaimed) if one]
    if not logged:
        name = re.split(r"__|_seed\d", run)[0]
        configs = [one for one in configs if one.values.get("name") == name]
    if len({_essence(config) for config in configs}) > 1:
        raise InputError(
            f"{configs[0].path} and others like it differ, and any could be {folder}'s; "
            "copy the right one into that folder"
        )
    return configs[0] if configs else None


def config_text(last_action: str, map_name: str | None) -> str:
    """What an export says of itself."""
    env_args = {"env_args": {"map_name": map_name}} if map_name else {}
    return json.dumps({"last_action": last_action} | env_args, indent=2) + "\n"


def _read(path: Path, is_surely_its: bool = False) -> Config | None:
    """Another program's file of that name is none of ours."""
    if not path.is_file() or not (
        is_surely_its or re.search(rb"(?i)env_args|last_action", path.read_bytes())
    ):
        return None
    if not isinstance(values := read_json(path), dict):
        return None
    values = _tidied(values)
    if not isinstance(env_args := values.get("env_args") or {}, dict):
        raise InputError(f"{path} is damaged: env_args should hold settings by name")
    is_ours = values.keys() & {"env_args", "last_action", *AGENTS}
    return Config(path, values | {"env_args": _tidied(env_args)}) if is_ours else None


def _tidied(values: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in values.items()}


def _log(config: Path) -> bytes:
    file = config.with_name("cout.txt")
    return file.read_bytes() if file.is_file() else b""


def _essence(config: Config) -> tuple[Any, ...]:
    game = (str(config.env_args.get(name)) for name in ("map_name", "game_version"))
    return *game, config.last_action, *config.departures(None, True)


def _is(value: Any, usual: Any) -> bool:
    return value == usual or str(value).lower() == str(usual).lower()
