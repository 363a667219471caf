"""Learning curves from `metrics.csv`, and a run's own picture of them."""

import pandas as pd

from jromance.analysis import lines, plots

SEARCHES = {"search": "attackers on actions", "search-obs": "attackers on observations"}
TESTS = {"": "no attack", "attacked": "under its attackers", "unseen": "under unseen attackers"}
SCORES = ["win_rate", "mean_return"]
STEPS = "steps per seed"


def tested(metrics: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """The log points that have that test, with its scores as `win_rate` and `mean_return`."""
    if prefix:
        wins, returns = metrics[f"{prefix}_win_rate"], metrics[f"{prefix}_return"]
        metrics = metrics.assign(win_rate=wins, mean_return=returns)
    return metrics.dropna(subset="mean_return")


def training_points(metrics: pd.DataFrame) -> pd.DataFrame:
    """A row for each seed, log point and `test` of the team's training."""
    training = metrics[~metrics.stage.isin(SEARCHES)]
    found = [tested(training, prefix).assign(test=name) for prefix, name in TESTS.items()]
    return pd.concat([one for one in found if len(one)] or found[:1], ignore_index=True)


def search_points(metrics: pd.DataFrame, per: list[str]) -> pd.DataFrame:
    """The lowest scores so far in an audit's searches. A seed that has ended keeps its last."""
    checks = tested(metrics[metrics.stage.isin(SEARCHES)], "attacked")[
        [*per, "seed", "steps", *SCORES]
    ]
    seeds, steps = (checks[[*per, name]].drop_duplicates() for name in ("seed", "steps"))
    points = seeds.merge(steps).merge(checks, "left").sort_values("steps", kind="stable")
    points = points.astype(dict.fromkeys(SCORES, float))
    points[SCORES] = points.groupby([*per, "seed"])[SCORES].ffill()
    points[SCORES] = points.groupby([*per, "seed"])[SCORES].cummin()
    return points.sort_index()


def draw_curves(metrics: pd.DataFrame, env: str) -> bytes:
    """A PNG of wins, or else returns, against steps, with 95% bands over seeds."""
    if metrics.stage.isin(SEARCHES).any():
        points = search_points(metrics, ["stage"])
        points = points.assign(method="best of the " + points.stage.map(SEARCHES))
    else:
        points = training_points(metrics).rename(columns={"test": "method"})
    with plots.styled():
        if points.empty:  # A quick audit trains nothing.
            figure = plots.panels(1)[0]
        else:
            data = lines.means(points.assign(panel=""), "steps")
            figure = lines.draw(data, "steps", STEPS, plots.looks(points.method))
        figure.set_size_inches(4.8, 2.9)
        if {"pretrain", "harden"} <= set(metrics.stage):
            start = metrics.steps[metrics.stage == "pretrain"].max()
            figure.axes[0].axvline(start, color="grey", linestyle=":", label="hardening starts")
        seeds = metrics.seed.nunique()
        title = f"{env}, {'one seed' if seeds == 1 else f'{seeds} seeds'}"
        figure.axes[0].set_title(plots.wrapped(title, figure.get_figwidth()))
        plots.shared_legend(figure)
        return plots.rendered(figure)
