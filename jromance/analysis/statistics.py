"""Intervals, which are always over training seeds and never over episodes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

FEWEST_TO_TEST = 4  # With three seeds a side, no outcome has a chance below 0.1.


def half_width(per_seed: ArrayLike) -> float | None:
    """Half of Student's 95% interval for the mean. One seed has none."""
    values = np.asarray(per_seed, float)
    if len(values) < 2:
        return None
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))


def mean_and_interval(per_seed: ArrayLike) -> str:
    mean, width = np.asarray(per_seed, float).mean(), half_width(per_seed)
    return f"{mean:.1f}" if width is None else f"{mean:.1f} ± {width:.1f}"


def rank_sum_mark(per_seed: ArrayLike, reference: ArrayLike) -> str:
    """ROMANCE's marks: + or - if the exact two-sided test tells it from the reference, else ≈."""
    from scipy.stats import mannwhitneyu  # Slow to import, and only a report needs it.

    ours, theirs = np.asarray(per_seed, float), np.asarray(reference, float)
    if min(len(ours), len(theirs)) < FEWEST_TO_TEST:
        return ""
    result = mannwhitneyu(ours, theirs, method="exact")
    if result.pvalue >= 0.05:
        return "≈"
    return "+" if result.statistic > len(ours) * len(theirs) / 2 else "-"
