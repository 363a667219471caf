"""Intervals, which are always over training seeds and never over episodes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def half_width(per_seed: ArrayLike) -> float | None:
    """Half of Student's 95% interval for the mean. One seed has none."""
    values = np.asarray(per_seed, float)
    if len(values) < 2:
        return None
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))


def mean_and_interval(per_seed: ArrayLike) -> str:
    mean, width = np.asarray(per_seed, float).mean(), half_width(per_seed)
    return f"{mean:.1f}" if width is None else f"{mean:.1f} ± {width:.1f}"
