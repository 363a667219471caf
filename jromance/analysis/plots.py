"""What every figure shares: its size, its colours, and a mean with its band."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from jromance.analysis.statistics import half_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMN_INCHES = 3.4  # A column of a two-column paper, so that text prints at its stated size.
STYLE: Any = {
    **{"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "legend.frameon": False},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25},
    **{"lines.linewidth": 1.3, "lines.markersize": 3, "pdf.fonttype": 42},
    "figure.constrained_layout.h_pad": 0.07,
    # A name with dollar signs stays text, whatever a user's matplotlibrc says.
    **{"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False},
}
# Okabe and Ito's colours, then Tol's, which readers with colour blindness can tell apart.
PALETTE = (
    *("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#332288", "#999933"),
    *("#882255", "#44AA99", "#661100", "#AA4499"),
)
METHOD_COLOURS = {
    "vanilla": "#555555",
    **dict(zip(("romance", "rap", "rarl", "random", "wall", "league"), PALETTE, strict=False)),
    **dict(zip(("romao", "one-agent", "random-obs", "random-sparse"), PALETTE[6:], strict=False)),
}


def colours(labels: Iterable[str]) -> dict[str, str]:
    """A method has the same colour in every report. Other labels take those that are free."""
    labels = list(dict.fromkeys(labels))
    taken = {label: METHOD_COLOURS[label] for label in labels if label in METHOD_COLOURS}
    free = [colour for colour in PALETTE if colour not in taken.values()] * len(labels)
    return {label: taken.get(label) or free.pop(0) for label in labels}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """A context in which figures get the project's style."""
    import matplotlib  # Slow to import, and only needed at a run's end.

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, height: float = 2.1, across: int = 2) -> tuple["Figure", list[Any]]:
    """A column's width for each panel."""
    from matplotlib.figure import Figure

    rows, across = -(-count // across), min(count, across)
    figure = Figure(figsize=(COLUMN_INCHES * across, height * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, across, place + 1) for place in range(count)]


def wrapped(title: str, inches: float = COLUMN_INCHES) -> str:
    """Matplotlib's own wrapping reads dollar signs as mathematics, whatever the style says."""
    return textwrap.fill(title, int(12 * inches))


def band(axes: Any, x: pd.Series, y: pd.Series, **style: Any) -> None:
    """The mean of `y` at each `x`, with its 95% interval over seeds."""
    groups = y.dropna().groupby(x)
    if not len(groups):
        return
    mean, width = groups.mean(), groups.apply(half_width).astype(float)
    (line,) = axes.plot(mean.index, mean, **{"marker": "o" if len(mean) < 12 else ""} | style)
    axes.fill_between(
        mean.index, mean - width, mean + width, color=line.get_color(), alpha=0.15, lw=0
    )


def label_score(axes: "Axes", can_win: bool) -> None:
    """Label the y axis for wins or for returns."""
    axes.set(ylabel="wins (%)" if can_win else "return", ylim=(-3, 103) if can_win else None)


def score(rows: pd.DataFrame, can_win: bool, prefix: str = "") -> pd.Series:
    """Wins in percent, or else the return. `prefix` picks a test in a run's metrics."""
    if can_win:
        return 100 * rows[f"{prefix}_win_rate" if prefix else "win_rate"].astype(float)
    return rows[f"{prefix}_return" if prefix else "mean_return"].astype(float)


def shared_legend(figure: "Figure") -> None:
    """One entry for each label, below the panels."""
    entries = {
        artist.get_label(): artist
        for axes in figure.axes
        for artist in (*axes.lines, *axes.collections)
        if not str(artist.get_label()).startswith("_child") and artist.get_label()
    }
    if entries:
        across = max(
            int(figure.get_figwidth() / (0.5 + 0.055 * max(len(str(one)) for one in entries))), 1
        )
        legend = figure.legend(
            entries.values(), ["-"] * len(entries), loc="outside lower center", ncols=across
        )
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set_text(label)  # Passed directly, a label that starts with "_" would be hidden.
        figure.set_figheight(figure.get_figheight() + 0.15 * (-(-len(entries) // across) - 1))


def rendered(figure: "Figure", kind: str = "png") -> bytes:
    """The figure as the bytes of a PNG or PDF file."""
    content = io.BytesIO()
    figure.savefig(
        content, format=kind, dpi=220, metadata={"CreationDate": None} if kind == "pdf" else None
    )
    return content.getvalue()
