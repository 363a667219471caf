import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance.learners.optimizer import Optimizer
from jromance.networks import gru
from jromance.networks.layers import affine
from jromance.networks.mixers import MixerInput, Qmix, Qplex, Vdn
from jromance.settings.stages import TeamSettings

MIXERS = {"qmix": Qmix, "vdn": Vdn, "qplex": Qplex}


@pytest.fixture
def normal():
    """A generator for each test, so that its numbers do not depend on which tests ran before."""
    random = np.random.default_rng(0)
    return lambda *shape: jnp.asarray(random.normal(size=shape), jnp.float32)


def test_the_gru_cell_by_hand():
    # Reset gate 1/2, update gate 3/4; the hidden bias sits inside the reset gate's product.
    kernel, bias = jnp.array([[0.0, 0, 1]]), jnp.array([0.0, 0, 2])
    output, _ = gru.cell(kernel, bias, jnp.array([[0.4]]), jnp.array([[0, np.log(3), -0.2]]))
    np.testing.assert_allclose(output, [[0.25 * np.tanh(1.0) + 0.75 * 0.4]], rtol=1e-5)


def test_the_gru_gradient_equals_autodiff_of_the_plain_scan(normal):
    inputs = (normal(4, 12), normal(12), normal(3, 4), normal(6, 3, 12))
    keep, weights = (normal(6, 3, 1) > -0.5) * 1.0, normal(6, 3, 4)

    def plain(kernel, bias, hidden, projected, keep):
        def step(hidden, inputs):
            output, _ = gru.cell(kernel, bias, hidden, inputs[0])
            return output * inputs[1], output

        return jax.lax.scan(step, hidden, (projected, keep))[1]

    def gradients(unroll):
        return jax.jit(jax.grad(lambda inputs: (unroll(*inputs, keep) * weights).sum()))(inputs)

    for ours, expected in zip(gradients(gru.unroll), gradients(plain), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


def mix_with_biases(name, biases, actions):
    """With all other weights at zero, each layer gives its bias."""
    mixer = MIXERS[name](TeamSettings(mixer_size=2, qplex_heads=1))
    mask = jnp.array([[True, True, False]] * 2)
    values = jnp.array([[1.0, 3, 50], [2, -2, 50]])
    inputs = MixerInput(values, jnp.array(actions), mask, jnp.ones(3), jnp.float32(1))
    shapes = jax.eval_shape(mixer.init, jax.random.key(0), inputs)
    variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape), shapes)
    for layer, bias in biases.items():
        variables["params"][layer]["bias"] = jnp.array(bias, float)
    return float(mixer.apply(variables, inputs))


def test_vdn_by_hand():
    assert mix_with_biases("vdn", {}, [1, 0]) == 3 + 2


def test_qmix_by_hand():
    biases = {"first": [1, -2, 3, 0], "first_bias": [0, -7], "second": [-2, 1], "value": [0.5]}
    hidden = [3 * 1 + 2 * 3, np.expm1(3 * 2 + 2 * 0 - 7)]
    assert mix_with_biases("qmix", biases, [1, 0]) == pytest.approx(2 * hidden[0] + hidden[1] + 0.5)


def test_qplex_by_hand():
    biases = {"weights": [-2, 1], "offsets": [1, 0.5], "keys": [-12]}  # Importance 12 / 2 / 2.
    assert mix_with_biases("qplex", biases, [1, 0]) == pytest.approx(2 * 3 + 2 + 1.5)
    advantages = 2 * (1 - 3) + 1 * (-2 - 2)
    assert mix_with_biases("qplex", biases, [0, 1]) == pytest.approx(2 - 2 + 1.5 + 2 * advantages)


@pytest.mark.parametrize("name", MIXERS)
def test_greedy_agents_make_the_best_team_and_the_budget_starts_unheard(name, normal):
    joint = jnp.stack(jnp.divmod(jnp.arange(9), 3), axis=-1)
    values, states = normal(20, 1, 2, 3).repeat(9, 1), normal(20, 1, 4).repeat(9, 1)
    inputs = MixerInput(
        values, joint[None].repeat(20, 0), values == values, states, jnp.zeros((20, 9))
    )
    mixer = MIXERS[name](TeamSettings())
    variables, apply = jax.jit(mixer.init)(jax.random.key(0), inputs), jax.jit(mixer.apply)
    totals = apply(variables, inputs)
    np.testing.assert_array_equal(joint[totals.argmax(1)], values[:, 0].argmax(-1))
    np.testing.assert_array_equal(
        totals, apply(variables, inputs._replace(budget_share=jnp.ones((20, 9))))
    )


def test_rmsprop_clips_then_adds_epsilon_outside_the_root():
    optimizer = Optimizer("rmsprop", max_grad_norm=1e-4)
    trainee = optimizer.step(optimizer.init(jnp.ones(1)), jnp.array([5.0]), 0.01)
    np.testing.assert_allclose(trainee.params, [1 - 0.01 * 1e-4 / (1e-5 + 1e-5)], rtol=1e-5)
    np.testing.assert_allclose(trainee.move_target(0.1).target_params, [0.995], rtol=1e-5)


def test_a_layers_own_gradient_equals_the_plain_one():
    shapes = (4, 3, 5), (5, 2), (2,)
    arguments = [
        jax.random.normal(jax.random.key(size), shape) for size, shape in enumerate(shapes)
    ]

    def grads(layer):
        return jax.grad(lambda *inputs: jnp.sin(layer(*inputs)).sum(), (0, 1, 2))(*arguments)

    plain = grads(lambda inputs, kernel, bias: inputs @ kernel + bias[None, None])
    for own, expected in zip(grads(affine), plain, strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-5)
