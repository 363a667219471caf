import jax.numpy as jnp
import numpy as np
import pytest

from jromance.learners.returns import Returns
from jromance.rollout import Outcomes

VALUES = jnp.array([100.0, 4, 8, 100, 2, 6])


def stream(last_reward, terminated):
    """An episode of two steps, a reset, then two steps that the window's edge cuts off."""
    ends = jnp.arange(6) == 2
    return Outcomes(
        jnp.array([0, 1, last_reward, 0, 3, 5.0]), ends & terminated, ends & (not terminated)
    )


# With discount 0.5 and lambda 0.5, the edge gives 5 + 0.5 * 6 = 8,
# and the step before it 3 + 0.5 * (0.5 * 2 + 0.5 * 8) = 5.5.
@pytest.mark.parametrize(
    ("outcomes", "bootstrap", "first_episode"),
    [
        pytest.param(stream(10, True), True, [1 + 0.5 * (2 + 5), 10], id="win"),
        pytest.param(stream(0, True), True, [1 + 0.5 * (2 + 0), 0], id="loss"),
        pytest.param(stream(2, False), True, [1 + 0.5 * (2 + 3), 2 + 0.5 * 8], id="time-out"),
        pytest.param(stream(2, False), False, [1 + 0.5 * (2 + 1), 2], id="final time-out"),
    ],
)
def test_td_lambda_by_hand(outcomes, bootstrap, first_episode):
    targets = Returns(0.5, 0.5, bootstrap).targets(outcomes, VALUES, VALUES)
    np.testing.assert_allclose(targets[jnp.array([0, 1, 3, 4])], [*first_episode, 5.5, 8])


def test_lambda_zero_is_the_one_step_target():
    targets = Returns(0.5, 0.0).targets(stream(10, True), VALUES, VALUES)
    np.testing.assert_allclose(targets[jnp.array([0, 1, 3, 4])], [3, 10, 4, 8])


def test_the_loss_leaves_out_resets():
    predictions = jnp.array([4.5 + 2, 10, 1e6, 5.5, 8 - 4])
    assert Returns(0.5, 0.5).loss(stream(10, True), predictions, VALUES, VALUES) == (4 + 16) / 4


def test_a_dropped_step_is_not_learned_from_and_is_no_defeat():
    outcomes = stream(0, False)._replace(dropped=jnp.arange(6) == 2)
    returns = Returns(0.5, 0.5, bootstrap_time_outs=False)
    assert returns.targets(outcomes, VALUES, VALUES)[0] == 1 + 0.5 * 4
    predictions = jnp.array([3 + 3, 1e6, 1e6, 5.5, 8])
    assert returns.loss(outcomes, predictions, VALUES, VALUES) == 9 / 3
