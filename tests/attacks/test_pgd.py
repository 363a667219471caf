import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Gauges, Jumpy
from jromance.attacks.base import Insight, Scene
from jromance.attacks.black_box import BlackBox
from jromance.attacks.norms import onto_ball
from jromance.attacks.pgd import HastyPgd, Pgd
from jromance.networks.policy import Decision, View

KEY = jax.random.key(0)
CLEAN = Gauges().reset(KEY)[1]


def test_the_projection_by_hand():
    rows = jnp.array([[3.0, -2, 0.5], [0.5, -0.5, 0]])
    np.testing.assert_allclose(onto_ball(rows, 2), [[1.5, -0.5, 0], [0.5, -0.5, 0]], atol=1e-6)
    assert not onto_ball(rows, 0).any()


def test_projected_rows_lie_on_the_surface():
    rows = 3 * jax.random.normal(KEY, (64, 200))
    np.testing.assert_allclose(jnp.abs(onto_ball(rows, 5)).sum(1), 5, rtol=1e-5)


class Weighted(Jumpy):
    """A mistake costs agent 1 most, and agent 2 nothing but the tie."""

    def act(self, params, memory, view, key):
        values = super().act(params, memory, view, key)[1].values * jnp.array([[1], [3], [0.1]])
        return memory, Decision(values.argmax(-1), values)


class Gossips(Jumpy):
    """Agent 1 goes by agent 0's gauge 4 plus half of its own gauge 2. The others never err."""

    def act(self, params, memory, view, key):
        heard = view.observations[0, 4] + 0.5 * view.observations[1, 2]
        values = jnp.column_stack([jnp.full(3, 0.7), jnp.zeros(3).at[1].set(heard)])
        return memory, Decision(values.argmax(-1), values)


def test_against_agents_that_talk_it_optimises_the_one_offset_that_it_applies():
    # Offsets on both agents would mislead agent 1, but of single ones only that on agent 0 does.
    perturbation = strike(jnp.ones((3, 2), bool), Gossips())
    assert perturbation.victim == 0
    np.testing.assert_allclose(perturbation.offset, np.eye(6)[4], atol=1e-5)


class Numb(Jumpy):
    """Its gradients are zero near the true readings."""

    def act(self, params, memory, view, key):
        felt = 2 * jnp.maximum(jnp.abs(view.observations - CLEAN.observations) - 1e-3, 0)
        return super().act(params, memory, view._replace(observations=felt), key)


def test_a_restart_gets_past_a_gradient_of_zero():
    assert abs(strike(jnp.ones((3, 2), bool), Numb()).offset[4]) > 0.36


def strike(mask, policy=None, attack=Pgd, **ball):
    step = CLEAN._replace(action_mask=mask)
    view = View(step.observations, mask, None, None)
    scene = Scene(step, 0, 0, 1.0, Insight(policy or Weighted(), None, None, view, None), **ball)
    return attack().perturb_observations(None, None, scene, KEY)[1]


class Hidden(Weighted):
    """It has no gradients at all."""

    def act(self, params, memory, view, key):
        rounded = jnp.round(view.observations, 1)
        return super().act(params, memory, view._replace(observations=rounded), key)


@pytest.mark.parametrize("norm", ["l1", "linf"])
@pytest.mark.parametrize(("policy", "victim"), [(Hidden(), 1), (Gossips(), 0)])
def test_the_black_box_attack_needs_no_gradients(policy, victim, norm):
    perturbation = strike(jnp.ones((3, 2), bool), policy, BlackBox, norm=norm)
    assert (perturbation.victim, perturbation.offset[4]) == (victim, 1)


class Slope(Jumpy):
    """Agent 0 errs once the sum of its offsets, each weighted and clipped, passes a bar."""

    def __init__(self, weights, bar, clip=9.0, scale=1.0):
        self.weights, self.bar, self.clip, self.scale = jnp.array(weights), bar, clip, scale

    def act(self, params, memory, view, key):
        offsets = (view.observations - CLEAN.observations).clip(-self.clip, self.clip)
        gains = offsets @ self.weights * jnp.array([1, 0, 0]) - self.bar
        values = self.scale * jnp.column_stack([jnp.zeros(3), gains])
        return memory, Decision(values.argmax(-1), values)

    def is_fooled_by(self, attack, **ball):
        seen = strike(jnp.ones((3, 2), bool), self, attack, **ball).applied(CLEAN.observations)
        return self.act(None, None, View(seen, None, None, None), KEY)[1].actions[0] == 1


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_scale_of_a_teams_outputs_hides_nothing(scale):
    # No corner is enough, so the second round must start from the corner that came nearest.
    assert Slope([0, 0, 0, 1, 0.9, 0], bar=0.9, clip=0.5, scale=scale).is_fooled_by(BlackBox)


@pytest.mark.parametrize("attack", [Pgd, BlackBox])
def test_the_radius_is_spread_against_a_team_that_clips(attack):
    # By hand: 0.2 on each of the five entries gives 0.8, and on any four at most 0.68.
    assert Slope([1, 0.9, 0.8, 0.7, 0.6, 0], bar=0.72, clip=0.2).is_fooled_by(attack)


class Drawing(Jumpy):
    """Agent 0 can just be tipped into a regret of 1, and agent 1 nearly into one of 3."""

    def __init__(self, temperature):
        self.temperature = temperature

    def act(self, params, memory, view, key):
        pushes = (view.observations - CLEAN.observations)[:, 4] * jnp.array([1.01, 2.99, 0])
        values = jnp.column_stack([jnp.array([1.0, 3, 9]), pushes])
        return memory, Decision(values.argmax(-1), values)


@pytest.mark.parametrize("attack", [Pgd, BlackBox])
def test_against_a_team_that_draws_the_harm_is_the_mean(attack):
    mask = jnp.ones((3, 2), bool)
    assert [strike(mask, Drawing(one), attack).victim for one in (0, 0.5)] == [0, 1]


def test_it_puts_the_radius_on_the_weak_entry_of_the_agent_with_most_to_lose():
    perturbation = strike(jnp.ones((3, 2), bool))
    assert perturbation.victim == 1
    np.testing.assert_allclose(perturbation.offset, np.eye(6)[4], atol=1e-5)


def test_the_hasty_step_takes_its_episodes_share_of_the_radius():
    mask = jnp.ones((3, 2), bool)
    view = View(CLEAN.observations, mask, None, None)
    scene = Scene(CLEAN, 0, 0, 4.0, Insight(Weighted(), None, None, view, None))
    perturbation = HastyPgd().perturb_observations(None, 0.25, scene, KEY)[1]
    assert perturbation.victim == 1
    np.testing.assert_allclose(perturbation.offset, np.eye(6)[4], atol=1e-5)


def test_it_passes_over_an_agent_that_has_no_choice():
    assert strike(jnp.ones((3, 2), bool).at[1, 1].set(False)).victim == 0
