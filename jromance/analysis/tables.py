"""Methods against attacks: means, intervals and marks, as data."""

from typing import NamedTuple

import pandas as pd

from jromance.analysis.order import by_number
from jromance.analysis.plots import score
from jromance.analysis.statistics import FEWEST_TO_TEST, half_width, rank_sum_mark
from jromance.analysis.study import Study
from jromance.analysis.terminal import breaking_text
from jromance.analysis.worst import LIMITS, ball_text, limit_text, worst_cases

PAPERS_METHODS = ("romance", "romao")


class Cell(NamedTuple):
    mean: float
    half_width: float | None
    seeds: int
    is_best: bool
    mark: str
    form: str = ".1f"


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
    is_secondary: bool = False
    """It has returns, where there are wins too."""


def tables(study: Study, reference: str | None = None) -> list[Table]:
    """The worst cases and breaking limits, then each kind of attack. Wins come before returns."""
    scores = [
        _table(study, title, rows, is_wins, reference)
        for is_wins in ([True, False] if study.can_win else [False])
        for title, rows in _parts(study, "win_rate" if is_wins else "mean_return").items()
    ]
    return scores[:1] + ([_breaking_table(study)] if len(study.breaking) else []) + scores[1:]


def _breaking_table(study: Study) -> Table:
    """Of two audits, the lower limit counts. If a team never broke, the last that it held does."""
    rows = study.breaking
    balls = list(map(ball_text, rows.norm, rows.victims))
    by_return = ((rows.measure == "mean_return") & study.can_win).map(
        {True: ", by return", False: ""}
    )
    threats = rows.threat + balls + by_return
    rows = rows.assign(threat=threats, score=rows.value.fillna(rows.low).astype(float))
    rows = rows.loc[sorted(rows.groupby(["method", "threat", "seed"]).score.idxmin())]
    columns = [
        Column(threat, limit, _cells(own, "", is_shared=True, form=".3g"))
        for (threat, limit), own in rows.groupby(["threat", "limit"], sort=False)
    ]
    notes = ["Where the score falls to half of the clean one. Mean ± 95% interval over seeds."]
    for method, own in rows.groupby("method", sort=False):
        if own.seed.nunique() == 1 or own.value.isna().any():
            found = "; ".join(map(breaking_text, own.to_dict("records")))
            notes.append(f"The searches for {method}: {found}.")
    seeds = rows.groupby("method", sort=False).seed.nunique().to_dict()
    return Table("Breaking limits", study.env, seeds, columns, " ".join(notes))


def _parts(study: Study, measure: str) -> dict[str, pd.DataFrame]:
    rows, per = study.results, ["method", "seed"]
    clean, attacked = rows[rows.attack == "none"], rows[rows.attack != "none"]
    is_on_observations = attacked.radius.notna() & attacked.budget.isna()
    # Only an audit has looked for the worst case. Anywhere else, it would flatter.
    tested = ["method", "seed", *LIMITS, attacked.threat.str.replace(r"^[^(]*", "", regex=True)]
    is_audited = attacked.groupby(tested, dropna=False).is_audit.transform("any")
    others = pd.concat([one for one in (study.sweep, study.probes) if len(one)] or [study.sweep])
    worst = worst_cases(attacked.loc[is_audited.astype(bool)], others, per, measure)
    is_changed = attacked.threat == "changed game"
    parts = {
        "Worst case": worst.assign(
            attack=worst.threat, max_attacked_steps=None, trained_against=None
        ),
        "Attacks on actions": attacked[~is_on_observations & ~is_changed],
        "Attacks on observations": attacked[is_on_observations],
        "Changed games": attacked[is_changed],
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
            "" if cell.threat.isin(["", "changed game"]).all() else limit_text(*limits),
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
    familiar = rows[rows.attack != "own"].dropna(subset="trained_against")
    notes += [
        f"{method} trained against {attack}."
        for method, attack in familiar.groupby(["method", "attack"]).groups
        if "against " not in method
    ]
    if len(suites := rows.suite.dropna().unique()):
        notes.append(f"Audit suite {' and '.join(suites)}.")
    if "own" in set(rows.attack):
        notes.append(
            "Under own, each team meets the attackers that it trained with, so rows do not compare."
        )
    for attack, cell in rows.dropna(subset="max_attacked_steps").groupby("attack"):
        forced, steps = cell.max_forced.fillna(cell.max_spent).max(), cell.max_attacked_steps.max()
        notes.append(f"{attack} forced up to {forced:g} actions, on up to {steps:g} steps.")
    title = f"{title}, {'win %' if is_wins else 'return'}"
    return Table(title, study.env, seeds, columns, " ".join(notes), study.can_win and not is_wins)


def _cells(
    rows: pd.DataFrame, reference: str, is_shared: bool, form: str = ".1f"
) -> dict[str, Cell]:
    scores = {str(method): own.score.to_numpy() for method, own in rows.groupby("method")}
    compares = is_shared and len(scores) > 1
    # As the reader sees them.
    means = {method: float(format(values.mean(), form)) for method, values in scores.items()}
    return {
        method: Cell(
            float(values.mean()),
            half_width(values),
            len(values),
            compares and means[method] == max(means.values()),
            rank_sum_mark(values, scores.get(reference, []))
            if compares and method != reference
            else "",
            form,
        )
        for method, values in scores.items()
    }
