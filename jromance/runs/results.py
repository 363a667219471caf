"""Rows of test results, and closing a run with them."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jromance.analysis.curves import draw_curves
from jromance.attacks.base import Attack
from jromance.attacks.noise import MODES
from jromance.attacks.random import RandomAttack
from jromance.referee import Limits, Opponent, Referee
from jromance.runs import checkpoints, metrics
from jromance.runs.checkpoints import Arrays
from jromance.runs.folder import RunFolder
from jromance.runs.metrics import Row
from jromance_envs import HostedEnv

FIXED_ATTACKS = {
    name: Opponent(attack)
    for name, attack in {"none": Attack(), "random": RandomAttack(), **MODES}.items()
}
RESULTS, CURVES = "results.json", "curves.png"


@dataclass(frozen=True)
class Run:
    """A finished run or audit. It can stand wherever its path can."""

    path: Path
    env: str

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def results(self) -> list[Row]:
        """The closing table: a row per attack and seed, as `evaluate` gives them."""
        return json.loads((self.path / RESULTS).read_bytes())

    @property
    def metrics(self) -> pd.DataFrame:
        return pd.read_csv(self.path / metrics.FILE)

    @property
    def curves(self) -> Path:
        return self.path / CURVES


def fixed_attacks(on_observations: bool) -> dict[str, Opponent]:
    """No attack, and the fixed ones of one kind."""
    names = ["none", *(MODES if on_observations else ["random"])]
    return {name: FIXED_ATTACKS[name] for name in names}


def result_rows(
    referee: Referee, team: Any, opponents: dict[str, Opponent], limits: Limits, episodes: int
) -> list[Row]:
    """A row per attack and seed."""
    env, rows = referee.env, []
    for name, opponent in opponents.items():
        lost = env.lost_episodes if isinstance(env, HostedEnv) else 0
        scores = referee.play(team, opponent, limits, episodes, "test")
        extra = {"lost_episodes": env.lost_episodes - lost} if isinstance(env, HostedEnv) else {}
        for seed, won, returns, spent in zip(referee.seeds, *scores, strict=True):
            rows.append(
                {
                    "attack": name,
                    "budget": limits.budget if opponent.attack.uses_budget else None,
                    "radius": limits.radius if opponent.attack.uses_radius else None,
                    "seed": seed,
                    "episodes": len(returns),
                    "win_rate": float(won.mean()) if env.spec.can_win else None,
                    "mean_return": float(returns.mean(dtype=float)),
                    "max_spent": spent.max().item(),
                    **extra,
                }
            )
    return rows


def finish(folder: RunFolder, rows: list[Row], arrays: Arrays) -> None:
    """Saving the result comes last: it is what marks the run as finished."""
    run = Run(folder.path, folder.manifest.settings["env"])
    folder.write(RESULTS, json.dumps(rows, indent=2) + "\n")
    folder.write(CURVES, draw_curves(run.metrics, run.env))
    checkpoints.save(folder.result, arrays)


def tidy(folder: RunFolder) -> Run:
    """Drop what only resuming needed."""
    shutil.rmtree(folder.checkpoints, ignore_errors=True)
    return Run(folder.path, folder.manifest.settings["env"])
