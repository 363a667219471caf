"""What every figure shares: its size, its legend, and each method's look."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMN_INCHES = 3.4  # A column of a two-column paper, so that text prints at its stated size.
STYLE: Any = {
    **{"font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "legend.frameon": False},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.grid": True, "grid.alpha": 0.25},
    **{"lines.linewidth": 1.2, "lines.markersize": 3.5, "pdf.fonttype": 42},
    **{"figure.constrained_layout.h_pad": 0.07, "legend.handlelength": 3.2},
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
# For print in grey. The two lengths share no factor, so 40 lines each get a pair of their own.
MARKERS = "os^DvPX*"
DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (3, 1, 1, 1, 1, 1)))
Looks = dict[str, dict[str, Any]]
"""By label, Matplotlib's `color`, `marker` and `linestyle`."""


def looks(labels: Iterable[str]) -> Looks:
    """A method has the same colour in every report. Other labels take those that are free."""
    labels = list(dict.fromkeys(labels))
    taken = {label: METHOD_COLOURS.get(label.lower()) for label in labels}
    free = [colour for colour in PALETTE if colour not in taken.values()] * len(labels)
    return {
        label: {
            "color": taken[label] or free.pop(0),
            "marker": MARKERS[place % len(MARKERS)],
            "linestyle": DASHES[place % len(DASHES)],
        }
        for place, label in enumerate(labels)
    }


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """A context in which figures get the project's style."""
    import matplotlib  # Slow to import, and only needed at a run's end.

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, height: float = 1.9) -> tuple["Figure", list[Any]]:
    """One panel is as wide as a column. Several share a page's width, up to three across."""
    from matplotlib.figure import Figure

    across = count if count <= 3 else 2 if count == 4 else 3
    rows = -(-count // across)
    size = COLUMN_INCHES * min(across, 2), height * rows + 0.5
    figure = Figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(rows, across, place + 1) for place in range(count)]


def wrapped(title: str, inches: float) -> str:
    """Matplotlib's own wrapping reads dollar signs as mathematics, whatever the style says."""
    return textwrap.fill(title, int(14 * inches))


def score(rows: pd.DataFrame, is_wins: bool) -> pd.Series:
    """Wins in percent, or else the return."""
    return 100 * rows.win_rate.astype(float) if is_wins else rows.mean_return.astype(float)


def shared_legend(figure: "Figure", order: Iterable[str] = ()) -> None:
    """One entry for each label, below the panels. Those in `order` come first."""
    drawn = {
        artist.get_label(): artist
        for axes in figure.axes
        for artist in (*axes.lines, *axes.collections)
        if not str(artist.get_label()).startswith("_child") and artist.get_label()
    }
    if entries := {label: drawn[label] for label in order if label in drawn} | drawn:
        across = max(
            int(figure.get_figwidth() / (0.65 + 0.055 * max(len(str(one)) for one in entries))), 1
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
