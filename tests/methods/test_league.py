import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Bridge, Gauges, Jumpy, Ordered
from helpers import assert_same_run, stop_after
from jromance.api import InputError, evaluate, export, train
from jromance.attacks.base import NO_ATTACK
from jromance.attacks.plans import PASS, WORST
from jromance.attacks.schedules import Scheduled
from jromance.learners.batch import Batch
from jromance.loading.team import LoadedTeam
from jromance.methods.base import MethodSetup
from jromance.methods.composition import Mixture
from jromance.methods.league.consistency import Consistency
from jromance.methods.league.evolution import UNTRIED, Evolution
from jromance.methods.league.league import SETTLING_EPISODES
from jromance.rollout import Rollout, RolloutParams
from jromance.settings.resolution import read_given, resolve
from jromance.settings.schema import AuditSettings, TrainSettings
from jromance.training.team_plan import plan_training

KEY = jax.random.key(0)
LEAGUE = {"method": "league", "env": "games:Bridge", "budget": 1}


def evolve(tournament, budget=1, turns=48):
    """The islands, and the share of crossings that the team loses in the later turns."""
    method = Evolution(Scheduled(3, tournament), Bridge().spec, games=32, plans=32)
    rollout = Rollout(Bridge(), Ordered(), method.attack)

    def sides(state):
        return RolloutParams(None, state.islands, jnp.int32(budget))

    def turn(carry, key):
        state, games = carry
        games, windows = rollout.collect(sides(state), games, key, 6)
        steps = windows.frames.timestep
        losses = 1 - steps.won[1:].sum() / steps.done[1:].sum()
        return (method.update(state, windows, key, None)[0], games), losses

    def run():
        state = method.init(KEY)
        start = state, rollout.start_many(sides(state), KEY, (8, 4))
        (state, _), losses = jax.lax.scan(turn, start, jax.random.split(KEY, turns))
        return state.islands, losses[turns // 2 :].mean()

    return jax.jit(run)()


def test_plans_evolve_towards_the_one_strike_that_matters():
    islands, losses = evolve(tournament=24)
    assert (islands.scores < UNTRIED).all()
    # By hand: a fall earns nothing, and a crossing 1 + 0.3 for its survivors + 0.3 for its return.
    falls = islands.scores < 0.1
    np.testing.assert_allclose(islands.scores, np.where(falls, 0, 1.6), atol=1e-3)
    assert (islands.plans[falls][:, 3, 1] != PASS).all()
    assert losses > 0.2  # A quarter replay their parent, and most mutants move its one strike.


@pytest.mark.slow
def test_they_do_not_without_selection():
    assert evolve(tournament=1)[1] < 0.1


@pytest.mark.slow
def test_plans_fill_the_budget_and_half_of_the_islands_keep_to_the_papers_threat():
    islands, _ = evolve(tournament=6, budget=3)
    strikes = islands.plans != PASS
    assert strikes[1::2].sum((2, 3)).max(1).tolist() == [3] * 4
    assert (islands.plans > WORST).any((1, 2, 3)).tolist() == [True, False] * 4
    assert strikes[1::2].sum(-1).max() == 1


@pytest.mark.parametrize(
    ("given", "games", "shape"),
    [
        ({"league.misleading": 0.1, "league.plans": 16}, [112, 16], (8, 16, 201)),
        ({"league.misleading": 0, "league.plans": 4}, [128], (8, 16, 201)),
        ({"league.misleading": 1, "league.plans": 4}, [1, 127], (1, 4, 201)),
    ],
)
def test_the_islands_stay_eight_and_their_plans_cover_an_episode(given, games, shape):
    league = plan_training({"method": "league", "env": "predator-prey"} | given).stages[-1].method
    assert league.base.envs == games
    assert jax.eval_shape(league.init, KEY).base[0].islands.plans.shape[:3] == shape


@pytest.mark.parametrize(
    ("given", "temperature"),
    [
        ({"team.temperature": 0.5}, 1),
        ({"learner": "qmix", "team.temperature": 0.5}, 0.5),
        ({"learner": "qmix", "team.temperature": 0}, 0.03),
    ],
)
def test_the_learner_gets_a_penalty_on_the_policy_that_it_trains(given, temperature):
    learner = plan_training(LEAGUE | given | {"radius": 3}).stages[-1].learner
    assert learner.setup.methods_regularizer == Consistency(3, "l1", 0.03, temperature)


def test_the_budget_follows_the_wins_within_its_bounds():
    stage = plan_training(LEAGUE | {"league.most_budgets": 2}).stages[-1]
    league, turn = stage.method, stage.turn(stage.learner.init_params(KEY), 0, 0)
    state = league.init(KEY)
    shapes = jax.eval_shape(
        lambda: league.play_turn(state, league.start_games(state, turn, KEY), turn, KEY)[1]
    )
    planned, misled = jax.tree.map(lambda one: np.zeros(one.shape, one.dtype), shapes)
    assert (planned.frames.budget.shape[1:], misled.frames.budget.shape[1:]) == ((8, 12), (1, 32))

    @jax.jit
    def level_after(level, won):
        steps = planned.frames.timestep
        ends = jnp.asarray(steps.won).at[1].set(True)
        frames = planned.frames._replace(timestep=steps._replace(terminated=ends, won=ends & won))
        before = state._replace(own=state.own._replace(level=level))
        return league.update(before, (planned._replace(frames=frames), misled), KEY, None)[0].own[0]

    assert level_after(1.5, True) == pytest.approx(1.5 * np.exp(0.3 * 96 / SETTLING_EPISODES))
    assert level_after(1.5, False) == pytest.approx(1.5 * np.exp(-0.7 * 96 / SETTLING_EPISODES))
    assert (level_after(2.0, True), level_after(1.0, False)) == (2, 1)
    pressed = state._replace(own=state.own._replace(level=1.6))
    assert league.limits(pressed, 8, 5.0) == (13, 5.0)


class Linear:
    """Its second action gains `params` for each unit on gauge 4."""

    def unroll(self, params, memory, views, done):
        gains = params * (views.observations[..., 4] - self.clean[..., 4]) - 1e-6
        return jnp.stack([jnp.zeros_like(gains), gains], -1)


def gauges(windows, steps):
    rollout, sides = Rollout(Gauges(), Jumpy(), NO_ATTACK), RolloutParams(None, np.zeros(1), 0)
    games = jax.jit(rollout.start_many, static_argnums=2)(sides, KEY, (1, windows))
    return Batch.of(jax.jit(rollout.collect, static_argnums=3)(sides, games, KEY, steps)[1])


def test_the_consistency_penalty_by_hand():
    batch, policy = gauges(1, 2000), Linear()
    policy.clean = batch.views.observations

    @jax.jit
    def penalty(slope, radius):
        return jax.value_and_grad(Consistency(radius, "l1", 3.0, 2.0).loss, 1)(
            policy, slope, batch, KEY
        )

    # From even odds, a gap of g costs ln cosh(g / 2), and here g is uniform from 0 to 4 * 1 / 2.
    value, grad = penalty(4.0, 1.0)
    assert value == pytest.approx(3 * np.log(np.cosh(np.linspace(0, 1, 999))).mean(), rel=0.05)
    assert grad > 0
    assert penalty(4.0, 0.0)[0] == pytest.approx(0, abs=1e-6)


class Hidden:
    """It has no gradient near 0. Its second action gains once gauge 4 falls below -1."""

    def unroll(self, params, memory, views, done):
        gains = params * jax.nn.relu(-views.observations[..., 4] - 1)
        return jnp.stack([jnp.zeros_like(gains), gains], -1)


@pytest.mark.parametrize("norm", ["l1", "linf"])
def test_the_penalty_finds_a_weakness_that_gradients_hide(norm):
    batch = gauges(8, 2000)
    batch = batch._replace(views=batch.views._replace(observations=0 * batch.views.observations))
    penalty = jax.jit(lambda: Consistency(2.0, norm, 1.0, 1.0).loss(Hidden(), 4.0, batch, KEY))
    # One of the two windows that count is queried. Its gauge falls by twice a uniform draw's root.
    gaps = 4 * np.maximum(2 * np.sqrt(np.linspace(0, 1, 999)) - 1, 0)
    assert penalty() == pytest.approx(np.log(np.cosh(gaps / 2)).mean() / 2, rel=0.05)


@pytest.mark.parametrize(
    ("given", "learner", "temperature"),
    [
        ({}, "mappo", 1),
        ({"method": "League", "learner": "vdn"}, "vdn", 0.03),
        ({"env": "predator-prey"}, "qmix", 0.03),
        ({"team.temperature": 0}, "mappo", 0),
        ({"method": "romance"}, "qmix", 0),
    ],
)
def test_a_leagues_team_draws_its_actions(given, learner, temperature):
    plan = plan_training(LEAGUE | given)
    assert (plan.settings.learner, plan.team.policy.temperature) == (learner, temperature)


def test_so_does_one_that_starts_from_a_greedy_team_or_its_settings(tiny_run):
    plan = plan_training({"method": "league", "init": str(tiny_run.path)})
    assert (plan.settings.learner, plan.team.policy.temperature) == ("qmix", 0.03)
    assert plan.stages[-1].attacker_turns == 0
    given = read_given(TrainSettings, tiny_run.path / "config.toml", {"method": "league"})
    assert plan_training(given).team.policy.temperature == 0.03


def test_a_test_can_change_the_temperature_and_then_has_another_team(tiny_run, tmp_path):
    usual, same, hot = (
        LoadedTeam.load(tiny_run, given) for given in ({}, {"temperature": 0}, {"temperature": "9"})
    )
    assert usual.digest == same.digest != hot.digest
    assert hot.team.policy.temperature == hot.subject.settings["team.temperature"] == 9
    drawing = shutil.copytree(tiny_run.path, tmp_path / "drawing") / "run.json"
    manifest = json.loads(drawing.read_text())
    manifest["settings"]["team.temperature"] = 1.0
    drawing.write_text(json.dumps(manifest))
    assert LoadedTeam.load(drawing.parent, {}).digest != usual.digest


def test_a_mixture_keeps_its_members_penalty_and_their_turns_apart():
    plan = plan_training(LEAGUE)
    league = plan.stages[-1].method
    setup = MethodSetup(plan.env, plan.team, plan.settings, plan.settings.harden, 1.0)
    mixture = Mixture([setup.build("romao"), league], [32, 128])
    assert (mixture.regularizer, mixture.shares_attacker_turns) == (league.regularizer, False)
    with pytest.raises(InputError, match="only one method of a Mixture"):
        assert Mixture([league, league], [128, 128]).regularizer


@pytest.mark.parametrize("generator", ["pba", "ata"])
def test_an_audits_baselines_restart_their_attackers_too(generator):
    assert resolve(AuditSettings, {"generator": generator}, {}).attacker.restart_chance == 0.05


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"preset": "paper"}, "league comes from neither paper"),
        ({"harden.attacker_turns": 4}, "has no effect with method league"),
        (
            {"method": "rap", "league.plans": 8},
            "no effect with method rap; remove it, or choose league",
        ),
    ],
)
def test_settings_that_do_not_apply_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        plan_training(LEAGUE | given)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["mappo", "qmix"])
def test_it_learns_the_road_that_no_strike_can_spoil(tmp_path, learner):
    steps = {"pretrain": {"steps": 0}, "harden": {"steps": 200_000, "envs": 32, "window": 16}}
    given = LEAGUE | {"env": "games:Fork", "learner": learner, "radius": 0.1, "preset": "smoke"}
    run = train(out=tmp_path / "run", quiet=True, **given, **steps)
    (row,) = evaluate(run, "planner-any", episodes=32, effort=1)
    assert row["win_rate"] > 0.9
    assert row["mean_return"] < 16


@pytest.mark.slow
def test_it_resumes_exactly_and_export_says_that_the_team_draws(tmp_path, monkeypatch, caplog):
    given = LEAGUE | {"preset": "smoke", "seeds": 2, "checkpoint_seconds": 0, "quiet": True}
    whole = train(out=tmp_path / "whole", **given)
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 2048)
        train(out=tmp_path / "cut", **given)
    assert_same_run(whole, train(out=tmp_path / "cut", **given))
    export(whole)
    assert "at temperature 1, and pymarl will play it greedily" in caplog.text
    caplog.clear()
    export(whole, format="epymarl")  # Which draws too.
    assert "temperature" not in caplog.text
