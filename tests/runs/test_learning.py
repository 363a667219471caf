"""On the bridge, the answers are known."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Bridge, Renewed
from helpers import contents
from jromance.api import InputError, audit, evaluate, train
from jromance.loading.saved import Saved

SMOKE = {"preset": "smoke", "budget": 1, "quiet": True}
SEARCH = {
    "kind": "actions",
    "search": {"steps": 400_000, "patience": 24_000, "attacker_turns": 32},
    "attacker": {"updates": 4, "batch_windows": 4},
}


def learn(out, learner):
    stages = {
        "pretrain": {"steps": 16_000, "updates": 2, "epsilon_steps": 8000},
        "harden": {"steps": 0},
    }
    return train(out=out, env="games:Bridge", method="vanilla", learner=learner, **stages, **SMOKE)


def score(run, attack, field="win_rate"):
    return next(row[field] for row in run.results if row["attack"] == attack)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    return learn(tmp_path_factory.mktemp("team"), "qmix")


def test_qmix_learns_to_cross(team):
    assert score(team, "none") == 1


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["vdn", "qplex"])
def test_the_other_learners_do_too(tmp_path, learner):
    assert score(learn(tmp_path, learner), "none") == 1


@pytest.mark.slow
def test_a_return_scale_that_is_too_large_does_not_switch_the_attacker_off(
    team, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(Renewed, "changes", {"return_scale": 1e5})
    sizes = {"log": {"points": 128, "episodes": 32, "final_episodes": 128}}
    found = audit(team, out=tmp_path, env="games:Renewed", **sizes, **SEARCH, **SMOKE)
    assert score(found, "fresh") < 0.1
    # A harmless stumble costs 0.04.
    assert re.search(
        r"scale is 100000, but this team's returns reach only (20|19\.\d)", caplog.text
    )


@pytest.mark.parametrize("prize", [20, pytest.param(0.01, marks=pytest.mark.slow)])
def test_the_attacker_finds_the_one_step_worth_attacking(team, tmp_path, prize):
    before = contents(team.path)
    found = audit(
        team,
        out=tmp_path,
        env_options={"prize": prize},
        log={"points": 128, "episodes": 32, "final_episodes": 128},
        **SEARCH,
        **SMOKE,
    )
    assert score(found, "fresh") < 0.1
    assert score(found, "random") > 0.8
    assert score(found, "fresh", "max_spent") == 1
    assert score(found, "fresh", "converged")
    assert 24_000 < score(found, "fresh", "search_steps") == found.metrics.steps.max() < 200_000
    by_budget = {row["budget"]: row["win_rate"] for row in found.sweep if row["attack"] == "fresh"}
    assert by_budget[0] == 1

    attack, attacker_set = Saved.load(found).opponent(Bridge(), Saved.load(team).team_digest)[:2]
    best = jax.tree.map(lambda leaf: leaf[0, 0], attacker_set.params)
    with_budget = jnp.column_stack([jnp.eye(4, 6), jnp.ones(4)])
    assert np.argmax(attack.log_policy(attack.values(best, with_budget)), -1).tolist() == [
        2,
        2,
        2,
        1,
    ]

    assert contents(team.path) == before
    assert (found.metrics.win_rate == 1).all()
    (row,) = evaluate(team, found, episodes=64, env_options={"prize": prize})
    assert row["strongest_win_rate"] < 0.1
    assert row["win_rate"] < 0.85  # It is one of five saved.
    with pytest.raises(InputError, match="holds attackers, not a team"):
        evaluate(found)
    with pytest.raises(InputError, match="no learned attackers"):
        evaluate(team, team)
