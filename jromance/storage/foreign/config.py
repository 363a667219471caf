"""The settings that another project's team was trained with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from jromance.utils.errors import InputError

GAMES: dict[str, Mapping[str, Any]] = {
    # What SMAC's StarCraft2Env defaults to, which the simulator and the bridge play.
    "smac": {
        **{"step_mul": 8, "move_amount": 2, "difficulty": "7", "heuristic_ai": False},
        **{"obs_all_health": True, "obs_own_health": True, "obs_last_action": False},
        **{"obs_pathing_grid": False, "obs_terrain_height": False, "obs_timestep_number": False},
        **{"reward_sparse": False, "reward_only_positive": True, "reward_death_value": 10},
        **{"reward_win": 200, "reward_defeat": 0, "reward_scale": True, "reward_scale_rate": 20},
    },
    "smax": {"see_enemy_actions": True, "walls_cause_death": True, "attack_mode": "closest"},
}
NOT_THE_GAME = {
    *("map_name", "game_version", "seed", "debug", "continuing_episode", "replay_dir"),
    *("replay_prefix", "window_size_x", "window_size_y", "common_reward", "reward_scalarisation"),
    # These count only beside a setting that is refused.
    *("heuristic_rest", "reward_negative_scale"),
    # Only a mixer sees these.
    *("obs_instead_of_state", "state_last_action", "state_timestep_number"),
}
MAX_YAML_BYTES = 2**20


@dataclass(frozen=True)
class Config:
    path: Path
    values: Mapping[str, Any]
    """In PyMARL's terms, with the game's under "env_args"."""
    family: Literal["smac", "smax"] = "smac"

    @property
    def env_args(self) -> Mapping[str, Any]:
        """The settings of its game."""
        return self.values.get("env_args") or {}

    @property
    def last_action(self) -> str:
        """What agents are told that they did."""
        return str(self.values.get("last_action", "executed")).strip().lower()

    @property
    def says_how_agents_act(self) -> bool:
        """Whether it settles if they draw their actions in tests."""
        return bool(
            self.values.keys() & {"action_selector", "mac", "test_temperature", "is_policy"}
        )

    def says(self, name: str, value: Any) -> bool:
        """Whether it gives a setting that value."""
        return name in self.values and is_same(self.values[name], value)

    def departures(self, options: Mapping[str, Any] | None) -> Iterator[str]:
        """Each setting that would make this team play otherwise than it did, with its value.

        `options` are those of the game, unless it is of the config's own family.
        """
        for name in ("evaluation_epsilon", "test_noise"):
            if not is_same(value := self.values.get(name, 0), 0):
                yield f"{name} is {value!r}"
        if self.last_action not in ("chosen", "executed"):
            yield f"last_action is {self.last_action!r}"
        for name, value in self.env_args.items():
            if options is not None:
                is_usual = is_same(value, options.get(name, value))
            else:
                usual = GAMES[self.family]
                is_usual = name in NOT_THE_GAME or (name in usual and is_same(value, usual[name]))
            if not is_usual:
                yield f"env_args.{name} is {value!r}"


def is_same(value: Any, usual: Any) -> bool:
    """Whether two values of a setting agree, as values or as text."""
    return value == usual or str(value).lower() == str(usual).lower()


def read_yaml(path: Path) -> dict[str, Any]:
    """Its settings, two levels deep and with every value as text. No tag is acted on."""
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path} is over {MAX_YAML_BYTES >> 20} MB, too large for a config")
    try:
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it should hold settings by name")
    return _shallow(content, 2)


def _shallow(value: Any, depth: int) -> Any:
    """Through aliases, a deep value could take for ever to print."""
    if isinstance(value, dict) and depth:
        return {name.strip().lower(): _shallow(one, depth - 1) for name, one in value.items()}
    return value if isinstance(value, str) else "..."
