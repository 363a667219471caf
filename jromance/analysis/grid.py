"""A table as data, and its cells from the scores of each seed."""

from typing import NamedTuple

import pandas as pd

from jromance.analysis.statistics import (
    FEWEST_TO_TEST,
    Bounds,
    Estimate,
    estimate,
    rank_sum_mark,
)

PAPERS_METHODS = ("romance", "romao")
LEGEND = "Means over seeds, with 95% intervals; the best of a column is bold."


class Cell(NamedTuple):
    estimate: Estimate
    seeds: int
    is_best: bool = False
    mark: str = ""


class Heading(NamedTuple):
    name: str
    limit: str = ""

    @property
    def text(self) -> str:
        """The name and the limit on one line."""
        return f"{self.name} ({self.limit})" if self.limit else self.name


Column = dict[str, Cell]
"""By method. One that was not tested has no cell."""


class Line(NamedTuple):
    method: str
    seeds: int
    cells: list[Cell | None]


class Table(NamedTuple):
    title: str
    env: str
    headings: list[Heading]
    blocks: dict[str, list[Line]]
    """Where the columns are maps, each attack has a block. Otherwise there is one, with no name."""
    note: str
    is_secondary: bool = False
    """It has returns, where there are wins too."""
    form: str = ".1f"


def column(rows: pd.DataFrame, bounds: Bounds, reference: str | None, form: str = ".1f") -> Column:
    """A cell from each method's `score`. With no `reference`, the rows do not compare."""
    scores = {str(method): own.score.to_numpy() for method, own in rows.groupby("method")}
    cells = {method: Cell(estimate(own, bounds), len(own)) for method, own in scores.items()}
    if reference is None:
        return cells
    theirs = scores.get(reference, [])
    return {
        method: cell._replace(mark=rank_sum_mark(scores[method], theirs) * (method != reference))
        for method, cell in with_best(cells, form).items()
    }


def with_best(cells: Column, form: str = ".1f") -> Column:
    """Flag the highest of several means, as the reader sees them."""
    means = {method: float(format(cell.estimate.mean, form)) for method, cell in cells.items()}
    return {
        method: cell._replace(is_best=len(cells) > 1 and means[method] == max(means.values()))
        for method, cell in cells.items()
    }


def lines(methods: list[str], columns: list[Column]) -> list[Line]:
    """A line for each of `methods` that has a cell."""
    found = {method: [one.get(method) for one in columns] for method in methods}
    return [
        Line(method, max(cell.seeds for cell in cells if cell), cells)
        for method, cells in found.items()
        if any(cells)
    ]


def chosen_reference(rows: pd.DataFrame, wanted: str | None) -> str:
    """The method that the marks compare with: the user's, or a paper's, or else the best."""
    means = rows.groupby("method").score.mean()
    papers = (one for name in PAPERS_METHODS for one in means.index if one.lower() == name)
    return str(wanted if wanted in means else next(papers, means.idxmax()))


def marks_note(columns: list[Column], reference: str) -> list[str]:
    """What the marks mean, or why there are none."""
    if any(cell.mark for one in columns for cell in one.values()):
        return [
            f"+, - and ≈: better than, worse than and not told apart from {reference} "
            "(exact rank-sum test, 0.05)."
        ]
    compares = any(len(one) > 1 for one in columns)
    return [f"Rank-sum marks need {FEWEST_TO_TEST} seeds a side."] * compares
