import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Ordered, Scramble
from helpers import team_of
from jromance.attacks.base import Attack
from jromance.attacks.learned import LearnedAttack
from jromance.attacks.random import RandomAttack
from jromance.networks.policy import NO_ACTION, Exploring
from jromance.rollout import Rollout, RolloutParams
from jromance.utils.jit import jit

ENV, KEY, BUDGET = Scramble(), jax.random.key(0), 2


@dataclasses.dataclass(frozen=True)
class Lawless(Attack):
    """Asks for anything, out of range too, for everyone, always."""

    def perturb_actions(self, params, carry, scene, decision, key):
        return carry, jax.random.randint(key, (3,), -1, 6)


ATTACKS = [RandomAttack(), LearnedAttack(3, attack_prior=0.8), Lawless()]


@functools.cache
def two_windows(attack, last_action="executed", epsilon=0.5):
    agents = team_of(ENV.spec, hidden_size=8, last_action=last_action).policy
    rollout = Rollout(ENV, Exploring(agents), attack)

    def play(key):
        params, attackers = {"agent": agents.init_params(key)}, None
        if isinstance(attack, LearnedAttack):
            attackers = jax.vmap(lambda key: attack.init_params(key, 3))(key[None])
        sides = RolloutParams((params, epsilon), attackers, jnp.int32(BUDGET))
        games = rollout.start_many(sides, key, (1, 64))
        collect = functools.partial(rollout.collect, sides, steps=16)
        _, windows = jax.lax.scan(collect, games, jax.random.split(key))
        frames = jax.tree.map(lambda leaf: leaf[:, :, 0], windows.frames)
        second = jax.tree.map(lambda leaf: leaf[1], frames)
        replayed = agents.unroll(params, windows.memory[1, 0], second.view, second.timestep.done)
        return jax.tree.map(lambda leaf: leaf[0], frames), second, replayed

    return jax.device_get(jit(play)(KEY))


def steps_of(frames):
    """The frames before and after every real step."""
    is_step = ~frames.timestep.done[:-1]
    return (
        jax.tree.map(lambda leaf, cut=cut: leaf[cut][is_step], frames) for cut in np.s_[:-1, 1:]
    )


@pytest.mark.parametrize("attack", ATTACKS)
def test_no_masked_action_is_chosen_or_forced(attack):
    before, after = steps_of(two_windows(attack)[0])
    assert not before.timestep.alive.all()
    for actions in (after.chosen, after.executed):
        assert (actions >= 0).all()
        assert np.take_along_axis(before.timestep.action_mask, actions[..., None], -1).all()


@pytest.mark.parametrize("attack", ATTACKS)
def test_the_budget_counts_changed_actions_and_holds(attack):
    before, after = steps_of(two_windows(attack)[0])
    np.testing.assert_array_equal(before.budget_left - after.budget_left, after.forced)
    assert set(after.budget_left) == {0, 1, 2}


@pytest.mark.parametrize("attack", ATTACKS[:2])
def test_one_victim_takes_its_worst_available_action(attack):
    before, after = steps_of(two_windows(attack)[0])
    worst = np.where(before.timestep.action_mask, after.preferences, np.inf).argmin(-1)
    is_victim = after.chosen != after.executed
    assert after.forced.max() == 1
    np.testing.assert_array_equal(after.executed[is_victim], worst[is_victim])


def test_a_stream_keeps_last_frames_and_restarts_cleanly():
    first, second, _ = two_windows(RandomAttack())
    jax.tree.map(lambda one, two: np.testing.assert_array_equal(one[-1], two[0]), first, second)
    clock = first.timestep.state[..., 0]
    assert first.timestep.truncated.any()
    np.testing.assert_allclose(clock[first.timestep.truncated], 1)
    restarts = jax.tree.map(lambda leaf: leaf[1:][first.timestep.done[:-1]], first)
    assert (restarts.timestep.state[:, 0] == 0).all()
    assert (restarts.executed == NO_ACTION).all()
    assert (restarts.budget_left == BUDGET).all()


@pytest.mark.parametrize("arguments", [(), ("chosen",)])
def test_replayed_values_equal_those_seen_when_acting(arguments):
    _, frames, replayed = two_windows(RandomAttack(), *arguments)
    is_step = ~frames.timestep.done[:-1]
    assert not is_step.all()
    assert frames.forced.any()
    np.testing.assert_allclose(replayed[:-1][is_step], frames.preferences[1:][is_step], atol=1e-5)


def test_exploration_is_epsilon_greedy():
    before, after = steps_of(two_windows(RandomAttack())[0])
    mask = before.timestep.action_mask
    greedy = np.where(mask, after.preferences, -np.inf).argmax(-1)
    assert (after.chosen == greedy).mean() == pytest.approx(
        (0.5 + 0.5 / mask.sum(-1)).mean(), abs=0.03
    )


def test_the_random_attack_picks_living_agents_three_times_in_ten():
    rollout, sides = (
        Rollout(ENV, Ordered(), RandomAttack()),
        RolloutParams(None, None, jnp.int32(1)),
    )

    def forced(key):
        game = rollout.start(sides, key)
        timestep = game.frame.timestep._replace(
            alive=jnp.array([True, False, True]), action_mask=jnp.ones((3, 4), bool)
        )
        frame = rollout.step(
            sides, game._replace(frame=game.frame._replace(timestep=timestep)), key
        ).frame
        return frame.chosen != frame.executed

    rates = jit(jax.vmap(forced))(jax.random.split(KEY, 8000)).mean(0)
    np.testing.assert_allclose(rates, [0.15, 0, 0.15], atol=0.015)
