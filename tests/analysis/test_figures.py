"""Figures as a paper wants them."""

import pandas as pd
import pytest

from jromance.analysis import lines, plots
from jromance.analysis.curves import search_points


def points(panel, wins):
    rows = {"panel": panel, "method": "a", "steps": 2_000_000, "win_rate": wins}
    return pd.DataFrame(rows | {"mean_return": [1.0, 2.0, 3.0]})


def test_a_panel_has_wins_within_0_to_100_or_else_returns():
    data = lines.means(pd.concat([points("x", [0.8, 0.9, 1]), points("y", [0, 0, 0])]), "steps")
    assert data.measure.tolist() == ["wins (%)", "return"]
    assert data[["mean", "low", "high"]].to_numpy().tolist() == [
        pytest.approx([90, 65.16, 100], abs=0.01),
        pytest.approx([2, -0.48, 4.48], abs=0.01),
    ]


def test_a_lone_panel_has_no_title_and_counts_steps_in_millions():
    data = lines.means(points("planner", [0.8, 0.9, 1]), "steps")
    (axes,) = lines.draw(data, "steps", "steps", plots.looks("a")).axes
    assert (axes.get_title(), axes.get_ylabel()) == ("", "wins (%)\nplanner")
    assert axes.xaxis.get_major_formatter()(2_000_000) == "2M"


def test_lines_differ_without_their_colour():
    looks = list(plots.looks(map(str, range(40))).values())
    assert len({(one["marker"], one["linestyle"]) for one in looks}) == 40
    assert len({one["linestyle"] for one in looks[:5]}) == 5


def test_a_search_shows_the_lowest_so_far_and_a_seed_that_ended_keeps_it():
    checks = {
        "seed": [0, 0, 0, 1],
        "steps": [1, 2, 3, 1],
        "attacked_win_rate": [0.5, 0.7, 0.2, 0.9],
    }
    metrics = pd.DataFrame(checks).assign(stage="search", attacked_return=1.0)
    found = search_points(metrics, ["stage"]).sort_values(["seed", "steps"])
    assert found.win_rate.tolist() == [0.5, 0.5, 0.2, 0.9, 0.9, 0.9]
