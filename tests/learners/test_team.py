import jax
import jax.numpy as jnp
import pytest

from games import Bridge
from jromance.learners.returns import Returns
from jromance.learners.team import Experience, Team
from jromance.networks.policy import View
from jromance.rollout import Outcomes
from jromance.settings.stages import TeamSettings

TEAM = Team(Bridge().spec, "vdn", TeamSettings(hidden_size=2))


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
    batch = Experience(
        View(jnp.zeros((2, 1, 2, 6)), mask, chosen, executed),
        Outcomes(jnp.array([[0.0], [1]]), never, never),
        jnp.zeros((2, 1, 6)),
        jnp.zeros((2, 1)),
    )
    online, target = constant_values([1, 2, 99]), constant_values([50, 7, 99])
    loss = TEAM.loss(online, target, jnp.zeros((1, 2, 2)), batch, Returns(0.5, 0.7))
    # The online network picks action 1 for both agents, and the target network values it.
    assert loss == pytest.approx(((1 + 2) - (1 + 0.5 * (7 + 7))) ** 2)
