"""When and where units die, in the real game's replays and in `smac-sim`."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jromance.evaluation.evaluator import Scores
from jromance.rollout import RolloutState
from jromance_envs.smac_sim.tables import TICKS_PER_STEP

PLAYERS = {"8m": "plain-2000k", "2s3z": "plain-2000k", "MMM2": "plain-2001k"}
"""The replays do not name their teams, but these choose most of their actions."""


class Shot(NamedTuple):
    alive: Any
    cells: Any
    """[2, units]: the replays give places as whole numbers."""


def shot(before: RolloutState, after: RolloutState) -> Shot:
    units = after.env_state.units
    return Shot(units.alive, units.positions.astype(np.int8))


def last(scores: Scores) -> Shot:
    """Each episode's, [teams, episodes, ...]."""
    teams, episodes = np.indices(scores.lengths.shape)
    return Shot(*(film[teams, episodes, scores.lengths - 1] for film in scores.film))


def simulated(scores: Scores) -> pd.DataFrame:
    """A row for each death in the first team's episodes."""
    episodes, units = np.nonzero(~last(scores).alive[0])
    steps = scores.film.alive[0, episodes, :, units].sum(1)
    x, y = scores.film.cells[0, episodes, steps, :, units].T
    is_agent = units < scores.victims.shape[-1]
    return pd.DataFrame({"is_agent": is_agent, "step": steps + 1, "x": x, "y": y})


def recorded(data: Path, map_name: str) -> pd.DataFrame:
    """A row for each death. Units with no killer were removed after their episode."""
    units = pd.read_csv(data / "replays" / f"{map_name}.units.csv.gz").dropna(subset="killer_tag")
    steps = np.ceil((units.died_loop - units.born_loop) / TICKS_PER_STEP)
    return pd.DataFrame(
        {"is_agent": units.player == 1, "step": steps, "x": units.died_x, "y": units.died_y}
    )


def summary(deaths: pd.DataFrame) -> list[str]:
    """The quartiles of their steps, and their mean place, counted from the centres of cells."""
    quartiles = ", ".join(f"{step:.0f}" for step in deaths.step.quantile([0.25, 0.5, 0.75]))
    return [quartiles, f"{deaths.x.mean() + 0.5:.1f}", f"{(deaths.y - 15.5).abs().mean():.1f}"]
