"""A run's own curves."""

from typing import Any

import pandas as pd

from jromance.analysis import plots
from jromance.analysis.plots import PALETTE, band, score

SEARCHES = {"search": "attackers on actions", "search-obs": "attackers on observations"}
TESTS = {"": "no attack", "attacked": "under its attackers", "unseen": "under unseen attackers"}


def draw_curves(metrics: pd.DataFrame, env: str) -> bytes:
    """A PNG of win rate, or else return, against steps, with 95% bands over seeds."""
    can_win = bool(metrics.win_rate.notna().any())
    with plots.styled():
        figure, (axes,) = plots.panels(1, height=2.4)
        figure.set_figwidth(4.8)
        training = metrics[~metrics.stage.isin(SEARCHES)]
        for (prefix, label), colour in zip(
            TESTS.items(), (PALETTE[1], PALETTE[0], PALETTE[2]), strict=True
        ):
            band(
                axes,
                training.steps / 1e6,
                score(training, can_win, prefix),
                color=colour,
                label=label,
            )
        for (stage, label), colour in zip(SEARCHES.items(), PALETTE, strict=False):
            draw_search(
                axes,
                metrics[metrics.stage == stage],
                can_win,
                color=colour,
                label=f"best of the {label}",
            )
        if {"pretrain", "harden"} <= set(metrics.stage):
            start = metrics.steps[metrics.stage == "pretrain"].max() / 1e6
            axes.axvline(start, color="grey", linestyle=":", label="hardening starts")
        seeds = metrics.seed.nunique()
        title = f"{env}, {'one seed' if seeds == 1 else f'{seeds} seeds'}"
        axes.set(
            title=plots.wrapped(title, figure.get_figwidth()),
            xlabel="steps per seed (millions)",
        )
        axes.set_xlim(left=0)
        plots.label_score(axes, can_win)
        plots.shared_legend(figure)
        return plots.rendered(figure)


def draw_search(axes: Any, metrics: pd.DataFrame, can_win: bool, **style: Any) -> None:
    """Each check as a faint dot, and the lowest so far as a line, which holds once a seed stops."""
    if metrics.empty:
        return
    metrics = metrics.assign(score=score(metrics, can_win, "attacked"), steps=metrics.steps / 1e6)
    axes.scatter(metrics.steps, metrics.score, s=5, color=style["color"], alpha=0.4, lw=0)
    lowest = (
        metrics.pivot_table("score", "steps", "seed", aggfunc="min")
        .cummin()
        .ffill()
        .stack()
        .rename("score")
        .reset_index()
    )
    band(axes, lowest.steps, lowest.score, **style)
