"""The audit's course, against made-up teams whose wins are a formula of budget and effort."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from games import Bridge
from jromance.attacks.base import NO_ATTACK
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.planner import Planner
from jromance.evaluation.evaluator import Limits, Opponent
from jromance.evaluation.recorder import SeedResult
from jromance.evaluation.suite import Suite
from jromance.settings.schema import AuditSettings


@pytest.fixture
def audited(tmp_path, monkeypatch):
    monkeypatch.setattr("jromance.evaluation.suite.prepare", lambda *given: given[5])

    def play(*teams, **settings):
        def test(_, name, effort, limits, episodes):
            for seed, budget in enumerate(np.broadcast_to(limits.budget, len(teams)).tolist()):
                budget = None if name == "none" else budget
                wins = teams[seed](budget or 0, effort)
                row = {"attack": name, "budget": budget, "radius": None, "seed": seed}
                row |= {"episodes": episodes, "win_rate": wins, "effort": effort}
                row |= {"threat": opponents[name].threat, "mean_return": 10 - (budget or 0)}
                yield SeedResult(row, {"return": [row["mean_return"]]})

        opponents = {"none": Opponent(NO_ATTACK), "planner": Opponent(Planner(Bridge().spec))}
        evaluator = SimpleNamespace(expect=lambda *_: None, env=Bridge(), seeds=range(len(teams)))
        recorder = SimpleNamespace(evaluator=evaluator, test=lambda *given: list(test(*given)))
        terms = AuditSettings(**settings), Limits(8), time.monotonic()
        suite = Suite(*terms, recorder, None, opponents, print, tmp_path)
        suite.play()
        return suite

    return play


def brackets(suite):
    return [(row["low"], row["high"]) for row in suite.breaking_limits()][: len(suite.boards)]


def test_a_team_that_only_effort_breaks_is_searched_again(audited):
    suite = audited(lambda budget, effort: 0.06 if effort >= 4 and budget >= 8 else 0.77)
    ((row, _),) = suite.results("planner")
    assert (row["win_rate"], row["highest_effort"], row["has_settled"]) == (0.06, 16, True)
    assert brackets(suite) == [(7, 8)]


@pytest.mark.parametrize(("late", "highest"), [(0.35, 16), (0.14, 64), (0.01, 16)])
def test_an_early_plateau_does_not_stop_a_planner(audited, late, highest):
    suite = audited(lambda budget, effort: 1 if not budget else 0.35 if effort < 16 else late)
    ((row, _),) = suite.results("planner")
    assert (row["win_rate"], row["highest_effort"], row["has_settled"]) == (late, highest, True)


def test_the_breaking_budget_is_checked_at_a_higher_effort(audited):
    suite = audited(lambda budget, effort: float(budget < (6 if effort == 1 else 3)))
    assert suite.results("planner")[0].row["highest_effort"] == 1
    assert brackets(suite) == [(2, 3)]


def test_an_interval_reaches_down_only_to_a_budget_that_surely_held(audited):
    suite = audited(lambda budget, effort: [1, 0.9, 0.55, 0.1][min(budget, 3)])
    assert brackets(suite) == [(1, 3)]


@pytest.mark.parametrize("cap", [{"max_effort": 2}, {"minutes": 0}])
def test_a_planner_that_is_cut_short_is_warned_of(audited, cap):
    suite = audited(lambda budget, effort: 0.77, **cap)
    assert [row["check"] for row in suite.warnings()] == ["cap"]
    assert suite.breaking_limits()[0]["value"] is None


def test_only_the_seed_that_never_wins_goes_by_its_return(audited):
    suite = audited(lambda budget, effort: float(budget < 2), lambda budget, effort: 0)
    assert [row["measure"] for row in suite.breaking_limits()] == ["win_rate", "mean_return"] * 2
    assert brackets(suite) == [(1, 2), (4, 5)]
    assert [(row["seed"], row["check"]) for row in suite.warnings()] == [(1, "clean")]


@pytest.mark.parametrize(("under_pgd", "episodes"), [([0.02, 0], 32), ([0.02, 0.04], 256)])
def test_the_costliest_planner_plays_little_where_pgd_beats_every_seed(
    under_pgd, episodes, tmp_path, monkeypatch
):
    monkeypatch.setattr("jromance.evaluation.suite.prepare", lambda *given: given[2])

    def test(_, name, opponent, limits, episodes):
        row = {"attack": name, "budget": None, "radius": 1, "episodes": episodes, "effort": 1}
        row |= {"mean_return": 1, "threat": opponent.threat}
        rates = under_pgd if name == "pgd" else [1, 1]
        return [SeedResult(row | {"seed": 0, "win_rate": wins}, {}) for wins in rates]

    opponents = {name: Opponent(FIXED_ATTACKS[name]) for name in ("none", "pgd")}
    opponents["planner-obs"] = Opponent(Planner(Bridge().spec))
    evaluator = SimpleNamespace(env=Bridge(), seeds=[0, 1])
    recorder = SimpleNamespace(evaluator=evaluator, test=test)
    suite = Suite(AuditSettings(), Limits(radius=1), 0, recorder, None, opponents, print, tmp_path)
    for name in opponents:
        suite._play_member(name)
    assert suite.results("planner-obs")[0].row["episodes"] == episodes


def test_a_team_that_hides_its_gradients_breaks_where_queries_break_it(tmp_path, monkeypatch):
    monkeypatch.setattr("jromance.evaluation.suite.prepare", lambda *given: given[2])

    def test(_, name, opponent, limits, episodes):
        radius = None if name == "none" else np.ravel(limits.radius)[0].item()
        wins = float((radius or 0) < {"black-box": 2.1}.get(name, 50))
        row = {"attack": name, "budget": None, "radius": radius, "seed": 0, "episodes": episodes}
        return [
            SeedResult(row | {"win_rate": wins, "mean_return": 1, "threat": opponent.threat}, {})
        ]

    opponents = {name: Opponent(FIXED_ATTACKS[name]) for name in ("none", "pgd", "black-box")}
    evaluator = SimpleNamespace(expect=lambda *_: None, env=Bridge(), seeds=[0])
    recorder = SimpleNamespace(evaluator=evaluator, test=test)
    terms = AuditSettings(minutes=0), Limits(radius=1), time.monotonic()
    suite = Suite(*terms, recorder, None, opponents, print, tmp_path)
    suite.play()
    ((low, high),) = brackets(suite)
    assert low < 2.1 <= high <= 1.5 * low
