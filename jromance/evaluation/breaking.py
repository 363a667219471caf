"""The limit at which a team's score falls to half of its clean one, and the search for it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

FINE_ENOUGH = 1.5
"""A search for a radius ends once its two ends are within this ratio."""


class Point(NamedTuple):
    """A team's score under one attack at one limit."""

    attack: str
    threat: str | None
    limit: float
    score: float
    error: float
    """The standard error of the score."""
    effort: int = 1

    def is_below(self, other: "Point") -> bool:
        """Beyond sampling error. Many pairs are compared, so it takes three standard errors."""
        return other.score - self.score > 3 * math.hypot(self.error, other.error) + 1e-6


class Breaking(NamedTuple):
    value: float | None
    """None if the team never broke."""
    low: float
    high: float | None


def half_of(clean: float) -> float:
    """For a negative return, half as much again."""
    return clean - abs(clean) / 2


def bracket(points: Sequence[Point], attack: str, half: float) -> tuple[float, float]:
    """The least limit at which any attack broke the team, and before it the last that held.

    That a team holds under a weak attack says nothing, so for that only `attack` counts.
    """
    high = min((one.limit for one in points if one.score <= half), default=math.inf)
    held = (one.limit for one in points if one.attack == attack and one.limit < high)
    return max(held, default=0), high


def held(points: Sequence[Point], attack: str, half: float) -> tuple[float, list[float]]:
    """The last limit at which the team held by two standard errors, and those after it in doubt."""
    low = bracket(points, attack, half)[0]
    holding = [one for one in points if one.attack == attack and one.limit <= low]
    in_doubt = {one.limit for one in holding if one.score - 2 * one.error <= half}
    least = max({one.limit for one in holding} - in_doubt, default=0)
    return least, sorted(limit for limit in in_doubt if limit > least)


def next_budget(low: float, high: float, most: int) -> int | None:
    """The next budget to try between one that held and one that broke, if any."""
    if high == math.inf:
        return min(max(2 * int(low), 1), most) if low < most else None
    return int(low + high) // 2 if high - low > max(1, low // 8) else None


def next_radius(low: float, high: float, usual: float) -> float | None:
    """Radii from a ten-thousandth of the `usual` one to a thousand times it are tried."""
    if high == math.inf:
        wanted = 4 * low or usual
    elif high > FINE_ENOUGH * low:
        wanted = math.sqrt(low * high) or high / 4
    else:
        return None
    return float(f"{wanted:.3g}") if usual / 1e4 <= wanted <= usual * 1e3 else None


def breaking_limit(points: Sequence[Point], attack: str, clean: float) -> Breaking:
    """Where a line between the bracket's ends crosses half of `clean`, with an interval.

    The interval's ends are the nearest limits at which the team held, and broke, by two standard
    errors.
    """
    half = half_of(clean)
    low, high = bracket(points, attack, half)
    least = held(points, attack, half)[0]
    most = min((one.limit for one in points if one.score + 2 * one.error <= half), default=None)
    if high == math.inf:
        return Breaking(None, least, None)
    above, below = (
        min((one.score for one in points if one.limit == end), default=clean) for end in (low, high)
    )
    share = (above - half) / (above - below) if above > below else 0
    return Breaking(float(f"{low + (high - low) * share:.3g}"), least, most)
