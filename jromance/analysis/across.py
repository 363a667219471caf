"""Tables across maps, as both papers print them: a block for each attack, a column for each map."""

from collections.abc import Iterator, Sequence

import pandas as pd

from jromance.analysis import grid
from jromance.analysis.grid import Cell, Column, Heading, Table
from jromance.analysis.parts import CROSS_PLAY, parts
from jromance.analysis.statistics import PERCENT, UNBOUNDED, mean_over_maps
from jromance.analysis.study import Study
from jromance.analysis.tables import disclosures

MEAN = "mean"
MEAN_NOTE = (
    "The mean weighs the maps equally, and is given for methods that played them all; "
    "its interval is a bootstrap over each map's seeds."
)


def tables_across(studies: Sequence[Study], reference: str | None = None) -> Iterator[Table]:
    """The tables of each family of games that has several maps. Families are never mixed."""
    families: dict[tuple[str, str, bool], list[Study]] = {}
    for study in studies:
        families.setdefault((study.family, study.version, study.can_win), []).append(study)
    for maps in (one for one in families.values() if len(one) > 1):
        found: dict[str, list[pd.DataFrame]] = {}
        for study in maps:
            for title, rows in parts(study, study.can_win).items():
                found.setdefault(title, []).append(rows.assign(env=study.env))
        for title, frames in found.items():
            rows = pd.concat(frames, ignore_index=True)
            if title != CROSS_PLAY and rows.groupby("method").env.nunique().max() > 1:
                yield _table(
                    [one for one in maps if one.env in set(rows.env)], title, rows, reference
                )


def _table(maps: Sequence[Study], title: str, rows: pd.DataFrame, reference: str | None) -> Table:
    envs, is_wins = [study.env for study in maps], maps[0].can_win
    methods = list(dict.fromkeys(method for study in maps for method in study.methods))
    reference, bounds = grid.chosen_reference(rows, reference), PERCENT if is_wins else UNBOUNDED
    rows, limits = _in_blocks(rows)
    blocks = {}
    for block, own in rows.groupby("block", sort=False):
        compared = None if own.attack.eq("own").any() else reference
        columns = [grid.column(own[own.env == env], bounds, compared) for env in envs]
        # Returns have no common scale.
        blocks[str(block)] = columns + ([_means(own, envs, bool(compared))] if is_wins else [])
    notes = [grid.LEGEND, *[MEAN_NOTE] * is_wins, *limits]
    notes += grid.marks_note([one for columns in blocks.values() for one in columns], reference)
    notes += [
        *_differences(maps, set(rows.method)),
        *disclosures(rows),
        *(f"{one.env}: {one.caveat}." for one in maps if one.caveat),
    ]
    return Table(
        f"{title} across maps, {'win %' if is_wins else 'return'}",
        maps[0].family,
        [Heading(name) for name in [*envs, *[MEAN] * is_wins]],
        {block: grid.lines(methods, columns) for block, columns in blocks.items()},
        " ".join(notes),
    )


def _differences(maps: Sequence[Study], methods: set[str]) -> Iterator[str]:
    """The settings in which a row departs from the defaults on some of its maps, but not on all."""
    for study in maps:
        for method, own in study.departures.items():
            others = [one.departures[method] for one in maps if method in one.departures]
            odd = [name for name in own if any(other.get(name) != own[name] for other in others)]
            if odd and method in methods:
                settings = ", ".join(f"{name} {own[name]}" for name in odd)
                yield f"On {study.env}, {method} has {settings}."


def _in_blocks(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """An attack that has one limit on each map is one block, and a note gives those that differ."""
    limits = rows.groupby(["heading", "env"]).limit.transform("nunique")
    is_single = limits.groupby(rows.heading).transform("max") == 1
    by_map = is_single & (rows.groupby("heading").limit.transform("nunique") > 1)
    names = [
        Heading(*one).text for one in zip(rows.heading, rows.limit.mask(by_map, ""), strict=True)
    ]
    notes: dict[str, list[str]] = {}
    for heading, own in (
        rows[by_map].drop_duplicates(["heading", "env"]).groupby("heading", sort=False)
    ):
        notes.setdefault("; ".join(own.limit + " on " + own.env), []).append(str(heading))
    return rows.assign(block=names), [f"{', '.join(who)}: {what}." for what, who in notes.items()]


def _means(rows: pd.DataFrame, envs: list[str], compares: bool) -> Column:
    cells = {}
    for method, own in rows.groupby("method"):
        if own.env.nunique() == len(envs):
            scores = [one.score for _, one in own.groupby("env")]
            cells[str(method)] = Cell(mean_over_maps(scores), max(map(len, scores)))
    return grid.with_best(cells) if compares else cells
