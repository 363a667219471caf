"""A report's figures. Each function draws nothing if the study lacks its data."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jromance.analysis import plots
from jromance.analysis.curves import SEARCHES, TESTS, draw_search
from jromance.analysis.maps import attacker_map, pool_map
from jromance.analysis.plots import band, score
from jromance.analysis.study import Study
from jromance.analysis.terminal import game_title
from jromance.analysis.worst import LIMITS, along, effort_curves, limit_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Colours = dict[str, str]
STEPS = "steps per seed (millions)"


class Picture(NamedTuple):
    name: str
    caption: str
    width: int
    """On a page, in pixels."""
    png: bytes
    pdf: bytes


def pictures(study: Study, colours: Colours) -> Iterator[Picture]:
    """Each figure that the study has data for, with its caption."""
    for name, (draw, caption) in FIGURES.items():
        with plots.styled():
            if figure := draw(study, colours):
                title = game_title(study.env, {"caveat": study.caveat})
                figure.suptitle(plots.wrapped(title, figure.get_figwidth()), fontweight="bold")
                plots.shared_legend(figure)
                yield Picture(
                    name,
                    caption,
                    round(135 * figure.get_figwidth()),
                    plots.rendered(figure),
                    plots.rendered(figure, "pdf"),
                )


def learning(study: Study, colours: Colours) -> "Figure | None":
    """Scores against training steps."""
    metrics = study.metrics[~study.metrics.stage.isin(SEARCHES)]
    parts = {
        title: metrics.assign(score=scores)
        for prefix, title in TESTS.items()
        if (scores := score(metrics, study.can_win, prefix)).notna().any()
    }
    return _by_method(
        study,
        colours,
        parts,
        STEPS,
        lambda axes, own, **style: band(axes, own.steps / 1e6, own.score, **style),
    )


def alternation(study: Study, colours: Colours) -> "Figure | None":
    """Each generation has two points: after the attacker's turns, and after the team's."""
    metrics = study.metrics.dropna(subset="exposed_return")

    def zigzag(axes: "Axes", own: pd.DataFrame, **style: Any) -> None:
        early = np.diff(np.unique(own.steps)).min() / 2 if own.steps.nunique() > 1 else 0
        steps = pd.concat([own.steps - early, own.steps], ignore_index=True) / 1e6
        scores = [score(own, study.can_win, prefix) for prefix in ("exposed", "attacked")]
        band(axes, steps, pd.concat(scores, ignore_index=True), **style)

    return _by_method(study, colours, {"under the newest attacker": metrics}, STEPS, zigzag)


def searches(study: Study, colours: Colours) -> "Figure | None":
    """Scores against the steps of an audit's searches."""
    metrics = study.metrics[study.metrics.stage.isin(SEARCHES)]
    parts = dict(iter(metrics.groupby("attack", sort=False)))
    return _by_method(
        study,
        colours,
        parts,
        f"the attackers' {STEPS}",
        lambda axes, own, **style: draw_search(axes, own, study.can_win, **style),
    )


def against(limit: str, label: str) -> Callable[[Study, Colours], "Figure | None"]:
    """The function that draws scores against the budget or the radius."""

    def draw(study: Study, colours: Colours) -> "Figure | None":
        searched = study.probes[study.probes.purpose == "breaking"]
        # Each seed's search goes its own way, and a mean needs them all.
        seeds = searched.groupby(["method", "attack", limit]).seed.transform("nunique")
        searched = searched[
            seeds == searched.method.map(study.results.groupby("method").seed.nunique())
        ]
        others = pd.concat([one for one in (study.sweep, searched) if len(one)] or [study.sweep])
        rows = along(limit, study.results, others, ["method", "seed"])
        rows = rows.drop_duplicates(["method", "attack", "seed", limit])
        rows = rows[rows.groupby(["method", "attack"])[limit].transform("nunique") > 1]
        parts = dict(iter(rows.groupby("attack", sort=False)))

        def line(axes: "Axes", own: pd.DataFrame, **style: Any) -> None:
            band(axes, own[limit], score(own, study.can_win), **style)
            if limit == "radius" and own.attack.isin(searched.attack).any():
                axes.set_xscale("symlog", linthresh=searched.radius.min())
                axes.xaxis.set_major_formatter("{x:g}")
            elif axes.get_xscale() == "linear":
                axes.locator_params("x", integer=limit == "budget", steps=[1, 2, 4, 5, 10])

        return _by_method(study, colours, parts, label, line)

    return draw


