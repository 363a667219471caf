import jax
import jax.numpy as jnp
import pytest

from games import Bridge
from jromance.learners.batch import Batch
from jromance.loading.parts import make_learner
from jromance.networks.policy import View
from jromance.rollout import Outcomes
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate

SETTINGS = {"learner": "vdn", "team.hidden_size": 2, "discount": 0.5}
TEAM = make_learner(Bridge().spec, validate(TrainSettings, SETTINGS))


def constant_values(values):
    params = jax.tree.map(
        lambda leaf: jnp.zeros(leaf.shape), jax.eval_shape(TEAM.init_params, jax.random.key(0))
    )
    params["agent"]["head"]["bias"] = jnp.array(values, float)
    return params


def test_the_loss_uses_the_chosen_action_and_masked_double_q():
    chosen, executed = jnp.array([[[-1, -1]], [[0, 1]]]), jnp.array([[[-1, -1]], [[1, 1]]])
    mask = jnp.broadcast_to(jnp.array([True, True, False]), (2, 1, 2, 3))
    never = jnp.zeros((2, 1), bool)
    batch = Batch(
        jnp.zeros((1, 2, 2)),
        View(jnp.zeros((2, 1, 2, 6)), mask, chosen, executed),
        Outcomes(jnp.array([[0.0], [1]]), never, never),
        jnp.zeros((2, 1, 6)),
        jnp.zeros((2, 1)),
    )
    online, target = constant_values([1, 2, 99]), constant_values([50, 7, 99])
    loss = TEAM.td_loss(online, target, batch)
    # The online network picks action 1 for both agents, and the target network values it.
    assert loss == pytest.approx(((1 + 2) - (1 + 0.5 * (7 + 7))) ** 2)
    alone = make_learner(Bridge().spec, validate(TrainSettings, SETTINGS | {"learner": "iql"}))
    errors = jnp.array([1, 2]) - (1 + 0.5 * 7)
    assert alone.td_loss(online, target, batch) == pytest.approx((errors**2).mean())
