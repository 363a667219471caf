import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from examples.echo import Echo
from helpers import assert_same_run, stop_after
from jromance.api import InputError, audit, evaluate
from jromance.commands.audit import plan_audit
from jromance.loading.team import LoadedTeam
from jromance.training.search_callback import Search

ECHO = {"team": "examples.echo:Echo", "env": "examples.relay:Relay"}
QUICK = {"preset": "smoke", "quiet": True}


def by_attack(rows):
    return {row["attack"]: row for row in rows}


def test_every_attack_is_played_within_its_limit(tiny_audit):
    rows = by_attack(tiny_audit.results)
    on_actions, on_observations = (
        ["random", "planner", "planner-any", "wolfpack", "examples.ambush:Ambush", "fresh"],
        ["obs-mode1", "obs-mode2", "obs-mode3", "pgd", "black-box", "planner-obs", "fresh-obs"],
    )
    assert rows.keys() == {"none", "traitor", "learned-traitor", *on_actions, *on_observations}
    assert {row["suite"] for row in tiny_audit.results + tiny_audit.sweep} == {"3-smoke"}
    for name in on_actions:
        assert (rows[name]["budget"], rows[name]["radius"]) == (2, None)
    for name in on_observations:
        assert (rows[name]["budget"], rows[name]["radius"]) == (None, 2)
    assert all(rows[name]["max_spent"] <= 2 for name in on_actions + on_observations)
    assert (rows["traitor"]["budget"], rows["traitor"]["max_spent"]) == (None, 6)
    assert (rows["fresh"]["search_steps"], rows["fresh"]["converged"]) == (1024, False)


def test_scores_are_those_worked_out_by_hand(tiny_audit):
    returns = {name: row["mean_return"] for name, row in by_attack(tiny_audit.results).items()}
    assert [returns[name] for name in ("none", "examples.ambush:Ambush", "traitor", "pgd")] == [
        6,
        4,
        0,
        0,
    ]


def test_the_headline_is_each_threats_worst_case_and_breaking_limit(tiny_audit):
    worst = {row["threat"]: row["mean_return"] for row in tiny_audit.worst}
    assert worst == {"paper's actions": 4, "any actions": 4, "observations": 0, "traitor": 0}
    limits = {row["threat"]: (row["low"], row["high"]) for row in tiny_audit.breaking}
    # The team survives one spoilt round, and a signal leads by 1.
    assert limits["paper's actions"] == limits["any actions"] == (1, 2)
    assert 2 / 3 <= limits["observations"][0] <= 1 <= limits["observations"][1] <= 1.5
    assert tiny_audit.warnings == []


class Masked(Echo):
    """Its gradients point the wrong way."""

    def act(self, params, memory, view, key):
        seen = 2 * jax.lax.stop_gradient(view.observations) - view.observations
        return super().act(
            params, memory, view._replace(observations=jnp.round(seen) + seen / 99), key
        )


@pytest.mark.slow
def test_a_quick_audit_trains_nothing_and_says_when_noise_beats_gradients(tmp_path):
    found = audit(Masked(), env=ECHO["env"], quick=True, radius=2, out=tmp_path, quiet=True)
    names = ["none", "random", "planner", "planner-any", "obs-mode3", "pgd"]
    assert [row["attack"] for row in found.results] == names
    assert "gradients" in [row["check"] for row in found.warnings]


def test_the_sweeps_start_from_the_clean_score(tiny_audit):
    points = {
        (row["attack"], row["budget"], row["radius"]): row["mean_return"]
        for row in tiny_audit.sweep
    }
    assert [points["examples.ambush:Ambush", budget, None] for budget in (0, 1, 3, 4)] == [
        6,
        5,
        3,
        2,
    ]
    # The signal leads by 1, and no offset of a smaller norm can overturn that.
    assert [points["pgd", None, radius] for radius in (0, 0.2, 0.4, 4)] == [6, 6, 6, 0]
    assert points["fresh", 0, None] == points["fresh-obs", None, 0] == 6


