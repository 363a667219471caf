"""The audit's suite: which attacks are played, how hard, and at which further limits."""

import dataclasses
import functools
import hashlib
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jromance.attacks.planner import Planning
from jromance.evaluation.evaluator import Limits, Opponent
from jromance.evaluation.preparation import prepare, ready_made
from jromance.evaluation.recorder import ResultRecorder, SeedResult, is_slow
from jromance.evaluation.scoreboard import Scoreboard
from jromance.settings.kinds import Kind
from jromance.settings.schema import AuditSettings
from jromance.utils.paths import read_json, write_whole
from jromance.utils.types import Params, Row

VERSION = "3"
"""Raise it with any change that moves a figure: to the members, or to how one of them plays."""
MEMBERS: dict[Kind, tuple[str, ...]] = {
    "actions": ("random", "planner", "planner-any", "wolfpack", "traitor", "learned-traitor"),
    "observations": ("obs-mode1", "obs-mode2", "obs-mode3", "pgd", "black-box", "planner-obs"),
}
CHANGED_GAMES = ("disabled", "weakened")
QUICK_MEMBERS = ("none", "random", "planner", "planner-any", "obs-mode3", "pgd")
SEARCHERS = {
    "paper's actions": ("planner",),
    "any actions": ("planner", "planner-any"),
    "observations": ("pgd", "black-box", "planner-obs"),
}
"""Who looks for each threat's breaking limit. Each starts where the one before it left off."""
BUDGET_SHARES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2)
RADIUS_SHARES = (0, 0.1, 0.2, 0.5, 1, 2)
TRAITORS_EFFORT = 2


def members(settings: AuditSettings) -> list[str]:
    """The names of the attacks that an audit with these settings plays."""
    names = ["none", *(name for kind in settings.methods for name in MEMBERS[kind])]
    names += CHANGED_GAMES if settings.kind == "both" else ()
    return [name for name in names if settings.preset != "quick" or name in QUICK_MEMBERS]


def version(settings: AuditSettings) -> str:
    """The suite's version, with any preset that changes it."""
    return VERSION if settings.preset == "default" else f"{VERSION}-{settings.preset}"


