"""Intervals, which are always over training seeds and never over episodes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

FEWEST_TO_TEST = 4  # With three seeds a side, no outcome has a chance below 0.1.
MOST_TO_COUNT = 100  # Beyond so many seeds in all, the normal approximation is close.


def half_width(per_seed: ArrayLike) -> float | None:
    """Half of Student's 95% interval for the mean. One seed has none."""
    values = np.asarray(per_seed, float)
    if len(values) < 2:
        return None
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))


def mean_and_interval(per_seed: ArrayLike) -> str:
    """The mean over seeds as text, with its interval if there are several."""
    mean, width = np.asarray(per_seed, float).mean(), half_width(per_seed)
    return f"{mean:.1f}" if width is None else f"{mean:.1f} ± {width:.1f}"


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