def test_episodes_and_curves_are_kept(tiny_audit):
    episodes = tiny_audit.episodes
    ambushed = episodes[(episodes.attack == "examples.ambush:Ambush") & (episodes.budget == 2)]
    assert ambushed.attacked_steps.tolist() == ["2 3"] * 64
    assert tiny_audit.metrics.groupby("stage").steps.max().to_dict() == {
        "search": 1024,
        "search-obs": 1024,
    }


def test_the_limit_given_chooses_among_saved_attackers(tiny_audit):
    def limits(**given):
        rows = evaluate(attacks=tiny_audit, episodes=2, **ECHO, **given)
        return [
            (row["attack"].removeprefix(str(tiny_audit.path)), row["budget"], row["radius"])
            for row in rows
        ]

    assert limits() == [("", 8, None)]
    assert limits(radius=1) == [("", None, 1)]
    assert limits(budget=1, radius=1) == [("", 1, None), (" (observations)", None, 1)]


def test_other_further_attacks_make_another_audit(tiny_audit):
    with pytest.raises(InputError, match=r"its further attacks are examples\.ambush:Ambush"):
        audit(ECHO["team"], config=tiny_audit.path / "config.toml", out=tiny_audit)


def test_each_seed_stalls_by_itself_and_then_stays():
    search = Search.new(3)
    for steps, scores in enumerate(
        [[1, 1, 1], [0.99, 0.9, 0.99], [1, 0.9, 0.97], [0, 0.9, 0.97]], 1
    ):
        search = search.after(np.array(scores, float), 10 * steps, patience=20)
    assert search.has_stalled.tolist() == [True, True, False]
    assert search.steps.tolist() == [30, 40, 40]
    assert search.best.tolist() == [0.99, 0.9, 0.97]


@pytest.mark.parametrize(
    ("generator", "expected"),
    [
        ("ega", (4, 0.1, 0.05, True)),
        ("ega-no-prior", (4, 0.1, 2 / 3, True)),
        ("pba", (4, 0, 0.05, False)),
        ("ata", (1, 0, 0.05, False)),
    ],
)
def test_the_generators_are_ega_with_parts_removed(generator, expected):
    given = {"env": ECHO["env"], "generator": generator, "kind": "actions"}
    method = plan_audit(LoadedTeam.load(ECHO["team"], given), (), given).stages[0].method
    parts = method.size, method.settings.diversity_weight, method.test_attack.attack_prior
    assert (*parts, hasattr(method, "archive_settings")) == expected


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["ega-no-prior", "pba", "ata", "random"])
def test_each_generators_attackers_test_another_team(generator, tmp_path):
    search = (
        {} if generator == "random" else {"search": {"steps": 65_536}, "attacker": {"updates": 4}}
    )
    found = audit(
        generator=generator, kind="actions", budget=2, out=tmp_path, **search, **ECHO, **QUICK
    )
    assert found.results[-1]["attack"] == "fresh"
    (row,) = evaluate(attacks=found, budget=2, **ECHO)
    # Each forced action spoils a round, so 4 of 6 is the least that a budget of 2 can leave.
    assert row.get("strongest_return", row["mean_return"]) == pytest.approx(
        4.54 if generator == "random" else 4, abs=0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize("stop", [512, 1536])
def test_a_resumed_audit_equals_an_unbroken_one(tiny_audit, tmp_path, monkeypatch, stop):
    config = shutil.copy(tiny_audit.path / "config.toml", tmp_path)
    same = {
        "config": config,
        "attacks": "examples.ambush:Ambush",
        "out": tmp_path / "audit",
        "quiet": True,
    }
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, stop)
        audit(ECHO["team"], checkpoint_seconds=0, **same)
    assert_same_run(audit(ECHO["team"], **same), tiny_audit)