@dataclasses.dataclass
class Suite:
    settings: AuditSettings
    limits: Limits
    began: float
    """When the audit's time began to run, by `time.monotonic`."""
    recorder: ResultRecorder
    team: Params
    opponents: dict[str, Opponent]
    say: Callable[[str], None]
    notes: Path
    """A folder that keeps each test until the audit is finished, so that a stop loses only one."""
    _seconds: dict[tuple[str, str], float] = dataclasses.field(default_factory=dict)
    """What each attack's last probe of each purpose took, for a unit of effort."""

    def play(self) -> None:
        """First what every audit needs, and then, while there is time, what sharpens it."""
        self.recorder.evaluator.expect(self.team, ready_made(self.opponents.values()), self.limits)
        for name in self.opponents:
            self._play_member(name)
        self._play_unbounded()
        self._find_breaking(share=0)
        self._raise_efforts(share=0.8)
        self._find_breaking(share=0.95)
        self._raise_efforts(share=1)
        # The first pass is for a team that a higher effort has broken below its bracket.
        for doublings in range(self.settings.max_effort.bit_length()):
            self._find_breaking(share=1, effort=2**doublings)

    @functools.cached_property
    def boards(self) -> list[Scoreboard]:
        """A scoreboard for each seed."""
        evaluator = self.recorder.evaluator
        return [Scoreboard(evaluator.env.spec, self.limits) for _ in evaluator.seeds]

    def results(self, name: str) -> list[SeedResult]:
        """Each seed's result under that attack."""
        return [board.results[name] for board in self.boards]

    def breaking_limits(self) -> list[Row]:
        """A row for each threat and seed."""
        return [
            board.breaking_limit(threat, names) | {"suite": version(self.settings)}
            for threat, names in self._searchers.items()
            for board in self.boards
        ]

    def warnings(self) -> list[Row]:
        """A row for each reason to distrust a seed's figures."""
        return [
            {"seed": seed, "check": check, "message": message}
            for seed, board in zip(self.recorder.evaluator.seeds, self.boards, strict=True)
            for check, message in dict.fromkeys(board.warnings(self._searchers))
        ]

    @property
    def _planners(self) -> list[str]:
        return [name for name, one in self.opponents.items() if isinstance(one.attack, Planning)]

    @property
    def _searchers(self) -> dict[str, list[str]]:
        present = {
            threat: [name for name in names if name in self.opponents]
            for threat, names in SEARCHERS.items()
        }
        return {threat: names for threat, names in present.items() if names}

    def _play_member(self, name: str) -> None:
        opponent, limits, episodes = self.opponents[name], self.limits, self._episodes(name)
        if name in self._planners:
            self._probe(name, limits, episodes, "effort")
            return
        effort = min(TRAITORS_EFFORT, self.settings.max_effort)
        ready = functools.cache(
            lambda: prepare(self.recorder.evaluator, self.team, opponent, limits, episodes, effort)
        )
        for board, one in zip(self.boards, self._test(name, limits, episodes, ready), strict=True):
            board.results[name] = one
        for other in _other_limits(opponent, limits) if self.settings.preset != "quick" else ():
            tested = self._test(
                name, other, max(episodes // 4, 1), lambda: ready()._replace(is_ranked=False)
            )
            for board, one in zip(self.boards, tested, strict=True):
                board.sweep.append(one)

    def _episodes(self, name: str) -> int:
        """`planner-obs` costs most, and has little to find where `pgd` already beats the team."""
        log = self.settings.log
        if name == "planner-obs" and all(board.is_beaten_by("pgd") for board in self.boards):
            return max(log.planner_episodes // 8, 4)
        return log.planner_episodes if is_slow(self.opponents[name]) else log.final_episodes

    def _play_unbounded(self) -> None:
        spec, limits = self.recorder.evaluator.env.spec, self.limits
        episodes = max(self.settings.log.planner_episodes // 8, 4)
        unbounded = {
            "planner-any": limits._replace(budget=spec.num_agents * spec.max_steps),
            "pgd": limits._replace(radius=1000 * max(limits.radius, 1), victims="all"),
        }
        for name in unbounded if self.settings.preset != "quick" else ():
            if name in self.opponents:
                self._probe(name, unbounded[name], episodes, "unbounded")

    def _raise_efforts(self, share: float) -> None:
        """Double each planner's effort in turn, until all have settled or the time is spent."""

        def unsettled(name: str) -> list[bool]:
            return [not one.row["has_settled"] for one in self.results(name)]

        def doubled(name: str) -> int:
            return 2 * max(one.row["highest_effort"] for one in self.results(name))

        while waiting := [
            name
            for name in self._planners
            if any(unsettled(name))
            and doubled(name) <= self.settings.max_effort
            and self._has_time(name, "effort", doubled(name), share)
        ]:
            name = min(waiting, key=doubled)
            episodes = self._episodes(name)
            self._probe(name, self.limits, episodes, "effort", doubled(name), unsettled(name))

    def _find_breaking(self, share: float, effort: int = 1) -> None:
        """At effort 1, each threat's first searcher, and any but a planner, need no time left."""
        firsts = [names[0] for names in self._searchers.values()]
        for name in dict.fromkeys(name for names in self._searchers.values() for name in names):
            threat = str(self.opponents[name].threat)
            limit = "radius" if threat == "observations" else "budget"
            episodes = self.settings.log.planner_episodes // (4 if name == "planner-obs" else 2)
            while effort == 1 or name in self._planners:
                wanted = [board.next_limit(name, threat, effort) or 0 for board in self.boards]
                is_needed = effort == 1 and (name in firsts or name not in self._planners)
                if not any(wanted) or not (
                    is_needed or self._has_time(name, "breaking", effort, share)
                ):
                    break
                changed: dict[str, Any] = {limit: wanted}
                limits = self.limits._replace(**changed)
                self._probe(name, limits, max(episodes, 1), "breaking", effort, wanted)

    def _probe(
        self,
        name: str,
        limits: Limits,
        episodes: int,
        purpose: str,
        effort: int = 1,
        wanted: Any = True,
    ) -> None:
        """A test made for its limits. Seeds that are not `wanted` get none, and cost little."""
        wanted = np.broadcast_to(wanted, len(self.boards)).astype(bool)
        limits = limits._replace(
            budget=(wanted * limits.budget).tolist(), radius=(wanted * limits.radius).tolist()
        )
        by_wins, opponent = [board.by_wins for board in self.boards], self.opponents[name]
        ready = functools.partial(
            prepare, self.recorder.evaluator, self.team, opponent, limits, episodes, effort, by_wins
        )
        began = time.monotonic()
        tested = self._test(name, limits, episodes, ready, effort)
        self._seconds[name, purpose] = (time.monotonic() - began) / effort
        for board, one in itertools.compress(zip(self.boards, tested, strict=True), wanted):
            board.add_probe(one, purpose)

    def _test(
        self, name: str, limits: Limits, episodes: int, ready: Any, effort: int = 1
    ) -> list[SeedResult]:
        """`ready()` gives the opponent."""
        key = hashlib.sha256(ascii((VERSION, name, limits, episodes, effort)).encode()).hexdigest()
        if (file := self.notes / f"test-{key[:32]}.json").exists():
            return [SeedResult(*one) for one in read_json(file)]
        tested = self.recorder.test(self.team, name, ready(), limits, episodes)
        self.notes.mkdir(exist_ok=True)
        write_whole(file, json.dumps(tested))
        if is_slow(self.opponents[name]):
            self.say(_progress([one.row for one in tested]))
        return tested

    def _has_time(self, name: str, purpose: str, effort: int, share: float) -> bool:
        """Whether that probe is likely to end within a `share` of the audit's time."""
        seconds = effort * self._seconds.get((name, purpose), 0)
        allowed = 60 * self.settings.minutes * len(self.boards)
        return time.monotonic() + seconds - self.began < share * allowed


def _other_limits(opponent: Opponent, limits: Limits) -> list[Limits]:
    """The points of the sweep, but for `limits` itself."""
    attack = opponent.attack
    budgets = {limits._replace(budget=round(limits.budget * share)) for share in BUDGET_SHARES}
    radii = {limits._replace(radius=limits.radius * share) for share in RADIUS_SHARES}
    points = (budgets if attack.uses_budget else set()) | (radii if attack.uses_radius else set())
    return sorted(points - {limits})


def _progress(rows: list[Row]) -> str:
    played = [row for row in rows if row["budget"] or row["radius"]] or rows
    limits = " and ".join(
        dict.fromkeys(f"{row['budget'] or row['radius'] or 0:g}" for row in played)
    )
    effort = f", effort {rows[0]['effort']}" if "effort" in rows[0] else ""
    if rows[0]["win_rate"] is None:
        score = f"return {np.mean([row['mean_return'] for row in played]):.1f}"
    else:
        score = f"wins {np.mean([row['win_rate'] for row in played]):.0%}"
    return f"{rows[0]['attack']} at {limits}{effort}: {score}"
