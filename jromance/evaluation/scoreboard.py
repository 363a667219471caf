"""What an audit has found out about one seed, and what it makes of that."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jromance.evaluation import breaking, distrust
from jromance.evaluation.breaking import Point
from jromance.evaluation.evaluator import Limits
from jromance.evaluation.recorder import SeedResult
from jromance.utils.types import Row
from jromance_envs import EnvSpec


@dataclasses.dataclass
class Scoreboard:
    spec: EnvSpec
    limits: Limits
    results: dict[str, SeedResult] = dataclasses.field(default_factory=dict)
    """Each attack at the limits. A planner's is its lowest over the efforts."""
    sweep: list[SeedResult] = dataclasses.field(default_factory=list)
    probes: list[SeedResult] = dataclasses.field(default_factory=list)
    """The planners' efforts, the searches for breaking limits, and the unbounded attacks."""

    def add_probe(self, tested: SeedResult, purpose: str) -> None:
        """Keep a probe. One of a planner's effort also updates that planner's result."""
        self.probes.append(tested._replace(row=tested.row | {"purpose": purpose}))
        if purpose == "effort":
            name = tested.row["attack"]
            ladder = [one for one in self._probes("effort") if one.row["attack"] == name]
            points = list(map(self._point, ladder))
            row, episodes = min(
                ladder, key=lambda one: (self._point(one).score, one.row["mean_return"])
            )
            row = {field: value for field, value in row.items() if field != "purpose"}
            row["highest_effort"] = tested.row["effort"]
            # Until then, only a team that is beaten settles the matter.
            is_early = tested.row["effort"] < distrust.SETTLING_EFFORT
            row["has_settled"] = self._has_settled(points, len(points) if is_early else 2)
            self.results[name] = SeedResult(row, episodes)

    def is_beaten_by(self, attack: str) -> bool:
        """Whether that attack has left the team next to no wins at the limits."""
        return self.by_wins and self.results[attack].row["win_rate"] < distrust.LEAST_GAIN

    def next_limit(self, attack: str, threat: str, effort: int) -> float | None:
        """Where `attack` should play next in its search for the breaking limit, if anywhere.

        Once the bracket is narrow, a lower end that is in doubt gets one try beneath it. Then that
        end is tried at `effort`, unless effort has stopped gaining there.
        """
        points = self._points(threat)
        low, high = breaking.bracket(points, attack, self._half)
        if high == math.inf and self._fails_unbounded(attack):
            return None
        if wanted := self._between(threat, low, high):
            return wanted
        least, in_doubt = breaking.held(points, attack, self._half)
        if len(in_doubt) == 1 and not least and (wanted := self._between(threat, 0, low)):
            return wanted
        ladder = self._ladder(attack, threat, low)
        is_done = not ladder or ladder[-1].effort >= effort or self._has_settled(ladder, 1)
        return None if is_done else low

    def breaking_limit(self, threat: str, searchers: Sequence[str]) -> Row:
        """The row of a threat's breaking limit."""
        points, attack = self._points(threat), self._searcher(threat, searchers)
        ladder = self._ladder(attack, threat, breaking.bracket(points, attack, self._half)[0])
        is_radius = threat == "observations"
        return {
            "threat": threat,
            "limit": "radius" if is_radius else "budget",
            "seed": self.results["none"].row["seed"],
            **breaking.breaking_limit(points, attack, self._clean.score)._asdict(),
            "attack": attack,
            "effort": ladder[-1].effort if ladder else None,
            "measure": "win_rate" if self.by_wins else "mean_return",
            "norm": self.limits.norm if is_radius else None,
            "victims": self.limits.victims if is_radius else None,
        }

    def warnings(self, searchers: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
        """(check, message). `searchers` are those of each threat's breaking limit."""
        unbounded = list(map(self._point, self._probes("unbounded")))
        yield from distrust.signs(self._clean, self._points(), unbounded, self.by_wins)
        if self.spec.can_win and not self.by_wins:
            yield "clean", "the team never wins unattacked, so breaking limits go by the return"
        yield from (("cap", message) for message in self._still_gaining())
        for threat, names in searchers.items():
            attack = self._searcher(threat, names)
            low = breaking.bracket(self._points(threat), attack, self._half)[0]
            ladder = self._ladder(attack, threat, low)
            if len(ladder) > 1 and not self._has_settled(ladder, 1):
                gaining = f"{attack} was still gaining at {low:g}, so the breaking limit"
                yield "cap", f"{gaining} may be too high; raise --minutes"

    def _between(self, threat: str, low: float, high: float) -> float | None:
        if threat == "observations":
            return breaking.next_radius(low, high, self.limits.radius or 1)
        return breaking.next_budget(low, high, self.spec.num_agents * self.spec.max_steps)

    def _fails_unbounded(self, attack: str) -> bool:
        """Then no larger limit is worth trying. The free planner speaks for the other one too."""
        names = {attack, "planner-any"} if attack == "planner" else {attack}
        points = map(self._point, self._probes("unbounded"))
        return any(one.attack in names and one.score > self._half for one in points)

    def _still_gaining(self) -> Iterator[str]:
        """A learned search counts only if it is near a worst case that could still fall."""
        points = list(map(self._point, self.results.values()))
        for (row, _), point in zip(self.results.values(), points, strict=True):
            rivals = (one for one in points if one.threat == point.threat)
            worst = min(rivals, key=lambda one: one.score)
            if self.by_wins and worst.score < distrust.LEAST_GAIN:
                continue
            if row.get("has_settled") is False:
                unsettled = f"{row['attack']} had not settled at effort {row['highest_effort']}"
                yield f"{unsettled}; raise --minutes or --max-effort"
            if row.get("converged") is False and not worst.is_below(point):
                yield f"{row['attack']} was still gaining at its cap; raise --search.steps"

    def _searcher(self, threat: str, searchers: Sequence[str]) -> str:
        """A later one that ran out of time before the team held has no bracket of its own."""
        points = self._points(threat)
        has_bracket = [
            name
            for name in searchers
            if breaking.bracket(points, name, self._half)[0] or not self.next_limit(name, threat, 1)
        ]
        return has_bracket[-1] if has_bracket else searchers[0]

    def _ladder(self, attack: str, threat: str, limit: float) -> list[Point]:
        own = {one for one in self._points(threat) if (one.attack, one.limit) == (attack, limit)}
        return sorted(own, key=lambda one: one.effort)

    def _has_settled(self, ladder: Sequence[Point], doublings: int) -> bool:
        curve = [one.score for one in ladder]
        if self.by_wins:
            return distrust.has_settled(curve, 1, 0, doublings)
        unit = abs(self._clean.score) or self.spec.return_scale
        return distrust.has_settled(curve, unit, None, doublings)

    @property
    def by_wins(self) -> bool:
        """Whether the team is judged by its wins, which it is if it ever wins unattacked."""
        return bool(self.results["none"].row["win_rate"])

    @property
    def _clean(self) -> Point:
        return self._point(self.results["none"])

    @property
    def _half(self) -> float:
        return breaking.half_of(self._clean.score)

    def _probes(self, *purposes: str) -> list[SeedResult]:
        return [one for one in self.probes if one.row["purpose"] in purposes]

    def _points(self, threat: str | None = None) -> list[Point]:
        """Those of attacks with one limit, and within `threat` if it is given."""
        tested = [*self.results.values(), *self.sweep, *self._probes("effort", "breaking")]
        points = [self._point(one) for one in tested if "max_forced" not in one.row]
        within = {threat, "paper's actions"} if threat == "any actions" else {threat}
        return [one for one in points if one.limit and (threat is None or one.threat in within)]

    def _point(self, tested: SeedResult) -> Point:
        row, count = tested.row, tested.row["episodes"]
        if self.by_wins:
            # Two more wins and losses keep the error above 0 when every episode ends alike.
            score, smoothed = row["win_rate"], (row["win_rate"] * count + 2) / (count + 4)
            error = math.sqrt(smoothed * (1 - smoothed) / (count + 4))
        else:
            score = row["mean_return"]
            error = float(np.std(tested.episodes["return"])) / math.sqrt(count)
        limit = row["budget"] or row["radius"] or 0
        return Point(row["attack"], row["threat"], limit, score, error, row.get("effort", 1))
