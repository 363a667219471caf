"""Updates, episodes and steps: how many there are, and that all are counted."""

import jax.numpy as jnp
import pandas as pd
import pytest

from examples.relay import Relay
from games import TINY
from jromance.api import Attack, Perturbation, report, train
from jromance.learners.optimizer import due
from jromance.settings.resolution import read_given, resolve
from jromance.settings.schema import AuditSettings, TrainSettings
from jromance.training.team_plan import plan_training


class Blinder(Attack):
    def perturb_observations(self, params, carry, scene, key):
        return carry, Perturbation(0, -scene.timestep.observations[0])


def test_a_fraction_of_an_update_is_spread_evenly_and_never_drifts():
    assert due(0.25, jnp.arange(8)).tolist() == [0, 0, 0, 1] * 2
    assert due(1.5, jnp.arange(4)).tolist() == [1, 2, 1, 2]
    assert due(1 / 3, 10**9 + jnp.arange(3000)).sum() == 1000


@pytest.mark.parametrize("envs", [1, 8, 64, 96])
def test_more_games_leave_the_replay_ratio_alone(envs):
    stage = resolve(TrainSettings, {"pretrain.envs": envs}, {}).pretrain
    assert (stage.updates / envs, stage.target_every * envs) == pytest.approx((4 / 32, 32))
    asked = resolve(TrainSettings, {"pretrain.envs": envs, "pretrain.updates": 3}, {})
    assert asked.pretrain.updates == 3


def test_the_attackers_updates_follow_the_games_too():
    assert resolve(TrainSettings, {"harden.envs": 64}, {}).attacker.updates == 16
    audit = resolve(AuditSettings, {"search.envs": 16, "obs_search.envs": 64}, {})
    assert (audit.attacker.updates, audit.obs_attacker.updates, audit.hyar.updates) == (2, 16, 2)


def test_episodes_and_updates_are_logged(tmp_path):
    plain = TINY | {"env": Relay(rounds=3), "method": "vanilla", "harden": {"steps": 0}}
    run = train(out=tmp_path, pretrain={"envs": 2}, quiet=True, **plain)
    # An episode is three steps and a reset. The preset has an update for every 128 steps.
    counts = run.metrics[["steps", "episodes", "updates", "extra_steps"]].drop_duplicates()
    assert counts.to_numpy().tolist() == [[512, 128, 4, 0], [1024, 256, 8, 0]]
    again = read_given(TrainSettings, tmp_path / "config.toml", {"pretrain.envs": 16})
    assert resolve(TrainSettings, again, {}).pretrain.updates == 2


def test_the_archives_episodes_count_as_steps(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr("jromance.analysis.figures.FIGURES", {})
    # In each of four generations, eight attackers play two episodes of four or five steps.
    extra = tiny_run.metrics.groupby("seed").extra_steps.last()
    assert extra.between(4 * 16 * 4, 4 * 16 * 5).all()
    page = report(tiny_run, out=tmp_path)
    steps = pd.read_csv(page.parent / "seeds.csv").groupby("seed").steps.first()
    assert steps.tolist() == (3072 + extra).tolist()


@pytest.mark.parametrize("env", ["smac-sim/3m", "smac-sim/2s3z", "smac-sim/MMM"])
def test_smoothing_attacks_a_tenth_of_the_steps_whatever_the_teams_size(env):
    attack = plan_training({"env": env, "method": "rap"}).stages[-1].method.attack
    passing = jnp.zeros(attack.num_agents + 1).at[-1].set(10)
    assert jnp.exp(attack.log_policy(passing))[:-1].sum() == pytest.approx(0.1)


def test_an_attacks_kind_comes_from_the_object_and_not_from_its_name():
    own, built_in = (
        plan_training({"env": Relay, "method": "fixed", "attack": one})
        for one in (Blinder, "obs-mode1")
    )
    assert own.settings.harden == built_in.settings.harden
    assert own.settings.methods == {"observations": "fixed"}
    assert "obs-mode3" in own.opponents
