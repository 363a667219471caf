"""Testing a team, and keeping a row for each seed and for each episode."""

from typing import Any

import numpy as np
import pandas as pd

from jromance.referee import Limits, Opponent, Referee, Scores
from jromance.runs.checkpoints import Arrays
from jromance.runs.metrics import Row
from jromance.runs.results import Outcome
from jromance_envs import HostedEnv


class Examiner:
    def __init__(self, referee: Referee) -> None:
        self.referee = referee
        self.tables: dict[str, list[Row]] = {}
        self._played: list[tuple[Row, Scores]] = []

    def test(
        self,
        team: Any,
        name: str,
        opponent: Opponent,
        limits: Limits,
        episodes: int,
        labels: Row | None = None,
        table: str = "results",
    ) -> list[Row]:
        """Add a row per seed to `table`, and return those rows."""
        env, attack = self.referee.env, opponent.attack
        lost = env.lost_episodes if isinstance(env, HostedEnv) else 0
        scores = self.referee.play(team, opponent, limits, episodes, "test")
        cell = (labels or {}) | {
            "attack": name,
            "budget": limits.budget if attack.uses_budget else None,
            "radius": limits.radius if attack.uses_radius else None,
        }
        spent = scores.largest_norm if attack.uses_radius else scores.forced
        rows = []
        for index, seed in enumerate(self.referee.seeds):
            row = cell | {
                "seed": seed,
                "episodes": episodes,
                "win_rate": float(scores.won[index].mean()) if env.spec.can_win else None,
                "mean_return": float(scores.returns[index].mean(dtype=float)),
                "max_spent": spent[index].max().item(),
            }
            if attack.hunts_in_packs:
                row["max_attacked_steps"] = int((scores.strikes[index] > 0).sum(-1).max())
            if isinstance(env, HostedEnv):
                row["lost_episodes"] = env.lost_episodes - lost
            rows.append(row)
        self.tables.setdefault(table, []).extend(rows)
        self._played.append((cell, scores))
        return rows

    def outcome(self, arrays: Arrays, **tables: list[Row]) -> Outcome:
        episodes = pd.concat([self._episodes(*played) for played in self._played])
        return Outcome(self.tables | tables, episodes, arrays)

    def _episodes(self, cell: Row, scores: Scores) -> pd.DataFrame:
        seeds, episodes = scores.won.shape
        strikes = scores.strikes.reshape(seeds * episodes, -1)
        columns = {
            "seed": np.repeat(self.referee.seeds, episodes),
            "episode": np.tile(np.arange(episodes), seeds),
            "won": scores.won.ravel().astype(int) if self.referee.env.spec.can_win else None,
            "return": scores.returns.ravel(),
            "length": scores.lengths.ravel(),
            "forced": scores.forced.ravel(),
            "largest_norm": scores.largest_norm.ravel(),
            "attacked_steps": [" ".join(map(str, np.flatnonzero(row))) for row in strikes],
        }
        return pd.DataFrame(cell | columns).astype({"budget": "Int64", "radius": float})
