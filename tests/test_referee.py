import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from games import STUMBLE, Bridge, Ordered, Scramble
from jromance.attacks.base import NO_ATTACK, Attack
from jromance.attacks.random import RandomAttack
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.methods.base import AttackerSet
from jromance.utils.devices import take_rows


@dataclasses.dataclass(frozen=True)
class Trip(Attack):
    """Trips agent 1 at the step that its params name."""

    def perturb_actions(self, params, carry, scene, decision, key):
        is_time = scene.timestep.state[params] == 1
        return carry, jnp.where(is_time, decision.actions.at[1].set(STUMBLE), decision.actions)


@pytest.fixture(scope="module")
def evaluator():
    return Evaluator(Scramble(), Ordered(), [4, 7])


@pytest.fixture(scope="module")
def bridge():
    return Evaluator(Bridge(), Ordered(), [0, 1])


def test_exactly_n_whole_episodes_are_counted_once(evaluator):
    many = evaluator.play(None, Opponent(NO_ATTACK), Limits(0), 2001, "test")
    assert many.returns.shape == (2, 2001)
    # Each step ends the game one time in five, up to six steps, and half of such ends are wins.
    assert many.returns.mean() == pytest.approx(sum(0.8**step for step in range(6)), abs=0.1)
    assert many.won.mean() == pytest.approx((1 - 0.8**6) / 2, abs=0.03)
    assert not np.array_equal(many.returns[:, :128], many.returns[:, 128:256])
    few = evaluator.play(None, Opponent(NO_ATTACK), Limits(0), 7, "test")
    np.testing.assert_array_equal(few.returns, many.returns[:, :7])


def test_a_budget_of_zero_gives_the_clean_result_exactly(evaluator):
    clean = evaluator.play(None, Opponent(NO_ATTACK), Limits(0), 100, "test")
    np.testing.assert_equal(
        evaluator.play(None, Opponent(RandomAttack()), Limits(0), 100, "test"), clean
    )


def test_a_seed_meets_the_same_episodes_alone(evaluator):
    alone = Evaluator(Scramble(), Ordered(), [7]).play(
        None, Opponent(RandomAttack()), Limits(2), 50, "test"
    )
    together = evaluator.play(None, Opponent(RandomAttack()), Limits(2), 50, "test")
    np.testing.assert_equal(take_rows(alone, 0), take_rows(together, 1))


def test_pooled_attackers_get_equal_shares_and_absent_ones_none(bridge):
    attacker_set = AttackerSet(
        np.array([[3, 3, 0, 1, 2]]), np.array([[True, False, True, True, True]])
    )
    scores = bridge.play(None, Opponent(Trip(), attacker_set), Limits(1), 200, "test")
    assert scores.won.mean(1).tolist() == [0.75, 0.75]
    assert (scores.victims == [[[0, 1]]]).all()
    assert scores.strikes[0, :4].argmax(1).tolist() == [3, 0, 1, 2]
    assert scores.lengths[0, :4].tolist() == [4, 5, 5, 5]


def test_each_seed_can_meet_its_own_attackers(bridge):
    attacker_set = AttackerSet(np.array([[3], [0]]), np.ones((2, 1), bool))
    assert bridge.play(None, Opponent(Trip(), attacker_set), Limits(1), 9, "test").won.mean(
        1
    ).tolist() == [0, 1]


def test_the_strongest_come_first(bridge):
    present = np.array([[True, True, True], [False, True, True]])
    attacker_set = AttackerSet(np.array([[5, 0, 3], [3, 5, 1]]), present)
    kept = bridge.rank(None, Opponent(Trip(), attacker_set), Limits(1), 4).best(2)
    assert kept.params.tolist() == [[3, 0], [1, 5]]
    assert kept.present.all()
