"""A report's figures, each with its data. A function gives None if the study has nothing for it."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jromance.analysis import lines, plots
from jromance.analysis.curves import STEPS, search_points, tested, training_points
from jromance.analysis.maps import Drawing, attacker_map, pool_map
from jromance.analysis.plots import Looks
from jromance.analysis.study import Study
from jromance.analysis.worst import LIMITS, along, effort_curves, limit_text


class Picture(NamedTuple):
    name: str
    caption: str
    width: int
    """On a page, in pixels."""
    png: bytes
    pdf: bytes
    data: pd.DataFrame


def pictures(study: Study, looks: Looks) -> Iterator[Picture]:
    """Each figure that the study has data for. Its caption names the game, and it does not."""
    for name, (draw, caption) in FIGURES.items():
        with plots.styled():
            if drawing := draw(study, looks):
                figure, data = drawing
                if study.caveat:  # It must go wherever the results go.
                    caveat = plots.wrapped(study.caveat, 1.3 * figure.get_figwidth())
                    figure.suptitle(caveat, x=1, ha="right", fontsize=6, fontstyle="italic")
                plots.shared_legend(figure, looks)
                yield Picture(
                    name,
                    f"{study.env}. {caption}",
                    round(135 * figure.get_figwidth()),
                    plots.rendered(figure),
                    plots.rendered(figure, "pdf"),
                    data,
                )


def learning(study: Study, looks: Looks) -> Drawing | None:
    """Scores against training steps."""
    points = training_points(study.metrics)
    return _chart(points.assign(panel=points.test), "steps", STEPS, looks)


def alternation(study: Study, looks: Looks) -> Drawing | None:
    """Each generation has two points: after the attacker's turns, and after the team's."""
    if (exposed := tested(study.metrics, "exposed")).empty:
        return None
    gaps = exposed.groupby("method").steps.transform(
        lambda steps: np.diff(np.unique(steps)).min() if steps.nunique() > 1 else 0
    )
    early = exposed.assign(steps=exposed.steps - gaps / 2)
    points = pd.concat([early, tested(exposed, "attacked")], ignore_index=True)
    return _chart(points.assign(panel="under the newest attacker"), "steps", STEPS, looks)


def searches(study: Study, looks: Looks) -> Drawing | None:
    """Scores against the steps of an audit's searches."""
    points = search_points(study.metrics, ["method", "attack"])
    points = points.assign(panel=points.attack.map(study.shown))
    return _chart(points, "steps", f"the attackers' {STEPS}", looks)


def against(limit: str, label: str, study: Study, looks: Looks) -> Drawing | None:
    """Scores against the budget or the radius."""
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
    return _chart(rows.assign(panel=rows.attack.map(study.shown)), limit, label, looks)


def efforts(study: Study, looks: Looks) -> Drawing | None:
    """Scores against the planners' effort."""
    rows = effort_curves(study.probes, ["method"])
    rows = rows[rows.groupby(["method", "attack"]).effort.transform("nunique") > 1]
    return _chart(rows.assign(panel=_with_limits(study, rows)), "effort", "effort", looks)


def timing(study: Study, looks: Looks) -> Drawing | None:
    """At which steps of an episode the attackers strike, at each attack's commonest budget."""
    results = study.results[study.results.made_for.isna()]
    episodes = study.episodes.merge(results[["run", "method", "attack", "budget", "seed"]].dropna())
    episodes = episodes[episodes.groupby(["attack", "budget"]).forced.transform("max") > 0]
    commonest = episodes.groupby("attack").budget.transform(lambda budgets: budgets.mode().max())
    if (episodes := episodes[episodes.budget == commonest]).empty:
        return None

    def shares(own: pd.DataFrame) -> pd.DataFrame:
        steps = np.array(" ".join(own.attacked_steps).split(), int).clip(max=study.max_steps)
        counts = np.append(np.bincount(steps), 0)
        return pd.DataFrame({"step": 1 + np.arange(len(counts)), "mean": 100 * counts / len(own)})

    data = pd.concat(
        shares(own).assign(
            panel=f"{study.shown(attack)}, budget {budget:g}",
            measure="episodes attacked (%)",
            method=method,
        )
        for (attack, budget, method), own in episodes.groupby(
            ["attack", "budget", "method"], sort=False
        )
    )[["panel", "measure", "method", "step", "mean"]]
    return Drawing(lines.draw(data, "step", "step of the episode", looks), data)


def _with_limits(study: Study, rows: pd.DataFrame) -> list[str]:
    return [
        f"{study.shown(attack)}, {limit_text(*limits)}"
        for attack, *limits in rows[["attack", *LIMITS]].to_numpy()
    ]


def _chart(points: pd.DataFrame, x: str, x_label: str, looks: Looks) -> Drawing | None:
    if points.empty:
        return None
    data = lines.means(points, x)
    return Drawing(lines.draw(data, x, x_label, looks), data)


BANDS = "Bands are 95% intervals over seeds."
FIGURES: dict[str, tuple[Callable[[Study, Looks], Drawing | None], str]] = {
    "budget": (
        functools.partial(against, "budget", "budget (forced actions)"),
        f"Against the budget. Learned attackers were trained at one budget. {BANDS}",
    ),
    "radius": (
        functools.partial(against, "radius", "radius"),
        f"Against the radius. Learned attackers were trained at one radius. {BANDS}",
    ),
    "effort": (
        efforts,
        f"The planners, as their effort doubles. The lowest point is reported. {BANDS}",
    ),
    "search": (searches, f"The lowest score so far in the audits' learned searches. {BANDS}"),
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
