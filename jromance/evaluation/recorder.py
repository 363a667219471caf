"""Testing a team, and keeping a row for each seed and for each episode."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jromance.attacks.base import Attack
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent, Scores
from jromance.utils.arrays import Arrays
from jromance.utils.devices import take_rows
from jromance.utils.errors import DivergedError
from jromance.utils.types import Params, Row
from jromance_envs import Env, HostedEnv


class SeedResult(NamedTuple):
    """One seed under one attack."""

    row: Row
    episodes: Row
    """The columns of its part of `episodes.csv`."""


class Outcome(NamedTuple):
    """What the closing tests found, and the networks to keep."""

    tables: dict[str, list[Row]]
    episodes: pd.DataFrame
    arrays: Arrays


def is_slow(opponent: Opponent) -> bool:
    """Whether it searches as it plays, and so gets fewer episodes by default."""
    return opponent.attack.episodes_at_once < Attack.episodes_at_once


def game_facts(env: Env) -> Row:
    """The game's version, if it has had others, and its caveat, if it has one."""
    version = env.spec.version if getattr(env, "former_versions", None) else None
    facts = {"env_version": version, "caveat": getattr(env, "caveat", None)}
    return {name: value for name, value in facts.items() if isinstance(value, str)}


class ResultRecorder:
    def __init__(self, evaluator: Evaluator, facts: Row | None = None) -> None:
        """Every row ends with `facts`, and with what must be known of the game."""
        self.evaluator, self._facts = evaluator, (facts or {}) | game_facts(evaluator.env)
        self.tables: dict[str, list[Row]] = {}
        self._episodes: list[Row] = []

    def test(
        self,
        team: Params,
        name: str,
        opponent: Opponent,
        limits: Limits,
        episodes: int,
        labels: Row | None = None,
    ) -> list[SeedResult]:
        """Play `episodes` against the opponent, and give each seed's result."""
        env, attack, seeds = self.evaluator.env, opponent.attack, self.evaluator.seeds
        lost = env.lost_episodes if isinstance(env, HostedEnv) else 0
        scores = self.evaluator.play(team, opponent, limits, episodes, "test")
        if not np.isfinite(scores.returns).all():
            raise DivergedError(f"under {name}, the environment gave a reward that is not finite")
        strongest = None
        if opponent.is_ranked:
            alone = opponent._replace(attacker_set=take_rows(opponent.attacker_set, np.s_[:, :1]))
            strongest = self.evaluator.play(team, alone, limits, episodes, "test")
        budgets, radii = (np.broadcast_to(one, len(seeds)).tolist() for one in limits[:2])
        found = []
        for index, seed in enumerate(seeds):
            own: Scores = take_rows(scores, index)
            cell = (labels or {}) | {
                "attack": name,
                "budget": budgets[index] if attack.uses_budget else None,
                "radius": radii[index] if attack.uses_radius else None,
                "seed": seed,
            }
            row = cell | {"episodes": episodes}
            row["win_rate"], row["mean_return"] = self.means(own)
            row["max_spent"] = (own.largest_norm if attack.uses_radius else own.forced).max().item()
            row["norm"], row["victims"] = limits[2:] if attack.uses_radius else (None, None)
            row["threat"] = opponent.threat
            if strongest:
                row["strongest_win_rate"], row["strongest_return"] = self.means(
                    take_rows(strongest, index)
                )
            if len(attack.kinds) > 1:
                row["max_forced"], row["max_norm"] = own.forced.max().item(), row["max_spent"]
            if attack.multi_victim:
                row["max_attacked_steps"] = int((own.strikes > 0).sum(-1).max())
            if opponent.trained_against:
                row["trained_against"] = True
            if isinstance(env, HostedEnv):
                row["lost_episodes"] = env.lost_episodes - lost
            found.append(
                SeedResult(row | dict(opponent.facts) | self._facts, cell | self._columns(own))
            )
        return found

    def keep(self, tested: list[SeedResult], table: str = "results") -> None:
        """Add results to a table."""
        self.tables.setdefault(table, []).extend(one.row for one in tested)
        self._episodes += [one.episodes for one in tested]

    def outcome(self, arrays: Arrays, **tables: list[Row]) -> Outcome:
        """All that was kept, with further `tables` and the networks to save."""
        kinds = {"budget": "Int64", "radius": float}
        episodes = pd.concat([pd.DataFrame(columns).astype(kinds) for columns in self._episodes])
        return Outcome(self.tables | tables, episodes, arrays)

    def means(self, scores: Scores) -> tuple[float | None, float]:
        """One seed's win rate and return."""
        wins = float(scores.won.mean()) if self.evaluator.env.spec.can_win else None
        return wins, float(scores.returns.mean(dtype=float))

    def _columns(self, scores: Scores) -> Row:
        return {
            "episode": list(range(len(scores.won))),
            "won": scores.won.astype(int).tolist() if self.evaluator.env.spec.can_win else None,
            "return": scores.returns.tolist(),
            "length": scores.lengths.tolist(),
            "forced": scores.forced.tolist(),
            "largest_norm": scores.largest_norm.tolist(),
            "attacked_steps": [" ".join(map(str, np.flatnonzero(row))) for row in scores.strikes],
        }
