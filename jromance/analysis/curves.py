"""A run's learning curves."""

import io

import pandas as pd

from jromance.analysis.statistics import half_width

COLOURS = {"no attack": "#0072B2", "under its attackers": "#D55E00"}


def draw_curves(metrics: pd.DataFrame, env: str) -> bytes:
    """A PNG of win rate, or else return, against steps, with 95% bands over seeds."""
    from matplotlib.figure import Figure  # Slow to import, and only needed at a run's end.

    can_win = metrics.win_rate.notna().any()
    columns = ("win_rate", "attacked_win_rate") if can_win else ("mean_return", "attacked_return")
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for column, (label, colour) in zip(columns, COLOURS.items(), strict=True):
        by_step = (metrics[column].dropna() * (100 if can_win else 1)).groupby(metrics.steps / 1e6)
        if len(by_step):
            mean, width = by_step.mean(), by_step.apply(half_width).astype(float)
            axes.plot(mean.index, mean, ".-", color=colour, label=label)
            axes.fill_between(mean.index, mean - width, mean + width, color=colour, alpha=0.2, lw=0)
    if {"pretrain", "harden"} <= set(metrics.stage):
        start = metrics.steps[metrics.stage == "pretrain"].max() / 1e6
        axes.axvline(start, color="grey", linestyle=":", label="hardening starts")
    seeds = metrics.seed.nunique()
    axes.set_title(f"{env}, {'one seed' if seeds == 1 else f'{seeds} seeds'}", parse_math=False)
    axes.set(xlabel="steps per seed (millions)", ylabel="wins (%)" if can_win else "return")
    axes.set_ylim((-2, 102) if can_win else None)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return image.getvalue()
