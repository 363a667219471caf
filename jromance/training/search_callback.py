"""The callback of an audit. It keeps each seed's best attacker, and ends a search that stalls."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from jromance.attacks.base import NO_ATTACK
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.evaluation.descriptors import action_descriptors
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent, Ranking, Scores
from jromance.evaluation.recorder import Outcome, ResultRecorder
from jromance.evaluation.suite import Suite, version
from jromance.loading.saved import pack, restore_attackers
from jromance.methods.base import AttackerSet
from jromance.methods.stage import Stage
from jromance.settings.kinds import Kind
from jromance.settings.schema import AuditSettings
from jromance.settings.stages import SearchSettings
from jromance.storage.results import FRESH
from jromance.training.callback import NOTES, Callback, LogPoint
from jromance.training.compiled_stage import Snapshot
from jromance.training.progress import Progress
from jromance.utils.arrays import from_arrays, to_arrays
from jromance.utils.devices import join_rows, take_rows
from jromance.utils.types import Params, PyTree, Row

TOLERANCE = 0.02
"""A gain must exceed this, in the win rate plus the return as a share of a good one."""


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
        """Searches that have not begun."""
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


class SearchCallback(Callback):
    def begin_stage(self, index: int, team: Params) -> None:
        self.start_counting()
        super().begin_stage(index, self._team)

    def log(self, point: LogPoint) -> str:
        plan, snapshot = self.plan, point.snapshot
        stage, episodes = plan.stages[point.stage], plan.settings.log.episodes
        assert isinstance(stage.settings, SearchSettings)
        learners = Opponent(stage.method.test_attack, snapshot.trained_attackers)
        ranking = self._searcher.rank(self._team, learners, plan.limits, episodes, "log")
        scores, search = take_rows(ranking.scores, np.s_[:, 0]), self._search(stage)
        score = scores.won.mean(1) + scores.returns.mean(1) / self.return_scales
        going = ~search.has_stalled
        self._keep(stage, "champion", ranking.best(1), going & (score < search.best))
        self._keep(stage, "roster", snapshot.saved_attackers, going)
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

    def conclude(self, progress: Progress) -> Outcome:
        plan, settings, opponents = self.plan, self.plan.settings, dict(self.plan.opponents)
        assert isinstance(settings, AuditSettings)
        kept: dict[Kind, AttackerSet | None] = {}
        descriptors, searches = [], {}
        made = {} if self._searcher is self.evaluator else {"made_in_simulator": True}
        for stage in plan.stages:
            kind: Kind = "observations" if stage.method.attack.uses_radius else "actions"
            ranking = self._finalists(stage, max(settings.log.final_episodes // 2, 1))
            kept[kind], searches[kind] = ranking.best(settings.keep(kind)), self._search(stage)
            opponents[FRESH[kind]] = Opponent(stage.method.test_attack, ranking.best(1), facts=made)
            descriptors += action_descriptors(self.evaluator, ranking) if kind == "actions" else []
        if settings.methods.get("actions") == "random" and "random" in opponents:
            opponents[FRESH["actions"]] = Opponent(FIXED_ATTACKS["random"])
        facts = {"suite": version(settings)} | ({"defense": True} if plan.defense_digest else {})
        recorder = ResultRecorder(self.evaluator, facts)
        suite = Suite(
            settings,
            plan.limits,
            plan.began,
            recorder,
            self._team,
            opponents,
            progress.say,
            self.folder.checkpoints,
        )
        suite.play()
        for kind, search in searches.items():
            saved = opponents[FRESH[kind]]._replace(attacker_set=kept[kind])
            self._describe_search(
                [one.row for one in suite.results(FRESH[kind])], search, saved, recorder
            )
        for name in opponents:
            recorder.keep(suite.results(name))
        for cell in zip(*(board.sweep for board in suite.boards), strict=True):
            recorder.keep(list(cell), "sweep")
        skipped = [
            {"attack": name, "seed": seed, "reason": reason}
            for name, reason in plan.skipped.items()
            for seed in plan.seeds
        ]
        steps = max((int(search.steps.max()) for search in searches.values()), default=0)
        return recorder.outcome(
            pack(None, kept, steps),
            attackers=descriptors,
            skipped=skipped,
            probes=[one.row for board in suite.boards for one in board.probes],
            breaking=suite.breaking_limits(),
            warnings=suite.warnings(),
        )

    def _describe_search(
        self, rows: list[Row], search: Search, saved: Opponent, recorder: ResultRecorder
    ) -> None:
        """How it ended, and the paper's measure: all its saved attackers, on the test episodes."""
        scores = self.evaluator.play(
            self._team, saved, self.plan.limits, rows[0]["episodes"], "test"
        )
        for index, row in enumerate(rows):
            row["saved_win_rate"], row["saved_return"] = recorder.means(take_rows(scores, index))
            row["search_steps"], row["converged"] = (
                int(search.steps[index]),
                bool(search.has_stalled[index]),
            )

    @property
    def _searcher(self) -> Evaluator:
        """The evaluator of the game in which the attackers learn."""
        is_apart = any(stage.env is not self.plan.env for stage in self.plan.stages)
        return self.evaluator.in_simulator if is_apart else self.evaluator

    @functools.cached_property
    def _team(self) -> Params:
        return self.plan.first_params()

    @functools.cached_property
    def _clean(self) -> Scores:
        episodes = self.plan.settings.log.episodes
        return self._searcher.play(self._team, Opponent(NO_ATTACK), Limits(), episodes, "log")

    def _search(self, stage: Stage) -> Search:
        new, prefix = Search.new(len(self.plan.seeds)), f"{NOTES}{stage.name}.search"
        return from_arrays(to_arrays(new, prefix) | self.notes, prefix, new)

    def _keep(self, stage: Stage, name: str, tree: PyTree, wanted: np.ndarray) -> None:
        for key, new in to_arrays(tree, f"{NOTES}{stage.name}.{name}").items():
            self.notes[key] = np.where(wanted, new.T, self.notes.get(key, new).T).T

    def _finalists(self, stage: Stage, episodes: int) -> Ranking:
        """The last attackers, and the best one seen on the way unless it is among them."""
        attack = stage.method.test_attack
        champion, attacker_set = (
            restore_attackers(self.notes, f"{NOTES}{stage.name}.{name}", attack, self.plan.env)
            for name in ("champion", "roster")
        )
        alike = jax.tree.map(
            lambda one, many: (one == many).reshape(*many.shape[:2], -1).all(-1),
            champion,
            attacker_set,
        )
        champion = champion._replace(
            present=~np.any(np.all(jax.tree.leaves(alike), 0), axis=1, keepdims=True)
        )
        finalists = Opponent(attack, join_rows([champion, attacker_set], axis=1))
        return self._searcher.rank(self._team, finalists, self.plan.limits, episodes)
