"""One environment's tables of methods against attacks."""

from collections.abc import Iterator

import pandas as pd

from jromance.analysis import grid
from jromance.analysis.grid import Heading, Table
from jromance.analysis.parts import CROSS_PLAY, parts
from jromance.analysis.statistics import PERCENT, POSITIVE, UNBOUNDED
from jromance.analysis.study import Study
from jromance.analysis.terminal import breaking_text
from jromance.analysis.worst import ball_text


def tables(study: Study, reference: str | None = None) -> list[Table]:
    """The worst cases and breaking limits, then each kind of attack. Wins come before returns."""
    scores = [
        _table(study, title, rows, is_wins, reference)
        for is_wins in ([True, False] if study.can_win else [False])
        for title, rows in parts(study, is_wins).items()
    ]
    return scores[:1] + ([_breaking_table(study)] if len(study.breaking) else []) + scores[1:]


def disclosures(rows: pd.DataFrame) -> Iterator[str]:
    """What a reader must know of these rows to compare them."""
    uncounted = rows.method[rows.is_undercounted.astype(bool)].unique()
    if rows.method.nunique() > 1 and len(uncounted):
        yield (
            f"{', '.join(uncounted)} also played steps to measure attackers, which the release "
            "that trained it did not count."
        )
    familiar = rows[rows.attack != "own"].dropna(subset="trained_against")
    for method, attack in familiar.groupby(["method", "attack"]).groups:
        if "against " not in method:
            yield f"{method} trained against {attack}."
    if len(suites := rows.suite.dropna().unique()):
        yield f"Audit suite {' and '.join(suites)}."
    if "own" in set(rows.attack):
        yield (
            "Under own, each team meets the attackers that it trained with, so rows do not compare."
        )
    for attack, cell in rows.dropna(subset="max_attacked_steps").groupby("attack"):
        forced, steps = cell.max_forced.fillna(cell.max_spent).max(), cell.max_attacked_steps.max()
        yield f"{attack} forced up to {forced:g} actions, on up to {steps:g} steps."


def _table(
    study: Study, title: str, rows: pd.DataFrame, is_wins: bool, reference: str | None
) -> Table:
    reference, bounds = grid.chosen_reference(rows, reference), PERCENT if is_wins else UNBOUNDED
    groups = list(rows.groupby(["attack", "heading", "limit"], sort=False))
    headings = [Heading(*heading) for (_, *heading), _ in groups]
    columns = [
        grid.column(own, bounds, None if attack == "own" else reference)
        for (attack, *_), own in groups
    ]
    notes = [grid.LEGEND, *grid.marks_note(columns, reference), *disclosures(rows)]
    notes += ["A column has the attackers that were made for that team."] * (title == CROSS_PLAY)
    return Table(
        f"{title}, {'win %' if is_wins else 'return'}",
        study.env,
        headings,
        {"": grid.lines(study.methods, columns)},
        " ".join(notes),
        is_secondary=study.can_win and not is_wins,
    )


def _breaking_table(study: Study) -> Table:
    """Of two audits, the lower limit counts. If a team never broke, the last that it held does."""
    rows = study.breaking
    balls = list(map(ball_text, rows.norm, rows.victims))
    by_return = ((rows.measure == "mean_return") & study.can_win).map(
        {True: ", by return", False: ""}
    )
    threats = rows.threat.map(study.shown) + balls + by_return
    rows = rows.assign(threat=threats, score=rows.value.fillna(rows.low).astype(float))
    rows = rows.loc[sorted(rows.groupby(["method", "threat", "seed"]).score.idxmin())]
    columns = {
        Heading(*heading): grid.column(own, POSITIVE, "", ".3g")
        for heading, own in rows.groupby(["threat", "limit"], sort=False)
    }
    notes = ["Where the score falls to half of the clean one.", grid.LEGEND]
    for method, own in rows.groupby("method", sort=False):
        if own.seed.nunique() == 1 or own.value.isna().any():
            found = "; ".join(map(breaking_text, own.to_dict("records")))
            notes.append(f"The searches for {method}: {found}.")
    blocks = {"": grid.lines(study.methods, list(columns.values()))}
    return Table("Breaking limits", study.env, list(columns), blocks, " ".join(notes), form=".3g")
