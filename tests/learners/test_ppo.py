"""PPO's mathematics, on numbers that are worked by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Bridge
from jromance.learners.batch import Batch
from jromance.loading.parts import make_learner
from jromance.networks.policy import View
from jromance.rollout import Outcomes
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate

SETTINGS = {"learner": "mappo", "team.hidden_size": 2, "discount": 0.5, "harden.td_lambda": 0.5}
MAPPO = make_learner(Bridge().spec, validate(TrainSettings, SETTINGS))
OLD = jnp.log(jnp.array([0.8, 0.2, 5.0]))  # The third action is masked.


def constant(logits, value=0.0):
    shapes = jax.eval_shape(MAPPO.init_params, jax.random.key(0))
    params = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), shapes)
    params["agent"]["head"]["bias"] = logits
    params["critic"]["head"]["bias"] = jnp.array([value])
    return params


def window(chosen, executed, rewards=(0, 0), ends=None):
    """Both agents act alike at each step of one window."""
    frames = len(rewards)
    chosen, executed = (
        jnp.broadcast_to(jnp.array([-1, *one])[:, None, None], (frames, 1, 2))
        for one in (chosen, executed)
    )
    mask = jnp.broadcast_to(jnp.array([True, True, False]), (frames, 1, 2, 3))
    done = (jnp.arange(frames) == (-1 if ends is None else ends))[:, None]
    return Batch(
        jnp.zeros((1, 2, 2)),
        View(jnp.zeros((frames, 1, 2, 6)), mask, chosen, executed),
        Outcomes(jnp.float32(rewards)[:, None], done, jnp.zeros_like(done)),
        jnp.zeros((frames, 1, 6)),
        jnp.zeros((frames, 1)),
        jnp.broadcast_to(OLD, (frames - 1, 1, 2, 3)),
    )


@pytest.mark.parametrize("executed", [0, 1])
def test_the_ratio_is_the_chosen_actions_whatever_was_forced(executed):
    params, batch = constant(jnp.log(jnp.array([0.9, 0.1, 7.0]))), window([0], [executed])
    gain, entropy = MAPPO.surrogate(params, batch, jnp.ones((1, 1, 1)))
    # The forced action's ratio would be 0.1 / 0.2.
    assert gain == pytest.approx(0.9 / 0.8)
    assert entropy == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1))


@pytest.mark.parametrize(("advantage", "gain"), [(2.0, 2 * 1.2), (-2.0, -2 * 2.5)])
def test_the_clip_limits_a_gain_but_not_a_loss(advantage, gain):
    params = constant(jnp.zeros(3))  # The ratio is 0.5 / 0.2.
    found, _ = MAPPO.surrogate(params, window([1], [1]), jnp.full((1, 1, 1), advantage))
    assert found == pytest.approx(gain)


def test_a_step_that_is_forced_whatever_the_choice_teaches_nothing_on_average():
    def gradient(chosen):
        batch, advantages = window([chosen], [1]), -jnp.ones((1, 1, 1))
        return jax.grad(lambda logits: MAPPO.surrogate(constant(logits), batch, advantages)[0])(OLD)

    assert np.abs(gradient(1)).max() == pytest.approx(0.8)
    np.testing.assert_allclose(0.8 * gradient(0) + 0.2 * gradient(1), 0, atol=1e-6)


def test_the_targets_by_hand():
    batch = window([0, 0, 0], [0, 0, 0], rewards=(0, 20, 40, 99), ends=2)
    values, advantages = MAPPO.targets(constant(OLD, value=1.0), batch)
    # In good returns the rewards are 1 and 2. The third step is a reset.
    np.testing.assert_allclose(values[:2, 0, 0], [1 + 0.5 * (0.5 * 1 + 0.5 * 2), 2])
    np.testing.assert_allclose(advantages[:2, 0, 0], [-1, 1], atol=1e-5)


def test_in_training_it_draws_from_the_softmax_of_the_available_actions():
    view = jax.tree.map(lambda leaf: leaf[0, 0], window([0], [0]).views)
    policy, params = MAPPO.behaviour_policy, MAPPO.behaviour_params(constant(OLD), 0)
    keys = jax.random.split(jax.random.key(0), 4000)
    actions = jax.vmap(lambda key: policy.act(params, policy.init(), view, key)[1].actions)(keys)
    shares = np.bincount(actions.ravel(), minlength=3) / actions.size
    np.testing.assert_allclose(shares, [0.8, 0.2, 0], atol=0.02)
