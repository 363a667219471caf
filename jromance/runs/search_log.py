"""The logbook of an audit. It keeps each seed's best attacker, and ends a search that stalls."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jromance.attacks.base import NO_ATTACK
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.devices import join_rows, take_rows
from jromance.methods.base import Roster
from jromance.methods.stage import Stage
from jromance.referee import Limits, Opponent, Ranking, Scores
from jromance.runs.arrays import from_arrays, to_arrays
from jromance.runs.examining import Examiner
from jromance.runs.logbook import NOTES, Logbook, LogPoint
from jromance.runs.metrics import Row
from jromance.runs.portraits import action_portraits
from jromance.runs.program import Snapshot
from jromance.runs.results import FRESH, Outcome
from jromance.runs.saved import pack, restore_roster
from jromance.settings.schema import Kind
from jromance.settings.stages import SearchSettings

TOLERANCE = 0.02
"""A gain must exceed this, in the win rate plus the return as a share of a good one."""
BUDGET_SHARES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2)
RADIUS_SHARES = (0, 0.1, 0.2, 0.5, 1, 2)


class Search(NamedTuple):
    """Where each seed's search stands. Scores are the team's, so lower is stronger."""

    best: np.ndarray
    mark: np.ndarray
    """The score at the last gain."""
    gained_at: np.ndarray
    steps: np.ndarray
    has_stalled: np.ndarray

    @classmethod
    def new(cls, seeds: int) -> "Search":
        never, zeros = np.full(seeds, np.inf), np.zeros(seeds, np.int64)
        return cls(never, never, zeros, zeros, np.zeros(seeds, bool))

    def after(self, scores: np.ndarray, steps: int, patience: int) -> "Search":
        """A seed that has stalled stays as it is, so that it ends alike in any batch."""
        has_gained = scores < self.mark - TOLERANCE
        gained_at = np.where(has_gained, steps, self.gained_at)
        mark, has_stalled = np.where(has_gained, scores, self.mark), steps - gained_at >= patience
        now = Search(
            np.minimum(scores, self.best),
            mark,
            gained_at,
            np.full_like(self.steps, steps),
            has_stalled,
        )
        return jax.tree.map(functools.partial(np.where, self.has_stalled), self, now)


class SearchLog(Logbook):
    def begin_stage(self, index: int, team: Any) -> None:
        self.start_counting()
        super().begin_stage(index, self._team)

    def log(self, point: LogPoint) -> str:
        plan, snapshot = self.plan, point.snapshot
        stage, episodes = plan.stages[point.stage], plan.settings.log.episodes
        assert isinstance(stage.settings, SearchSettings)
        learners = Opponent(stage.method.test_attack, snapshot.learners)
        ranking = self.referee.rank(self._team, learners, plan.limits, episodes, "log")
        scores, search = take_rows(ranking.scores, np.s_[:, 0]), self._search(stage)
        score = scores.won.mean(1) + scores.returns.mean(1) / self.return_scales
        going = ~search.has_stalled
        self._keep(stage, "champion", ranking.best(1), going & (score < search.best))
        self._keep(stage, "roster", snapshot.roster, going)
        self._keep(
            stage, "search", search.after(score, point.stage_steps, stage.settings.patience), going
        )
        said = (
            f"{self.note(point, '', self._clean)}, attacked {self.note(point, 'attacked', scores)}"
        )
        self.record(point, point.stage_steps, going)
        return said

    def is_over(self, index: int) -> bool:
        return bool(self._search(self.plan.stages[index]).has_stalled.all())

    def end_stage(self, index: int, snapshot: Snapshot, steps: int) -> None:
        stage = self.plan.stages[index]
        if f"{NOTES}{stage.name}.roster.present" not in self.notes:  # Format 1 kept no notes.
            self.log(LogPoint(index, steps, steps, snapshot, None, {}))

    def conclude(self) -> Outcome:
        plan, referee, team = self.plan, self.referee, self._team
        episodes, limits = plan.settings.log.final_episodes, plan.limits
        opponents = {name: referee.equip(team, one, limits) for name, one in plan.opponents.items()}
        kept: dict[Kind, Roster | None] = {}
        portraits, searches, saved = [], {}, {}
        for stage in plan.stages:
            kind: Kind = "observations" if stage.method.attack.uses_radius else "actions"
            ranking = self._finalists(stage, max(episodes // 2, 1))
            kept[kind] = ranking.best(plan.settings.keep(kind))
            opponents[FRESH[kind]] = Opponent(stage.method.test_attack, ranking.best(1))
            searches[FRESH[kind]], saved[FRESH[kind]] = self._search(stage), kept[kind]
            portraits += action_portraits(referee, ranking) if kind == "actions" else []
        if plan.settings.methods.get("actions") == "random" and "random" in opponents:
            opponents[FRESH["actions"]] = Opponent(FIXED_ATTACKS["random"])
        examiner = Examiner(referee)
        for name, opponent in opponents.items():
            rows = examiner.test(team, name, opponent, limits, episodes)
            if search := searches.get(name):
                self._add_saved(rows, opponent._replace(roster=saved[name]))
                for row, steps, has_stalled in zip(
                    rows, search.steps, search.has_stalled, strict=True
                ):
                    row |= {"search_steps": int(steps), "converged": bool(has_stalled)}
            for other in _other_limits(opponent, limits):
                examiner.test(team, name, opponent, other, max(episodes // 4, 1), table="sweep")
        skipped = [
            {"attack": name, "seed": seed, "reason": reason}
            for name, reason in plan.skipped.items()
            for seed in plan.seeds
        ]
        steps = max((int(search.steps.max()) for search in searches.values()), default=0)
        return examiner.outcome(pack(None, kept, steps), attackers=portraits, skipped=skipped)

    def _add_saved(self, rows: list[Row], saved: Opponent) -> None:
        """The paper's measure of a search: all its saved attackers, on the test episodes."""
        scores = self.referee.play(self._team, saved, self.plan.limits, rows[0]["episodes"], "test")
        for row, won, returns in zip(rows, scores.won, scores.returns, strict=True):
            row["saved_win_rate"] = float(won.mean()) if self.plan.env.spec.can_win else None
            row["saved_return"] = float(returns.mean(dtype=float))

    @functools.cached_property
    def _team(self) -> Any:
        return self.plan.first_params()

    @functools.cached_property
    def _clean(self) -> Scores:
        episodes = self.plan.settings.log.episodes
        return self.referee.play(self._team, Opponent(NO_ATTACK), Limits(), episodes, "log")

    def _search(self, stage: Stage) -> Search:
        new, prefix = Search.new(len(self.plan.seeds)), f"{NOTES}{stage.name}.search"
        return from_arrays(to_arrays(new, prefix) | self.notes, prefix, new)

    def _keep(self, stage: Stage, name: str, tree: Any, wanted: np.ndarray) -> None:
        for key, new in to_arrays(tree, f"{NOTES}{stage.name}.{name}").items():
            self.notes[key] = np.where(wanted, new.T, self.notes.get(key, new).T).T

    def _finalists(self, stage: Stage, episodes: int) -> Ranking:
        """The last attackers, and the best one seen on the way unless it is among them."""
        attack = stage.method.test_attack
        champion, roster = (
            restore_roster(self.notes, f"{NOTES}{stage.name}.{name}", attack, self.plan.env)
            for name in ("champion", "roster")
        )
        alike = jax.tree.map(
            lambda one, many: (one == many).reshape(*many.shape[:2], -1).all(-1), champion, roster
        )
        champion = champion._replace(
            present=~np.any(np.all(jax.tree.leaves(alike), 0), axis=1, keepdims=True)
        )
        finalists = Opponent(attack, join_rows([champion, roster], axis=1))
        return self.referee.rank(self._team, finalists, self.plan.limits, episodes)


def _other_limits(opponent: Opponent, limits: Limits) -> list[Limits]:
    """The points of the sweep, but for `limits` itself."""
    attack = opponent.attack
    budgets = {limits._replace(budget=round(limits.budget * share)) for share in BUDGET_SHARES}
    radii = {limits._replace(radius=limits.radius * share) for share in RADIUS_SHARES}
    points = (budgets if attack.uses_budget else set()) | (radii if attack.uses_radius else set())
    return sorted(points - {limits})
