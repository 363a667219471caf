import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Gauges, Jumpy, Ordered, Scramble
from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.noise import MODES, SparseNoise, Spike, any_direction
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.rollout import Rollout, RolloutParams, enforce_radius

KEY = jax.random.key(0)


def frames(attack, env=None):
    """[5 steps, 256 games], from an episode's start."""
    rollout, sides = (
        Rollout(env or Gauges(), Ordered(), attack),
        RolloutParams(None, jnp.zeros(1), 0, 2.0),
    )
    collect = jax.jit(
        lambda: rollout.collect(sides, rollout.start_many(sides, KEY, (1, 256)), KEY, 4)
    )
    return jax.tree.map(lambda leaf: leaf[:, 0], collect()[1].frames)


@pytest.mark.parametrize(
    ("name", "keeps_victim", "entries"),
    [("obs-mode1", False, 6), ("obs-mode2", True, 6), ("obs-mode3", True, 1)],
)
def test_the_modes(name, keeps_victim, entries):
    played = frames(MODES[name])
    added = np.array(played.view.observations - played.timestep.observations)
    norms = np.abs(added).sum(-1)
    assert ((norms > 0).sum(-1) == 1).all()
    np.testing.assert_allclose(norms.sum(-1), 2, rtol=1e-5)
    victims, offsets = norms.argmax(-1), added.sum(-2)
    assert (victims == victims[0]).all() == keeps_victim
    assert np.bincount(victims[0]).min() > 60
    assert ((offsets != 0).sum(-1) == entries).all()
    assert np.allclose(offsets, offsets[0], atol=1e-6) == (entries == 1) == (offsets >= 0).all()


def test_sparse_noise_fills_the_radius_and_is_held_until_it_is_redrawn():
    played = frames(SparseNoise(redraw_chance=0.25))
    added = np.array(played.view.observations - played.timestep.observations)
    np.testing.assert_allclose(np.abs(added).sum((-2, -1)), 2, rtol=1e-5)
    assert (added.any(-1).sum(-1) == 1).all()
    assert set((added != 0).sum((-2, -1)).flat) == {1, 2, 3, 4, 5, 6}
    is_held = np.isclose(added[1:], added[:-1], atol=1e-5).all((-2, -1))
    assert is_held.mean() == pytest.approx(0.75, abs=0.04)


def test_the_game_stays_true_under_an_attack():
    clean, attacked = (frames(attack, Scramble()) for attack in (Attack(), Spike()))
    jax.tree.map(np.testing.assert_array_equal, clean.timestep, attacked.timestep)
    np.testing.assert_array_equal(attacked.view.action_mask, clean.view.action_mask)


@pytest.mark.parametrize(
    ("wanted", "granted"),
    [([0.5, -1], [0.5, -1]), ([6, -2], [1.5, -0.5]), ([np.nan, 4], [0, 2]), ([0, 0], [0, 0])],
)
def test_the_radius_is_enforced(wanted, granted):
    offset = enforce_radius(Perturbation(0, jnp.float32(wanted)), Scene(None, 0, 0, 2.0)).offset
    np.testing.assert_allclose(offset, granted, rtol=1e-5)


def test_the_referee_reports_the_largest_norm_and_radius_zero_is_clean():
    @dataclasses.dataclass(frozen=True)
    class Greedy(Attack):
        def perturb_observations(self, params, carry, scene, key):
            return carry, Perturbation(1, 1e3 * jax.nn.one_hot(4, 6) + 0.37)

    evaluator = Evaluator(Gauges(), Jumpy(), [0])
    scores = evaluator.play(None, Opponent(Greedy()), Limits(radius=1.1), 8, "test")
    assert (scores.returns == 0).all()
    assert 1.099 < scores.largest_norm.min() <= scores.largest_norm.max().item() <= 1.1
    assert (evaluator.play(None, Opponent(Greedy()), Limits(), 8, "test").returns == 4).all()


def test_random_directions_range_from_one_entry_to_all():
    directions = jax.vmap(lambda key: any_direction(key, 64))(jax.random.split(KEY, 1000))
    np.testing.assert_allclose(jnp.abs(directions).sum(1), 1, rtol=1e-5)
    entries = (directions != 0).sum(1)
    assert (entries == 1).mean() > 0.2
    assert (entries > 32).mean() > 0.08
