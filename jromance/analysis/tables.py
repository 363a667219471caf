"""Result rows of one environment, as a table for the terminal."""

from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from jromance.analysis.statistics import mean_and_interval


def results_table(rows: list[dict[str, Any]], env: str) -> Table:
    """A line per attack, and columns for each `team` that the rows name."""
    frame = pd.DataFrame(rows)
    if "team" not in frame:
        frame["team"] = ""
    frame["win %"], frame["return"] = 100 * frame.win_rate.astype(float), frame.mean_return
    scores = ["win %", "return"] if frame.win_rate.notna().all() else ["return"]
    columns = [(score, team) for score in scores for team in frame.team.unique()]

    seeds = frame.seed.nunique()
    over = "one seed" if seeds == 1 else f"mean ± 95% interval over {seeds} seeds"
    caption = f"{frame.episodes.iloc[0]:,} episodes each; {over}"
    table = Table(title=Text(env), caption=caption, box=box.SIMPLE_HEAD, min_width=len(caption))
    table.add_column("attack", overflow="fold")
    limits = [name for name in ("budget", "radius") if frame[name].notna().any()]
    for heading in [*limits, *(f"{score}\n{team}".strip() for score, team in columns)]:
        table.add_column(heading, justify="right", no_wrap=True)
    for attack, group in frame.groupby("attack", sort=False):
        values = ["" if pd.isna(value) else f"{value:.7g}" for value in group[limits].iloc[0]]
        cells = [mean_and_interval(group[group.team == team][score]) for score, team in columns]
        table.add_row(Text(str(attack)), *values, *cells)
    return table
