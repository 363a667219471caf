"""The signs that an audit's figures are too high."""

import itertools
from collections.abc import Iterator, Sequence

from jromance.evaluation.breaking import Point, half_of

LEAST_GAIN = 0.03
"""As a share of all episodes, or of the clean return."""
SETTLING_EFFORT = 16
"""A planner has been seen to gain nothing from effort 1 to 4, and then 20 points by 16."""
SEARCHERS = ("planner", "planner-any", "planner-obs", "pgd")


def has_settled(curve: Sequence[float], unit: float, floor: float | None, doublings: int) -> bool:
    """Whether the last `doublings` of a planner's effort gained under `LEAST_GAIN` between them.

    One is weak evidence: a search may find nothing new, and then a far better opening.
    """
    if floor is not None and min(curve) - floor < LEAST_GAIN * unit:
        return True
    return len(curve) > doublings and min(curve[:-doublings]) - min(curve) < LEAST_GAIN * unit


def signs(
    clean: Point, points: Sequence[Point], unbounded: Sequence[Point], can_win: bool
) -> Iterator[tuple[str, str]]:
    """(check, message) for one seed. `clean` is a win rate if the team ever wins."""
    if can_win and clean.score < 0.5:
        wins = f"the team wins only {clean.score:.0%} unattacked"
        yield "clean", f"{wins}, so these figures say little of its robustness"
    for attack in SEARCHERS:
        own = sorted((one for one in points if one.attack == attack), key=lambda one: one.limit)
        for small, large in itertools.combinations(own, 2):
            if small.limit < large.limit and small.effort == large.effort and small.is_below(large):
                less = f"{attack} does less harm at {large.limit:g} than at {small.limit:g}"
                yield "limit", f"{less}, so it misses attacks that exist"
                break
    for point in unbounded:
        if point.score > half_of(clean.score):
            fails = f"{point.attack} fails even with no limit"
            yield "unbounded", f"{fails}, so it cannot be relied on against this team"
    blind = [one for one in points if one.attack.startswith(("obs-mode", "black-box"))]
    for pgd in (one for one in points if one.attack == "pgd"):
        if better := [one for one in blind if one.limit <= pgd.limit and one.is_below(pgd)]:
            beats = f"{better[0].attack}, which uses no gradient, beats pgd at {pgd.limit:g}"
            yield "gradients", f"{beats}, so the team's gradients mislead"
            break
