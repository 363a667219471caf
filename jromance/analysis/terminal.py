"""Result rows of one environment, as tables for the terminal."""

from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from jromance.analysis.statistics import mean_and_interval
from jromance.analysis.worst import LIMITS, along, comparable, limit_text, worst_cases

Rows = list[dict[str, Any]]


def results_table(rows: Rows, env: str) -> Table:
    """A line per attack, and columns for each `team` that the rows name."""
    frame, scores = _frame(rows)
    columns = [(score, team) for score in scores for team in frame.team.unique()]
    limits = [name for name in LIMITS if frame[name].notna().any()]
    headings = [*limits, *(f"{score}\n{team}".strip() for score, team in columns)]
    table = _table(env, ["attack"], headings, _caption(frame))
    for attack, group in frame.groupby("attack", sort=False):
        values = ["" if pd.isna(value) else f"{value:.7g}" for value in group[limits].iloc[0]]
        cells = [mean_and_interval(group[group.team == team][score]) for score, team in columns]
        table.add_row(Text(str(attack)), *values, *cells)
    return table


def audit_summary(rows: Rows, sweep: Rows, skipped: Rows, env: str) -> list[Table | Text]:
    """The worst cases first, then every attack, the sweeps, and how the searches ended."""
    frame, scores = _frame(rows)
    worst = _table(f"Worst case on {env}", ["within", "attack"], scores)
    swept = _frame(sweep)[0] if sweep else frame[:0]
    for limits, group in worst_cases(frame, swept, ["seed"]).groupby(LIMITS, dropna=False):
        names = Text(", ".join(group.attack.unique()))
        worst.add_row(
            limit_text(*limits),
            names,
            *(mean_and_interval(group[score]) for score in scores),
        )
    blocks: list[Table | Text] = [worst, results_table(rows, "Every attack")]
    for limit in (name for name in LIMITS if any(row[name] is not None for row in sweep)):
        points = along(limit, frame[frame.attack.isin(swept.attack)], swept, ["seed"])
        means = points.pivot_table(scores[0], "attack", limit, sort=False).sort_index(axis=1)
        table = _table(
            f"Mean {scores[0]} by {limit}", ["attack"], [f"{value:g}" for value in means]
        )
        for attack, line in means.iterrows():
            table.add_row(Text(str(attack)), *(f"{value:.1f}" for value in line))
        blocks.append(table)
    reasons = {row["attack"]: f"{row['attack']} was skipped: {row['reason']}." for row in skipped}
    return [*blocks, Text("\n".join([*_remarks(frame), *reasons.values()]))]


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


def _caption(frame: pd.DataFrame) -> str:
    seeds = frame.seed.nunique()
    over = "one seed" if seeds == 1 else f"mean ± 95% interval over {seeds} seeds"
    return f"{frame.episodes.iloc[0]:,} episodes each; {over}"


def _table(title: str, words: list[str], numbers: list[str], caption: str = "") -> Table:
    table = Table(
        title=Text(title),
        caption=caption or None,
        box=box.SIMPLE_HEAD,
        min_width=max(len(caption), len(title)),
    )
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
