"""Attackers as points in a plane."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from jromance.analysis import plots
from jromance.analysis.plots import Looks
from jromance.analysis.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTTED = ["method", "attack", "seed", "place", "mean_return", "x", "y"]


class Drawing(NamedTuple):
    figure: "Figure"
    data: pd.DataFrame
    """The numbers that it shows."""


def attacker_map(study: Study, looks: Looks) -> Drawing | None:
    """The attackers on actions, placed by t-SNE of their behaviour. A run's own are hollow."""
    from sklearn.manifold import TSNE

    rows = study.attackers[study.attackers.kind == "actions"]
    if len(rows) < 3 or not np.ptp(vectors := np.stack(rows.behaviour), axis=0).any():
        return None
    points = TSNE(perplexity=min(15, (len(rows) - 1) / 2), random_state=0).fit_transform(vectors)
    harm = rows.mean_return.max() - rows.mean_return
    rows = rows.assign(x=points[:, 0], y=points[:, 1], size=8 + 32 * harm / (harm.max() or 1))
    figure, (axes,) = plots.panels(1, height=2.8)
    for (method, attack), own in rows.groupby(["method", "attack"], sort=False):
        colour, marker = looks[method]["color"], looks[method]["marker"]
        style = {"facecolors": "none" if attack == "own" else colour, "edgecolors": colour}
        label = f"{method}: {study.shown(attack)}"
        axes.scatter(own.x, own.y, own["size"], marker=marker, label=label, lw=0.7, **style)
    axes.set(xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    return Drawing(figure, rows[PLOTTED])


def pool_map(study: Study, looks: Looks) -> Drawing | None:
    """Each seed has an encoder of its own, so no two share a panel."""
    from matplotlib.colors import LinearSegmentedColormap, to_rgb
    from matplotlib.ticker import MaxNLocator
    from sklearn.decomposition import PCA

    rows = study.attackers[study.attackers.kind == "observations"]
    rows = rows[rows.seed == rows.groupby("method").seed.transform("min")]
    pools = [(method, own) for method, own in rows.groupby("method", sort=False) if len(own) > 1]
    if not pools:
        return None
    (figure, panels), plotted = plots.panels(len(pools), height=2.3), []
    for axes, (method, own) in zip(panels, pools, strict=True):
        with np.errstate(invalid="ignore"):  # Attackers that are all alike have no variance.
            x, y = PCA(2).fit_transform(np.stack(own.behaviour)).T
        colour = np.array(to_rgb(looks[method]["color"]))
        shades = LinearSegmentedColormap.from_list(
            "age", [0.4 * colour, colour, 0.75 + 0.25 * colour]
        )
        dots = axes.scatter(x, y, 22, 1 + own.place, cmap=shades, edgecolors="grey", lw=0.3)
        figure.colorbar(dots, label="order of arrival", ticks=MaxNLocator(integer=True))
        axes.set(xlabel="principal component 1", ylabel="principal component 2")
        axes.set_title(method if len(pools) > 1 else "")
        plotted.append(own.assign(x=x, y=y)[PLOTTED])
    return Drawing(figure, pd.concat(plotted))
