"""Intervals, which are always over training seeds and never over episodes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

FEWEST_TO_TEST = 4  # With three seeds a side, no outcome has a chance below 0.1.
MOST_TO_COUNT = 100  # Beyond so many seeds in all, the normal approximation is close.
RESAMPLES = 10_000
Bounds = tuple[float, float]
PERCENT, POSITIVE, UNBOUNDED = (0.0, 100.0), (0.0, math.inf), (-math.inf, math.inf)


class Estimate(NamedTuple):
    """A mean and its 95% interval. One seed has no interval."""

    mean: float
    low: float | None = None
    high: float | None = None
    half_width: float | None = None
    """Only for Student's interval, where neither end is cut."""

    def text(self, form: str = ".1f") -> str:
        """Such as "60.0 ± 5.0", or "98.0 [93.0, 100.0]" for an interval that is lopsided."""
        mean = format(self.mean, form)
        if self.half_width is not None:
            return f"{mean} ± {self.half_width:{form}}"
        return mean if self.low is None else f"{mean} [{self.low:{form}}, {self.high:{form}}]"


def student_width(deviation: Any, seeds: Any) -> Any:
    """Half of Student's 95% interval for a mean, from the sample's standard deviation."""
    return stdtrit(seeds - 1, 0.975) * deviation / np.sqrt(seeds)


def estimate(per_seed: ArrayLike, bounds: Bounds = UNBOUNDED) -> Estimate:
    """The mean with Student's interval, cut where the score itself must end."""
    values = np.asarray(per_seed, float)
    if len(values) < 2:
        return Estimate(float(values.mean()))
    mean, width = float(values.mean()), float(student_width(values.std(ddof=1), len(values)))
    low, high = max(mean - width, bounds[0]), min(mean + width, bounds[1])
    return Estimate(mean, low, high, width if (low, high) == (mean - width, mean + width) else None)


def mean_over_maps(per_map: Sequence[ArrayLike]) -> Estimate:
    """Each map counts equally. The interval is a percentile bootstrap of each map's seeds."""
    maps = [np.asarray(one, float) for one in per_map]
    mean = float(np.mean([one.mean() for one in maps]))
    if min(map(len, maps)) < 2:
        return Estimate(mean)
    random = np.random.default_rng(0)
    means = np.mean([random.choice(one, (RESAMPLES, len(one))).mean(1) for one in maps], 0)
    return Estimate(mean, *np.percentile(means, [2.5, 97.5]).tolist())


def rank_sum_mark(per_seed: ArrayLike, reference: ArrayLike) -> str:
    """ROMANCE's marks: + or - if the exact two-sided test tells it from the reference, else ≈."""
    ours, theirs = np.asarray(per_seed, float), np.asarray(reference, float)
    if min(len(ours), len(theirs)) < FEWEST_TO_TEST:
        return ""
    below, above = rank_sum_tails(ours, theirs)
    return "≈" if 2 * min(below, above) >= 0.05 else "+" if above < below else "-"


def rank_sum_tails(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The chances of a sum of ranks as low as ours, and as high, if the sides were drawn by lot.

    Win rates often tie, and SciPy's exact test takes no account of ties.
    """
    from scipy.stats import mannwhitneyu, rankdata  # Slow to import; only a report needs them.

    if len(ours) + len(theirs) > MOST_TO_COUNT:
        tests = (
            mannwhitneyu(ours, theirs, alternative=side, method="asymptotic")
            for side in ("less", "greater")
        )
        below, above = np.nan_to_num([test.pvalue for test in tests], nan=1)
        return below, above
    ranks = (2 * rankdata(np.concatenate([ours, theirs]))).astype(int)  # Tied ranks end in a half.
    ways = np.zeros((len(ours) + 1, ranks.sum() + 1))  # To pick so many values with such a sum.
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank]
    chances, total = ways[-1] / ways[-1].sum(), ranks[: len(ours)].sum()
    return chances[: total + 1].sum(), chances[total:].sum()
