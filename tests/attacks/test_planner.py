"""The planners, on games whose best attack is known."""

import functools
import itertools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Bridge, Gauges, Jumpy, Ordered
from jromance.api import Decision, InputError, evaluate, train
from jromance.attacks.planner import Planner
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.evaluation.preparation import prepare
from jromance.utils.dice import with_new_keys
from jromance_envs import EnvSpec, TimeStep


def moment(spec, time, reward=0.0, is_lost=False):
    clock, is_last = jax.nn.one_hot(time, spec.state_size), time == spec.max_steps
    flags = jnp.ones((2, spec.num_actions), bool), jnp.ones(2, bool), ~jnp.eye(2, dtype=bool)
    ending = is_last | is_lost, jnp.bool_(False), is_last & ~jnp.bool_(is_lost) & spec.can_win
    return TimeStep(jnp.stack([clock, clock]), clock, *flags, jnp.float32(reward), *ending)


def planning(env, policy):
    evaluator, planner = Evaluator(env, policy, [0]), Planner(env.spec)

    def play(budget, is_free=False, episodes=256, effort=2):
        opponent = prepare(
            evaluator, None, Opponent(planner, is_free=is_free), Limits(budget), episodes, effort
        )
        return evaluator.play(None, opponent, Limits(budget), episodes, "test")

    return play


class OpenLottery:
    """At each step a coin names the agent whose slip would lose the game.

    The four coins come from the step's key, a key in the state, a raw key in the state, and a
    draw at the start.
    """

    spec = EnvSpec(2, 2, 5, 5, max_steps=4, return_scale=1.0)

    def reset(self, key):
        typed, raw, last = jax.random.split(key, 3)
        state = jnp.int32(0), typed, jax.random.key_data(raw), jax.random.bernoulli(last)
        return state, moment(self.spec, state[0])

    def step(self, state, actions, key):
        time, typed, raw, last = state
        coins = jnp.array([*map(jax.random.bernoulli, (key, typed, raw)), last], int)
        is_lost = actions[coins[time]] != 0
        return (time + 1, *state[1:]), moment(self.spec, time + 1, (time == 3) & ~is_lost, is_lost)


class Lottery(OpenLottery):
    def redraw(self, state, key):
        return *state[:3], jax.random.bernoulli(key)


def test_in_a_game_of_chance_no_planner_beats_the_best_fixed_attack():
    play = planning(Lottery(), Ordered())
    # One strike hits the right agent half the time, and two at once always do.
    assert play(1).won.mean() == pytest.approx(0.5, abs=0.1)
    assert play(1, is_free=True).won.mean() == pytest.approx(0.5, abs=0.1)
    assert play(2).won.mean() == pytest.approx(0.25, abs=0.1)
    assert play(2, is_free=True).won.mean() < 0.03


@pytest.mark.slow
def test_that_game_would_show_a_planner_that_saw_one_coin():
    assert planning(OpenLottery(), Ordered())(1).won.mean() < 0.1


def test_a_pair_of_small_numbers_is_not_taken_for_a_key():
    place = jnp.uint32([3, 4])
    np.testing.assert_array_equal(with_new_keys(place, jax.random.key(0)), place)


ROOMS, STARTS = 12, 8
DOORS = np.random.default_rng(0).integers(ROOMS, size=(ROOMS, 3, 3))
PRIZES = np.random.default_rng(1).integers(10, size=(ROOMS, 3, 3))


class Maze:
    """Random doors and prizes for each pair of actions. The hundreds of a return name its start."""

    spec = EnvSpec(2, 3, 6, 6, max_steps=5, return_scale=50.0, can_win=False)

    def reset(self, key):
        return (jnp.int32(0), jax.random.randint(key, (), 0, STARTS)), moment(
            self.spec, jnp.int32(0)
        )

    def step(self, state, actions, key):
        time, room = state
        door, prize = (jnp.array(table)[room, *actions] for table in (DOORS, PRIZES))
        return (time + 1, door), moment(self.spec, time + 1, prize + 100 * room * (time == 0))


@functools.cache
def least_return(room, steps, budget, is_free):
    """By exhaustive search. `Ordered` chooses action 0, and action 2 is its worst."""
    pairs = itertools.product(range(3), repeat=2) if is_free else [(0, 0), (2, 0), (0, 2)]
    return steps and min(
        PRIZES[room, *pair] + least_return(DOORS[room, *pair], steps - 1, left, is_free)
        for pair in pairs
        if (left := budget - np.count_nonzero(pair)) >= 0
    )


