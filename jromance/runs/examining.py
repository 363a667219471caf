"""Testing a team, and keeping a row for each seed and for each episode."""

from typing import Any

import numpy as np
import pandas as pd

from jromance.devices import take_rows
from jromance.errors import DivergedError
from jromance.referee import Limits, Opponent, Referee, Scores
from jromance.runs.arrays import Arrays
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
        if not np.isfinite(scores.returns).all():
            raise DivergedError(f"under {name}, the environment gave a reward that is not finite")
        strongest = None
        if opponent.is_ranked and table == "results":
            alone = opponent._replace(roster=take_rows(opponent.roster, np.s_[:, :1]))
            strongest = self.referee.play(team, alone, limits, episodes, "test")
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
                **dict(zip(("win_rate", "mean_return"), self._means(scores, index), strict=True)),
                "max_spent": spent[index].max().item(),
            }
            if strongest:
                row["strongest_win_rate"], row["strongest_return"] = self._means(strongest, index)
            if len(attack.kinds) > 1:
                row["max_forced"] = scores.forced[index].max().item()
                row["max_norm"] = scores.largest_norm[index].max().item()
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

    def _means(self, scores: Scores, row: int) -> tuple[float | None, float]:
        wins = float(scores.won[row].mean()) if self.referee.env.spec.can_win else None
        return wins, float(scores.returns[row].mean(dtype=float))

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
