"""Line charts: from a row per seed to means with intervals, and from those to a figure."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jromance.analysis import plots
from jromance.analysis.plots import Looks, score
from jromance.analysis.statistics import student_width

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WINS, RETURN = "wins (%)", "return"
MOST_MARKERS = 8


def means(points: pd.DataFrame, x: str) -> pd.DataFrame:
    """A row for each `panel`, `method` and `x`. A panel in which no game is won has returns."""
    points = points.reset_index(drop=True)
    by_wins = points.win_rate.astype(float).groupby(points.panel).transform("max") > 0
    points = points.assign(
        measure=np.where(by_wins, WINS, RETURN),
        score=score(points, True).where(by_wins, score(points, False)),
    ).dropna(subset="score")
    groups = points.groupby(["panel", "measure", "method", x], sort=False).score
    found = groups.agg(mean="mean", deviation="std", seeds="count").reset_index()
    width = student_width(found.pop("deviation"), found.seeds)
    ends = pd.DataFrame({"low": found["mean"] - width, "high": found["mean"] + width})
    return found.join(ends.mask(found.measure == WINS, ends.clip(0, 100), axis=0))


def draw(data: pd.DataFrame, x: str, x_label: str, looks: Looks) -> "Figure":
    """The lines of `means`. A lone panel has no title: its y axis says what it shows."""
    count = data.panel.nunique()
    figure, panels = plots.panels(count)
    inches = figure.get_figwidth() / min(count, 3)
    for axes, (title, rows) in zip(panels, data.groupby("panel", sort=False), strict=True):
        for method, own in rows.sort_values(x).groupby("method", sort=False):
            every = -(-len(own) // MOST_MARKERS)
            # Staggered, so that lines that coincide all show their markers.
            marked = list(looks).index(method) % every, every
            axes.plot(own[x], own["mean"], label=method, markevery=marked, **looks[method])
            if "low" in own:
                colour = looks[method]["color"]
                axes.fill_between(own[x], own.low, own.high, color=colour, alpha=0.15, lw=0)
        measure = rows.measure.iloc[0]
        if count > 1:
            axes.set_title(plots.wrapped(title, inches))
        y_label = measure if count > 1 else f"{measure}\n{plots.wrapped(title, 2)}".strip()
        axes.set(xlabel=x_label, ylabel=y_label, ylim=(-3, 103) if measure == WINS else None)
        _scale(axes, x, rows[x])
    return figure


def _scale(axes: Any, x: str, values: pd.Series) -> None:
    from matplotlib.ticker import EngFormatter, NullLocator

    positive = values[values > 0]
    if x == "steps":
        axes.set_xlim(left=0)
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    elif x == "effort" or (x == "radius" and positive.max() > 30 * positive.min()):
        if x == "effort":
            axes.set_xscale("log", base=2)
        else:
            axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
            axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.locator_params("x", integer=x != "radius", steps=[1, 2, 4, 5, 10], nbins=6)
