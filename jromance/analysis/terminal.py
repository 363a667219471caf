"""Result rows of one environment, as tables for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from jromance.analysis.statistics import PERCENT, UNBOUNDED, estimate
from jromance.analysis.worst import (
    LIMITS,
    along,
    ball_text,
    comparable,
    effort_curves,
    limit_text,
    worst_cases,
)

Rows = list[dict[str, Any]]
NO_SUITE = (
    "this audit is from a release that had no planners, so its worst cases may be far too high"
)
IN_SIMULATOR = "made in the simulator, and the planners follow their openings without planning anew"


def game_title(env: str, row: Mapping[str, Any]) -> str:
    """The game's name, with the version and the caveat that a row of its results gives."""
    version = f"version {row['env_version']}" if "env_version" in row else None
    facts = "; ".join(filter(None, (version, row.get("caveat"))))
    return f"{env} ({facts})" if facts else env


def results_table(rows: Rows, env: str) -> Table:
    """A line per attack and limit, and columns for each `team` that the rows name."""
    frame, scores = _frame(rows)
    columns = [(score, team) for score in scores for team in frame.team.unique()]
    limits = [name for name in LIMITS if frame[name].notna().any()]
    headings = [*limits, *(f"{score}\n{team}".strip() for score, team in columns)]
    table = _table(game_title(env, rows[0]), ["attack"], headings, _caption(frame))
    for (attack, *_), group in frame.groupby(["attack", *LIMITS], sort=False, dropna=False):
        values = ["" if pd.isna(value) else f"{value:.7g}" for value in group[limits].iloc[0]]
        cells = [_mean(group[group.team == team][score]) for score, team in columns]
        trained_against = "trained_against" in group and group.trained_against.notna().any()
        table.add_row(
            Text(f"{attack}{' (trained against)' * bool(trained_against)}"), *values, *cells
        )
    return table


def audit_summary(tables: Mapping[str, Rows], env: str) -> list[Table | Text]:
    """The worst cases and the reasons to distrust them, then every attack, and the curves."""
    rows, sweep, probes = (tables.get(name, []) for name in ("results", "sweep", "probes"))
    (frame, scores), swept = _frame(rows), _frame(sweep)[0]
    suite = f", suite {rows[0]['suite']}" if "suite" in rows[0] else ""
    title = f"Worst case on {game_title(env, rows[0])}{suite}"
    worst = _table(title, ["threat", "within", "attack"], scores)
    cases = worst_cases(frame, _frame(sweep + probes)[0], ["seed"])
    for (threat, *limits), group in cases.groupby(["threat", *LIMITS], sort=False, dropna=False):
        names, cells = (
            Text(", ".join(group.attack.unique())),
            (_mean(group[one]) for one in scores),
        )
        worst.add_row(threat, limit_text(*limits), names, *cells)
    blocks: list[Table | Text] = [worst, *_breaking_table(tables.get("breaking", []))]
    blocks += [
        Text(f"Warning: {line}.\n") for line in warning_lines(rows, tables.get("warnings", []))
    ]
    blocks.append(results_table(rows, "Every attack"))
    if any(row["purpose"] == "effort" for row in probes):
        blocks.append(_means_table(effort_curves(_frame(probes)[0], []), scores[0], "effort"))
    for limit in (name for name in LIMITS if any(row[name] is not None for row in sweep)):
        points = along(limit, frame[frame.attack.isin(swept.attack)], swept, ["seed"])
        blocks.append(_means_table(points, scores[0], limit))
    skipped = tables.get("skipped", [])
    reasons = {row["attack"]: f"{row['attack']} was skipped: {row['reason']}." for row in skipped}
    return [*blocks, Text("\n".join([*_remarks(frame), *reasons.values()]))]


def warning_lines(rows: Rows, warnings: Rows) -> list[str]:
    """Each of an audit's warnings once, with the seeds that it holds for."""
    seeds: dict[str, list[str]] = {}
    for warning in warnings:
        seeds.setdefault(warning["message"], []).append(str(warning["seed"]))
    has_several = len({row["seed"] for row in rows}) > 1
    lines = [
        f"{message} (seed {', '.join(own)})" if has_several else message
        for message, own in seeds.items()
    ]
    return lines if "suite" in rows[0] else [NO_SUITE]


