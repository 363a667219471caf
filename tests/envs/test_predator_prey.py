import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance_envs import EnvError, check_env
from jromance_envs.predator_prey import CATCH, DOWN, LEFT, RIGHT, STAY, UP, Grid, PredatorPrey

SMALL = PredatorPrey(predators=4, prey=2)
FAR = [(9, 0), (9, 2), (9, 4), (9, 6)]


@functools.cache
def stepper(env):
    return jax.jit(jax.vmap(env.step, (None, None, 0)))


def play(predators, prey, actions, env=SMALL, time=0):
    """64 draws of one step. Animals that are not listed stand far away."""
    cells = predators + FAR[len(predators) :] + prey + [(0, 9)][: 2 - len(prey)]
    grid = Grid(jnp.array(cells), jnp.ones(6, bool), jnp.int32(time))
    actions = jnp.array(actions + [STAY] * (4 - len(actions)))
    keys = jax.random.split(jax.random.key(0), 64)
    return jax.device_get(stepper(env)(grid, actions, keys))


def test_keeps_the_contract():
    check_env(PredatorPrey(rows=4, columns=6, predators=3, prey=5, max_steps=30))


def test_a_pair_captures_and_leaves():
    grid, step = play([(4, 3), (4, 5)], [(4, 4)], [CATCH, CATCH])
    assert (step.reward == 10).all()
    assert (grid.active == [False, False, True, True, False, True]).all()
    assert not step.observations[:, :2].any()
    assert (step.action_mask[:, :2] == (np.arange(6) == STAY)).all()


def test_three_catchers_all_leave():
    grid, step = play([(4, 3), (4, 5), (3, 4)], [(4, 4)], [CATCH] * 3)
    assert (step.reward == 10).all()
    assert not grid.active[:, :3].any()


def test_a_lone_catcher_is_punished_for_each_prey():
    assert (play([(4, 3)], [(4, 4)], [CATCH])[1].reward == -2).all()
    assert (play([(4, 3)], [(4, 4), (4, 2)], [CATCH])[1].reward == -4).all()


def test_a_removed_predator_does_not_count_for_later_prey():
    # Agent 0 touches both prey, and only one of them has a second catcher.
    _, step = play([(4, 3), (4, 5)], [(4, 4), (4, 2)], [CATCH, CATCH])
    assert set(step.reward) == {10, 8}


def test_cells_freed_by_a_capture_are_open_to_later_prey():
    grid, _ = play([(0, 1), (0, 3), (1, 0)], [(0, 2), (0, 0)], [CATCH, CATCH])
    assert {tuple(cell) for cell in grid.positions[:, 5]} == {(0, 0), (0, 1)}


def test_the_strict_rule_needs_the_prey_surrounded():
    strict = PredatorPrey(predators=4, prey=2, strict_capture=True)
    assert (play([(4, 3), (4, 5)], [(4, 4)], [CATCH] * 2, strict)[1].reward == -2).all()
    assert (play([(0, 1), (1, 0)], [(0, 0)], [CATCH] * 2, strict)[1].reward == 10).all()


def test_predators_move_one_at_a_time_and_never_swap():
    grid, _ = play([(4, 3), (4, 4), (2, 1), (2, 3)], [(7, 7)], [RIGHT, LEFT, RIGHT, LEFT])
    assert (grid.positions[:, :2] == [(4, 3), (4, 4)]).all()
    assert {tuple(columns) for columns in grid.positions[:, 2:4, 1]} == {(2, 3), (1, 2)}


def test_prey_flee_to_any_free_neighbour():
    grid, _ = play([(4, 3)], [(4, 4)], [STAY])
    assert {tuple(cell) for cell in grid.positions[:, 4]} == {(3, 4), (5, 4), (4, 5)}


def test_encoding():
    grid = Grid(jnp.array([(0, 0), (2, 1), *FAR[2:], (0, 1), (5, 7)]), jnp.ones(6, bool), 0)
    step = SMALL.observe(grid, jnp.float32(0))
    own, teammate, prey = (2 * 5 + 2) * 3, (4 * 5 + 3) * 3, (2 * 5 + 3) * 3 + 1
    assert set(np.flatnonzero(step.observations[0])) == {own, teammate, prey}
    assert set(np.flatnonzero(step.state)) == {0, 21 * 3, 94 * 3, 96 * 3, 1 * 3 + 1, 57 * 3 + 1}
    assert set(np.flatnonzero(step.action_mask[0])) == {RIGHT, DOWN, STAY, CATCH}
    assert set(np.flatnonzero(step.action_mask[1])) == {RIGHT, DOWN, LEFT, UP, STAY}
    assert step.visible[0].tolist() == [False, True, False, False]


def test_the_last_step_is_a_truncation():
    _, step = play([(4, 3)], [(7, 7)], [STAY], time=199)
    assert step.truncated.all()
    assert not step.terminated.any()


@pytest.mark.parametrize("options", [{"rows": 3, "columns": 3}, {"punishment": 2}, {"prey": 0}])
def test_impossible_options_are_refused(options):
    with pytest.raises(EnvError):
        PredatorPrey(**options)


@pytest.mark.parametrize(
    ("punishment", "uniform", "eager"),
    [(0, (5.7, 0.5), (29.0, 0.7)), (-2, (-93.4, 2.0), (-157, 10))],
)
def test_random_returns_match_the_original_environment(punishment, uniform, eager):
    """The references are means and standard errors in the DCG authors' code."""
    env = PredatorPrey(punishment=punishment)

    def episode(key, catch_bias):
        def step(carry, key):
            grid, timestep = carry
            action_key, step_key = jax.random.split(key)
            logits = jnp.log(timestep.action_mask).at[:, CATCH].add(catch_bias)
            after = env.step(grid, jax.random.categorical(action_key, logits), step_key)
            return after, after[1].reward

        return jax.lax.scan(step, env.reset(key), jax.random.split(key, 200))[1].sum()

    episodes = jax.jit(jax.vmap(episode, (0, None)))
    for catch_bias, (mean, error) in ((0.0, uniform), (100.0, eager)):
        returns = episodes(jax.random.split(jax.random.key(1), 400), catch_bias)
        assert abs(returns.mean() - mean) < 3 * np.hypot(error, returns.std() / 20)
