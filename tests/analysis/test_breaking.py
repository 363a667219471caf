"""The search for a breaking limit, and the signs of a weak audit, on made-up scores."""

import math

import pandas as pd
import pytest

from jromance.analysis.worst import effort_curves
from jromance.evaluation import breaking, distrust
from jromance.evaluation.breaking import Point


def points(attack, scores, error=0.02):
    return [Point(attack, None, limit, score, error) for limit, score in scores.items()]


def search(next_limit, score_at, first):
    tried = {first: score_at(first)}
    while limit := next_limit(*breaking.bracket(points("planner", tried), "planner", 0.5)):
        tried[limit] = score_at(limit)
    return tried


@pytest.mark.parametrize(("last_held", "path"), [(2, [8, 4, 2, 3]), (11, [8, 16, 12, 10, 11])])
def test_the_budget_is_found_by_halving_or_doubling(last_held, path):
    tried = search(lambda *ends: breaking.next_budget(*ends, 99), lambda at: at <= last_held, 8)
    assert list(tried) == path


def test_the_searches_end_for_a_team_that_never_or_always_breaks():
    assert max(search(lambda *ends: breaking.next_budget(*ends, 20), lambda at: 1, 8)) == 20
    for score in (0, 1):
        tried = search(lambda *ends: breaking.next_radius(*ends, 10), lambda at, s=score: s, 10)
        assert len(tried) < 9


def test_the_radius_is_narrowed_to_a_ratio():
    tried = search(lambda *ends: breaking.next_radius(*ends, 10), lambda at: at < 0.4, 10)
    low, high = breaking.bracket(points("planner", tried), "planner", 0.5)
    assert low < 0.4 <= high <= 1.5 * low


def test_the_value_and_its_interval_by_hand():
    tested = points("planner", {1: 0.9, 2: 0.52, 3: 0.12, 8: 0})
    # Budget 2 held by less than two standard errors, so the interval starts at 1.
    assert breaking.breaking_limit(tested, "planner", 1.0) == (2.05, 1, 3)
    assert breaking.breaking_limit(tested[:1], "planner", 1.0) == (None, 1, None)


def test_any_attack_can_break_a_team_but_only_the_searcher_can_show_that_it_holds():
    tested = points("planner", {1: 0.9, 8: 0.1}) + points("random", {2: 1, 4: 0.3})
    assert breaking.bracket(tested, "planner", 0.5) == (1, 4)
    assert breaking.bracket([], "planner", 0.5) == (0, math.inf)


def test_a_seed_that_settled_early_stays_in_the_curve():
    same = {"attack": "planner", "budget": 8, "radius": None, "purpose": "effort"}
    probes = pd.DataFrame(
        same | {"seed": [0, 1, 1], "effort": [1, 1, 2], "win_rate": [0, 0.6, 0.4]}
    )
    assert effort_curves(probes, []).groupby("effort").win_rate.mean().tolist() == [0.3, 0.2]


def test_a_negative_return_breaks_at_half_as_much_again():
    assert (breaking.half_of(-10), breaking.half_of(10)) == (-15, 5)


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ([0.02], True),
        ([0.5], False),
        ([0.5, 0.48], False),
        ([0.5, 0.4, 0.39], False),
        ([0.5, 0.4, 0.39, 0.41], True),
    ],
)
def test_when_a_planner_has_settled(curve, expected):
    assert distrust.has_settled(curve, 1, 0, 2) is expected


@pytest.mark.parametrize(
    ("clean", "tested", "unbounded", "expected"),
    [
        (1, points("planner", {1: 0.5, 2: 0.53}), points("pgd", {999: 0}), []),
        (0.3, [], [], ["clean"]),
        (1, points("planner", {1: 0.3, 2: 0.6}), [], ["limit"]),
        (1, [], points("pgd", {999: 0.8}), ["unbounded"]),
        (1, points("pgd", {1: 0.9}) + points("obs-mode1", {1: 0.6}), [], ["gradients"]),
        (1, points("pgd", {1: 0.9}) + points("obs-mode1", {2: 0.6}), [], []),
    ],
)
def test_the_signs_of_a_weak_audit(clean, tested, unbounded, expected):
    found = distrust.signs(Point("none", None, 0, clean, 0.02), tested, unbounded, True)
    assert [check for check, _ in found] == expected