def breaking_text(row: Mapping[str, Any]) -> str:
    """Such as "2.4 [2, 3]"."""
    if pd.isna(row["value"]):
        return f"over {row['low']:g}"
    high = "?" if pd.isna(row["high"]) else f"{row['high']:g}"
    return f"{row['value']:g} [{row['low']:g}, {high}]"


def _breaking_table(rows: Rows) -> Iterator[Table]:
    if rows:
        table = _table("Breaking limits", ["threat", "halves", "attack, effort"], ["seed", "at"])
        for row in rows:
            table.add_row(
                row["threat"] + ball_text(row["norm"], row["victims"]),
                "wins" if row["measure"] == "win_rate" else "return",
                f"{row['attack']} {row['effort'] or ''}",
                str(row["seed"]),
                Text(f"{row['limit']} {breaking_text(row)}"),
            )
        yield table


def _means_table(points: pd.DataFrame, score: str, across: str) -> Table:
    means = points.pivot_table(score, "attack", across, sort=False).sort_index(axis=1)
    table = _table(f"Mean {score} by {across}", ["attack"], [f"{value:g}" for value in means])
    for attack, line in means.iterrows():
        table.add_row(
            Text(str(attack)), *("" if pd.isna(value) else f"{value:.1f}" for value in line)
        )
    return table


def search_ending(rows: pd.DataFrame) -> str:
    """How the searches behind one attack's rows ended."""
    endings = []
    for has_stalled, group in rows.groupby(rows.converged.astype(bool)):
        low, high = (
            f"{steps / 1e6:.3g}M" for steps in (group.search_steps.min(), group.search_steps.max())
        )
        steps = low if low == high else f"{low} to {high}"
        seeds = f"seed{'s' * (len(group) > 1)} {', '.join(map(str, group.seed))}"
        endings.append(
            f"{seeds} stopped improving after {steps} steps"
            if has_stalled
            else f"{seeds} reached the cap of {steps} steps, so a longer search may find more"
        )
    return "; ".join(endings)


def _remarks(frame: pd.DataFrame) -> list[str]:
    remarks = []
    for attack, group in frame.groupby("attack", sort=False):
        filled = group.dropna(axis=1)
        if "converged" in filled:
            remarks.append(f"{attack}: {search_ending(group)}.")
        if "max_attacked_steps" in filled:
            forced, steps = (
                filled.get("max_forced", group.max_spent).max(),
                group.max_attacked_steps.max(),
            )
            remarks.append(f"{attack} forced up to {forced:g} actions, on up to {steps:g} steps.")
    return remarks


def _frame(rows: Rows) -> tuple[pd.DataFrame, list[str]]:
    frame = comparable(pd.DataFrame(rows))
    frame["team"] = frame.get("team", "")
    frame["win %"], frame["return"] = 100 * frame.win_rate, frame.mean_return
    return frame, ["win %", "return"] if frame.win_rate.notna().all() else ["return"]


def _mean(scores: pd.Series) -> Text:
    return Text(estimate(scores, PERCENT if scores.name == "win %" else UNBOUNDED).text())


def _caption(frame: pd.DataFrame) -> str:
    seeds = frame.seed.nunique()
    over = "one seed" if seeds == 1 else f"mean and 95% interval over {seeds} seeds"
    usual = frame.episodes.iloc[0]
    others = frame[frame.episodes != usual].groupby("episodes").attack.unique()
    fewer = "".join(f", or {count:,} for {', '.join(names)}" for count, names in others.items())
    caption = f"{usual:,} episodes each{fewer}; {over}"
    if "made_in_simulator" in frame:
        made = frame.dropna(subset="made_in_simulator").attack.unique()
        caption += f"\n{', '.join(made)}: {IN_SIMULATOR}"
    return caption


def _table(title: str, words: list[str], numbers: list[str], caption: str = "") -> Table:
    table = Table(
        title=Text(title),
        caption=caption or None,
        box=box.SIMPLE_HEAD,
        min_width=min(max(len(caption), len(title)), 78),
    )
    for heading in words:
        table.add_column(heading, overflow="fold", max_width=40)
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
