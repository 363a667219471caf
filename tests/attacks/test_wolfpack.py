import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance.attacks.base import Insight, Scene
from jromance.attacks.wolfpack import HORIZON, Wolfpack, start_chance
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.evaluation.preparation import prepare
from jromance.methods.wall import targets_ahead, wave_damage
from jromance.networks.policy import Decision, View, best_actions
from jromance.networks.team import PolicyTeam
from jromance.rollout import Rollout, RolloutParams
from jromance_envs import EnvSpec, TimeStep

KEY = jax.random.key(0)


@dataclasses.dataclass(frozen=True)
class March:
    """Five agents march for 30 steps. Each sees the stakes, which are high in steps 10 to 13."""

    spec = EnvSpec(5, 3, 1, 30, max_steps=30, return_scale=20.0)

    def reset(self, key):
        return self.step(jnp.int32(-1), None, key)

    def step(self, time, actions, key):
        time += 1
        return time, TimeStep(
            observations=jnp.full(
                (5, 1), jnp.where((time >= 10) & (time <= 13), 2.0, 0.1), jnp.float32
            ),
            state=jax.nn.one_hot(time, 30),
            action_mask=jnp.ones((5, 3), bool),
            alive=jnp.ones(5, bool),
            visible=jnp.zeros((5, 5), bool),
            reward=jnp.float32(0),
            terminated=time >= 30,
            truncated=jnp.bool_(False),
            won=jnp.bool_(False),
        )


class Linear:
    def __init__(self, params):
        self.params = params

    def init(self):
        return None

    def act(self, params, memory, view, key):
        values = view.observations @ params
        return memory, Decision(best_actions(values, view.action_mask), values)


TEAM = PolicyTeam(Linear(jnp.array([[1.0, 0.5, 0.0]])))
WOLFPACK = Wolfpack(TEAM, 5)


@pytest.fixture(scope="module")
def hunt():
    evaluator, team = Evaluator(March(), TEAM.policy, [0]), TEAM.policy.params[None]
    opponent = prepare(evaluator, team, Opponent(WOLFPACK), Limits(14), 1)
    return lambda budget: evaluator.play(team, opponent, Limits(budget), 128, "test")


def test_a_wave_strikes_one_agent_and_then_two_others_three_times(hunt):
    scores = hunt(7)
    assert {tuple(row[row.argmax() - 1 :][:5]) for row in scores.strikes[0]} == {(1, 2, 2, 2, 0)}
    assert {tuple(sorted(row)) for row in scores.victims[0]} == {(0, 0, 1, 3, 3)}
    assert set(np.argmax(scores.victims[0] == 1, axis=1)) == set(range(5))


def test_the_budget_counts_forced_actions(hunt):
    scores = hunt(8)
    assert (scores.forced.max(), (scores.strikes > 0).sum(-1).max()) == (8, 5)


def test_it_learns_to_strike_when_the_stakes_are_high(hunt):
    starts = np.argmax(hunt(7).strikes[0] > 0, axis=1)
    assert np.isin(starts, [9, 10, 11]).mean() > 0.85


@pytest.mark.parametrize(("time", "expected"), [(0, 0.7), (9, 0.1 + 3 * 2 * 2), (28, 0.1 + 0.2)])
def test_a_waves_damage_by_hand(time, expected):
    rollout, sides = (
        Rollout(March(), TEAM.policy, WOLFPACK),
        RolloutParams(TEAM.policy.params, None, 0),
    )
    state, timestep = March().step(jnp.int32(time - 1), None, KEY)
    game = rollout.start(sides, KEY)
    game = game._replace(env_state=state, frame=game.frame._replace(timestep=timestep))
    first, followers = jnp.arange(5) == 0, jnp.arange(5) > 2
    assert wave_damage(
        WOLFPACK, first, followers, rollout._scene(sides, game), KEY
    ) == pytest.approx(expected, abs=1e-4)


def test_followers_are_the_living_agents_whose_policies_would_move():
    # Agent 3 sees what agent 0 sees; agent 2 partly; agent 4 too, but it is dead; agent 1 not.
    policy = Linear(jnp.array([[1.0, 0.5, 0.0], [1.0, 0.5, 0.0]]))
    seen = jnp.array([[1.0, 0], [0, 1], [1, 1], [1, 0], [1, 0]])
    mask = jnp.ones((5, 3), bool)
    view = View(seen, mask, None, None)
    decision = policy.act(policy.params, None, view, KEY)[1]
    only_first = mask.at[1:, 1:].set(False)  # So that agent 0 alone can be the first victim.
    step = March().reset(KEY)[1]._replace(alive=jnp.arange(5) < 4, action_mask=only_first)
    scene = Scene(step, 8, 8, insight=Insight(policy, policy.params, None, view, None))
    wolfpack = Wolfpack(PolicyTeam(policy), 5)
    first, followers = wolfpack.choose(scene, decision, KEY)
    assert (np.flatnonzero(first).tolist(), np.flatnonzero(followers).tolist()) == ([0], [2, 3])


def test_a_wave_grows_likelier_until_it_is_certain():
    level = jnp.zeros(HORIZON)
    assert [start_chance(level, since) for since in (0, 10, 19, 50)] == pytest.approx(
        [0.05, 0.1, 1, 1]
    )
    assert start_chance(level.at[0].set(0.5 * np.log(3)), 18) == pytest.approx(0.75)


def test_targets_stop_at_an_episodes_end():
    first, done = jnp.array([[1, 0], [0, 1], [1, 0], [1, 0]], bool), jnp.array([0, 0, 1, 0], bool)
    targets, known = targets_ahead(jnp.array([1.0, 2, 3, 4]), first, done)
    assert targets[0, :4].tolist() == [1, 2, 0, 0]
    assert known[0, :3].tolist() == [[True, False], [False, True], [True, True]]
    assert not known[2].any()
    assert (targets[3, 0], known[3].sum()) == (4, 1)
