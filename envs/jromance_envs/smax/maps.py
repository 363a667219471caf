"""SMAX's maps and unit tables, which all come from jaxmarl."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jromance_envs.from_jaxmarl import import_jaxmarl

# Listed here so that a misspelt name is refused without the slow import of jaxmarl.
MAPS = (
    *("3m", "8m", "25m", "5m_vs_6m", "10m_vs_11m", "27m_vs_30m"),
    *("2s3z", "3s5z", "3s5z_vs_3s6z", "3s_vs_3z", "3s_vs_5z", "6h_vs_8z"),
    *("smacv2_5_units", "smacv2_10_units", "smacv2_20_units"),
)
STALKER, ZEALOT = 2, 3


@functools.cache
def load_game(map_name: str, max_steps: int = 100) -> Any:
    """jaxmarl's `HeuristicEnemySMAX`, with the options that its baselines use."""
    smax = import_jaxmarl().environments.smax
    # The game's arrays must stay concrete even if it is first needed inside a trace.
    with jax.ensure_compile_time_eval():
        if map_name == "3s_vs_3z":
            unit_types = jnp.array([STALKER] * 3 + [ZEALOT] * 3, jnp.uint8)
            scenario = smax.Scenario(unit_types, 3, 3, False, False)
        else:
            scenario = smax.map_name_to_scenario(map_name)
        return smax.HeuristicEnemySMAX(
            scenario=scenario,
            see_enemy_actions=True,
            walls_cause_death=True,
            attack_mode="closest",
            max_steps=max_steps,
        )
