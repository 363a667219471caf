"""Attackers as points in a plane."""

from typing import TYPE_CHECKING

import numpy as np

from jromance.analysis import plots
from jromance.analysis.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARKERS = "os^DvP*X"


def attacker_map(study: Study, colours: dict[str, str]) -> "Figure | None":
    """The attackers on actions, placed by t-SNE of their behaviour."""
    from sklearn.manifold import TSNE

    rows = study.attackers[study.attackers.kind == "actions"]
    if len(rows) < 3 or not np.ptp(vectors := np.stack(rows.behaviour), axis=0).any():
        return None
    points = TSNE(perplexity=min(15, (len(rows) - 1) / 2), random_state=0).fit_transform(vectors)
    harm = rows.mean_return.max() - rows.mean_return
    rows = rows.assign(x=points[:, 0], y=points[:, 1], size=8 + 32 * harm / (harm.max() or 1))
    figure, (axes,) = plots.panels(1, height=2.8)
    markers = dict(zip(rows.attack.unique(), MARKERS * len(rows), strict=False))
    for (method, attack), own in rows.groupby(["method", "attack"], sort=False):
        style = {"color": colours[method], "marker": markers[attack], "alpha": 0.75, "lw": 0}
        axes.scatter(own.x, own.y, own["size"], label=f"{method}: {attack}", **style)
    axes.set(xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    return figure


def pool_map(study: Study, colours: dict[str, str]) -> "Figure | None":
    """Each seed has an encoder of its own, so no two share a panel."""
    from matplotlib.colors import LinearSegmentedColormap, to_rgb
    from matplotlib.ticker import MaxNLocator
    from sklearn.decomposition import PCA

    rows = study.attackers[study.attackers.kind == "observations"]
    rows = rows[rows.seed == rows.groupby("method").seed.transform("min")]
    pools = [(method, own) for method, own in rows.groupby("method", sort=False) if len(own) > 1]
    if not pools:
        return None
    figure, panels = plots.panels(len(pools), height=2.3)
    for axes, (method, own) in zip(panels, pools, strict=True):
        with np.errstate(invalid="ignore"):  # Attackers that are all alike have no variance.
            x, y = PCA(2).fit_transform(np.stack(own.behaviour)).T
        colour = np.array(to_rgb(colours[method]))
        shades = LinearSegmentedColormap.from_list(
            "age", [0.4 * colour, colour, 0.75 + 0.25 * colour]
        )
        dots = axes.scatter(x, y, 22, 1 + own.place, cmap=shades, edgecolors="grey", lw=0.3)
        figure.colorbar(dots, label="order of arrival", ticks=MaxNLocator(integer=True))
        axes.set(
            title=f"{method}, seed {own.seed.iloc[0]}",
            xlabel="principal component 1",
            ylabel="principal component 2",
        )
    return figure
