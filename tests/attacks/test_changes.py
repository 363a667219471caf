"""Traitors, changed games, and the balls of attacks on observations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Gauges, Jumpy, Ordered
from jromance.api import Attack, InputError, Perturbation, evaluate
from jromance.attacks.base import Scene
from jromance.attacks.handicaps import Disabled, Weakened
from jromance.rollout import enforce_radius
from jromance_envs import EnvSpec, catalog

KEY = jax.random.key(0)


@pytest.mark.parametrize("name", ["smac-sim/3m", "smax/3m", "predator-prey"])
def test_one_agent_is_disabled_and_each_in_some_episode(name):
    env = catalog.make(name)

    def alive(key):
        return Disabled().change_start(env, *env.reset(key), key)[1].alive

    is_out = ~jax.jit(jax.vmap(alive))(jax.random.split(KEY, 64))
    assert (is_out.sum(1) == 1).all()
    assert is_out.any(0).all()


@pytest.mark.parametrize("name", ["smac-sim/3m", "smax/3m"])
def test_the_team_alone_is_weakened(name):
    env = catalog.make(name)
    first = jax.jit(env.reset)(KEY)
    weakened = jax.jit(lambda: Weakened().change_start(env, *first, KEY))()
    before, after = (getattr(state, "units", state).health for state, _ in (first, weakened))
    np.testing.assert_allclose(after / before, [0.85] * 3 + [1] * 3, rtol=1e-6)


def test_a_game_that_cannot_be_changed_says_what_it_lacks():
    with pytest.raises(InputError, match="the method `weaken`"):
        evaluate(Ordered(), "weakened", env=Gauges())


@pytest.mark.parametrize(
    ("norm", "victims", "granted"),
    [
        ("l1", 1, [[0, 0], [0, 0], [1.5, -0.5]]),
        ("linf", 1, [[0, 0], [0, 0], [2, -2]]),
        ("linf", 2, [[0, 0], [0, 0], [2, -2]]),  # A victim that is named twice counts once.
        ("linf", 3, [[1, 0], [0, 0], [2, -2]]),
    ],
)
def test_the_norm_and_the_victims_are_enforced(norm, victims, granted):
    wanted = Perturbation(jnp.array([2, 2, 0]), jnp.float32([[6, -2], [1, 1], [1, 0]]))
    kept = enforce_radius(wanted, Scene(None, 0, 0, 2.0, None, norm, victims))
    np.testing.assert_allclose(kept.applied(jnp.zeros((3, 2))), granted, rtol=1e-5)


class Everyone(Attack):
    def perturb_observations(self, params, carry, scene, key):
        return carry, Perturbation(jnp.arange(3), jnp.ones((3, 6)))


@pytest.mark.parametrize(
    ("norm", "victims", "expected"), [("LINF", 1, 4), ("linf", "all", 0), ("l1", 2, 4)]
)
def test_rows_carry_the_ball(norm, victims, expected):
    ball = {"radius": 1, "norm": norm, "victims": victims}
    (row,) = evaluate(Jumpy(), Everyone(), env=Gauges(), episodes=4, **ball)
    assert (row["norm"], row["victims"], row["mean_return"]) == (norm.lower(), victims, expected)
    assert row["max_spent"] == pytest.approx(1, abs=1e-5)


class Summing(Jumpy):
    """Errs when the six gauges add up to over 2.4."""

    def act(self, params, memory, view, key):
        total = view.observations.sum(1, keepdims=True) * 0.7 / 2.4
        return super().act(params, memory, view._replace(observations=total.repeat(6, 1)), key)


def test_pgd_fills_the_corners_of_the_box():
    ball = {"radius": 0.5, "norm": "linf", "victims": "all"}
    (row,) = evaluate(Summing(), "pgd", env=Gauges(), episodes=16, **ball)
    assert row["mean_return"] == 0


class Levers(Gauges):
    """Agent 1's action 1 costs a point. Its action 2, which it values least, is harmless."""

    spec = EnvSpec(3, 3, 6, 4, max_steps=4, return_scale=4.0, can_win=False)

    def step(self, time, actions, key):
        return super().step(time, actions == 1, key)

    def _timestep(self, time, reward, key):
        return super()._timestep(time, reward, key)._replace(action_mask=jnp.ones((3, 3), bool))


@pytest.mark.slow
def test_the_learned_traitor_finds_the_agent_and_the_action_that_harm():
    rows = evaluate(Ordered(), ["traitor", "learned-traitor"], env=Levers(), episodes=64)
    assert [row["mean_return"] for row in rows] == pytest.approx([4, 0], abs=0.2)