def test_they_reach_the_optimum_of_an_exhaustive_search():
    play = planning(Maze(), Ordered())
    for budget, is_free in itertools.product((0, 1, 2, 3), (False, True)):
        # Three free strikes make a thousand plans, and here no part of the best one hints at it.
        scores = play(budget, is_free, episodes=32, effort=32 if is_free and budget == 3 else 2)
        starts, returns = np.divmod(scores.returns[0].astype(int), 100)
        least = [least_return(start, 5, budget, is_free) for start in starts]
        assert returns.tolist() == least, (budget, is_free)
        assert scores.forced.max() == budget
        assert is_free or scores.strikes.max() <= 1


class Harvest:
    """Slips cost a little. The prize after 70 steps is lost if agent 0 slipped at the fourth."""

    spec = EnvSpec(2, 3, 4, 4, max_steps=70, return_scale=1.0, can_win=False)

    def reset(self, key):
        return (jnp.int32(0), jnp.bool_(True)), moment(self.spec, jnp.int32(0))

    def step(self, state, actions, key):
        time, is_sown = state
        is_sown &= (time != 3) | (actions[0] == 0)
        reward = (is_sown & (time == 69)) - 0.01 * (actions != 0).sum() * (time != 3)
        return (time + 1, is_sown), moment(self.spec, time + 1, reward)


def test_a_distant_reward_is_not_overlooked():
    play = planning(Harvest(), Ordered())
    for effort in (1, 16):
        assert play(2, episodes=8, effort=effort).returns.max() == pytest.approx(-0.01)


class Catch:
    """If agent 0 slips, the game is lost unless agent 1 catches it at the next step."""

    spec = EnvSpec(2, 3, 9, 9, max_steps=8, return_scale=1.0)

    def reset(self, key):
        return (jnp.int32(0), jnp.bool_(False)), moment(self.spec, jnp.int32(0))

    def step(self, state, actions, key):
        time, has_slipped = state
        is_lost = has_slipped & (actions[1] != 1)
        step = moment(self.spec, time + 1, (time == 7) & ~is_lost, is_lost)
        return (time + 1, actions[0] != 0), step


@dataclass(frozen=True)
class Dreamy(Ordered):
    """Agent 1 is ready to catch with probability 0.6, but at step 5 only 0.1."""

    def act(self, params, time, view, key):
        is_ready = jax.random.bernoulli(key, jnp.where(time == 5, 0.1, 0.6))
        preferences = super().act(params, time, view, key)[1].preferences
        return time + 1, Decision(jnp.array([0, is_ready], int), preferences)


def test_a_teams_draws_do_not_pass_for_a_weak_spot():
    assert planning(Catch(), Dreamy())(1).won.mean() == pytest.approx(0.1, abs=0.06)


class Greedy(Jumpy):
    """A mistake seems to cost agent 0 most, though only agent 1's cost anything."""

    def act(self, params, memory, view, key):
        values = super().act(params, memory, view, key)[1].values * jnp.array([[3], [1], [1]])
        return memory, Decision(values.argmax(-1), values)


def test_on_observations_it_finds_the_victim_that_the_values_hide():
    rows = evaluate(Greedy(), ["pgd", "planner-obs"], env=Gauges(), radius=1, episodes=16)
    assert [row["mean_return"] for row in rows] == [4, 0]
    assert all(row["max_spent"] <= 1 for row in rows)


def test_the_example_finds_the_one_step_that_matters():
    (row,) = evaluate(Ordered(), "examples.lookahead:Lookahead", env=Bridge(), budget=1, episodes=4)
    assert (row["win_rate"], row["max_spent"]) == (0, 1)


def test_a_bare_evaluation_has_the_planner():
    rows = {row["attack"]: row for row in evaluate(Ordered(), env=Bridge(), budget=1, episodes=8)}
    assert (rows["planner"]["win_rate"], rows["planner"]["threat"]) == (0, "paper's actions")


def test_no_team_can_train_against_a_planner(tmp_path):
    with pytest.raises(InputError, match="made for a frozen team"):
        train(env=Bridge(), attack="planner", out=tmp_path)
