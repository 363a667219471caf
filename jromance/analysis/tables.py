"""Methods against attacks: means, intervals and marks, as data."""

from typing import NamedTuple

import pandas as pd

from jromance.analysis.drawing import score
from jromance.analysis.order import by_number
from jromance.analysis.statistics import FEWEST_TO_TEST, half_width, rank_sum_mark
from jromance.analysis.study import Study
from jromance.analysis.worst import LIMITS, limit_text, worst_cases

PAPERS_METHODS = ("romance", "romao")


class Cell(NamedTuple):
    mean: float
    half_width: float | None
    seeds: int
    is_best: bool
    mark: str


class Column(NamedTuple):
    attack: str
    limit: str
    cells: dict[str, Cell]
    """By method. One that was not tested has none."""


class Table(NamedTuple):
    title: str
    env: str
    seeds: dict[str, int]
    """By method, in the rows' order."""
    columns: list[Column]
    note: str


def tables(study: Study, reference: str | None = None) -> list[Table]:
    """The worst cases, then the attacks of each kind. Wins come before returns."""
    return [
        _table(study, title, rows, is_wins, reference)
        for is_wins in ([True, False] if study.can_win else [False])
        for title, rows in _parts(study, "win_rate" if is_wins else "mean_return").items()
    ]


def _parts(study: Study, measure: str) -> dict[str, pd.DataFrame]:
    rows, per = study.results, ["method", "seed"]
    clean, attacked = rows[rows.attack == "none"], rows[rows.attack != "none"]
    is_on_observations = attacked.radius.notna() & attacked.budget.isna()
    # Only an audit has looked for the worst case. Anywhere else, it would flatter.
    is_audited = attacked.groupby(["method", "seed", *LIMITS], dropna=False).is_audit.transform(
        "any"
    )
    worst = worst_cases(attacked.loc[is_audited.astype(bool)], study.sweep, per, measure)
    parts = {
        "Worst case": worst.assign(attack="worst"),
        "Attacks on actions": attacked[~is_on_observations],
        "Attacks on observations": attacked[is_on_observations],
    }
    return {
        title: pd.concat([clean[clean.method.isin(part.method)], part])
        for title, part in parts.items()
        if len(part)
    } or {"No attack": clean}


def _table(
    study: Study, title: str, rows: pd.DataFrame, is_wins: bool, reference: str | None
) -> Table:
    rows = rows.assign(score=score(rows, is_wins))
    seeds = (
        rows.groupby("method").seed.nunique().reindex(study.methods).dropna().astype(int).to_dict()
    )
    if reference not in seeds:
        best = rows.groupby("method").score.mean().idxmax()
        reference = next((method for method in PAPERS_METHODS if method in seeds), best)
    places = {attack: place for place, attack in enumerate(by_number(rows.attack))}
    rows = rows.assign(place=rows.attack.map(places)).sort_values(["place", *LIMITS], kind="stable")
    columns = [
        Column(
            attack,
            "" if attack == "none" else limit_text(*limits),
            _cells(cell, str(reference), is_shared=attack != "own"),
        )
        for (attack, *limits), cell in rows.groupby(["attack", *LIMITS], sort=False, dropna=False)
    ]
    notes = ["Mean ± 95% interval over seeds; the best of a column is bold."]
    if any(cell.mark for column in columns for cell in column.cells.values()):
        notes.append(
            f"+, - and ≈: better than, worse than and not told apart from {reference} "
            "(exact rank-sum test, 0.05)."
        )
    elif len(seeds) > 1:
        notes.append(f"Rank-sum marks need {FEWEST_TO_TEST} seeds a side.")
    if len(seeds) > 1 and len(uncounted := rows.method[rows.is_undercounted.astype(bool)].unique()):
        notes.append(
            f"{', '.join(uncounted)} also played steps to measure attackers, which the release "
            "that trained it did not count."
        )
    if "own" in set(rows.attack):
        notes.append(
            "Under own, each team meets the attackers that it trained with, so rows do not compare."
        )
    for attack, cell in rows.dropna(subset="max_attacked_steps").groupby("attack"):
        forced, steps = cell.max_forced.fillna(cell.max_spent).max(), cell.max_attacked_steps.max()
        notes += [f"{attack} forced up to {forced:g} actions, on up to {steps:g} steps."] * (
            attack != "worst"
        )
    return Table(
        f"{title}, {'win %' if is_wins else 'return'}", study.env, seeds, columns, " ".join(notes)
    )


def _cells(rows: pd.DataFrame, reference: str, is_shared: bool) -> dict[str, Cell]:
    scores = {str(method): own.score.to_numpy() for method, own in rows.groupby("method")}
    compares = is_shared and len(scores) > 1
    best = max(round(values.mean(), 1) for values in scores.values())  # As the reader sees it.
    return {
        method: Cell(
            float(values.mean()),
            half_width(values),
            len(values),
            compares and round(values.mean(), 1) == best,
            rank_sum_mark(values, scores.get(reference, []))
            if compares and method != reference
            else "",
        )
        for method, values in scores.items()
    }