def efforts(study: Study, colours: Colours) -> "Figure | None":
    """Scores against the planners' effort."""
    rows = effort_curves(study.probes, ["method"])
    rows = rows[rows.groupby(["method", "attack"]).effort.transform("nunique") > 1]

    def line(axes: "Axes", own: pd.DataFrame, **style: Any) -> None:
        band(axes, own.effort, score(own, study.can_win), **style)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")

    parts = {
        f"{attack}, {limit_text(*limits)}": own
        for (attack, *limits), own in rows.groupby(["attack", *LIMITS], sort=False, dropna=False)
    }
    return _by_method(study, colours, parts, "effort", line)


def timing(study: Study, colours: Colours) -> "Figure | None":
    """At which steps of an episode the attackers strike."""
    episodes = study.episodes.merge(
        study.results[["run", "method", "attack", "budget", "seed"]].dropna()
    )
    episodes = episodes[episodes.groupby("attack").forced.transform("max") > 0]
    episodes = episodes[
        episodes.budget
        == episodes.groupby("attack").budget.transform(lambda budgets: budgets.mode()[0])
    ]

    def histogram(axes: "Axes", own: pd.DataFrame, **style: Any) -> None:
        steps = np.array(" ".join(own.attacked_steps).split(), int).clip(max=study.max_steps)
        shares = 100 * np.bincount(steps, minlength=int(own.length.quantile(0.9))) / len(own)
        axes.plot(1 + np.arange(len(shares)), shares, drawstyle="steps-mid", **style)

    parts = {
        f"{attack}, budget {budget:g}": rows
        for (attack, budget), rows in episodes.groupby(["attack", "budget"], sort=False)
    }
    figure = _by_method(
        study, colours, parts, "step of the episode", histogram, "episodes attacked (%)"
    )
    for axes in figure.axes if figure else ():
        axes.set_ylim(bottom=0)
    return figure


def _by_method(
    study: Study,
    colours: Colours,
    parts: dict[Any, pd.DataFrame],
    x_label: str,
    draw: Callable[..., None],
    y_label: str | None = None,
) -> "Figure | None":
    """A panel for each of `parts`, with a line for each method."""
    if not (parts := {title: rows for title, rows in parts.items() if len(rows)}):
        return None
    figure, panels = plots.panels(len(parts))
    for axes, (title, rows) in zip(panels, parts.items(), strict=True):
        for method, own in rows.groupby("method", sort=False):
            draw(axes, own, color=colours[method], label=method)
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_title(plots.wrapped(title))
        if y_label is None:
            plots.label_score(axes, study.can_win)
    return figure


BANDS = "Bands are 95% intervals over seeds."
FIGURES: dict[str, tuple[Callable[[Study, Colours], "Figure | None"], str]] = {
    "budget": (
        against("budget", "budget (forced actions)"),
        f"Against the budget. Learned attackers were trained at one budget. {BANDS}",
    ),
    "radius": (
        against("radius", "radius (L1 norm)"),
        f"Against the radius. Learned attackers were trained at one radius. {BANDS}",
    ),
    "effort": (
        efforts,
        f"The planners, as their effort doubles. The lowest point is reported. {BANDS}",
    ),
    "search": (
        searches,
        f"The audits' searches: each check as a dot, and the lowest so far as a line. {BANDS}",
    ),
    "learning": (learning, f"Learning curves, from test episodes. {BANDS}"),
    "alternation": (
        alternation,
        "Alternating training: a point after the attacker's turns, and one after the team's.",
    ),
    "timing": (
        timing,
        "When attacks fall: the share of episodes with a forced action at each step.",
    ),
    "attackers": (
        attacker_map,
        "A t-SNE of attackers on actions, by when they strike and whom. Larger is stronger.",
    ),
    "pool": (
        pool_map,
        "ROMAO's pool, for the first seed: episodes through a transformer encoder, then PCA.",
    ),
}
