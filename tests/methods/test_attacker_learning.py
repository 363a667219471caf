import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Bridge, Ordered
from helpers import team_of
from jromance.methods.base import MethodSetup
from jromance.methods.romance.population import Experience
from jromance.rollout import Outcomes
from jromance.settings.resolution import resolve
from jromance.settings.schema import AuditSettings
from jromance.utils.jit import jit

KEY = jax.random.key(0)


def romance(env=None, **values):
    env = env or Bridge()
    settings = resolve(
        AuditSettings, {"budget": 1, "search.window": 4, "attacker.exploration": 0} | values, {}
    )
    setup = MethodSetup(env, team_of(env.spec), settings, settings.search, env.spec.return_scale)
    method = setup.build("romance")
    return dataclasses.replace(
        method, rollout=dataclasses.replace(method.rollout, policy=Ordered())
    )


def constant_values(method, values):
    shapes = jax.eval_shape(lambda: method.attack.init_params(KEY, 7))
    params = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), shapes)
    params["head"]["bias"] = jnp.array(values, float)
    return params


# The target network's Q is (ln 10, ln 2, 0), so its soft value is ln 2, or 0 with no budget.
# The attacker passes and then picks agent 0; discount 0.5, lambda 0.5.
@pytest.mark.parametrize(
    ("reward", "terminated", "truncated", "has_budget", "last_target"),
    [
        pytest.param(-10, True, False, True, -10, id="the team wins"),
        pytest.param(0, True, False, True, 0, id="the team loses"),
        pytest.param(-2, False, True, True, -2 + 0.5 * np.log(2), id="time-out"),
        pytest.param(-2, False, False, True, -2 + 0.5 * np.log(2), id="the window's edge"),
        pytest.param(-2, False, False, False, -2, id="no budget left"),
    ],
)
def test_targets_by_hand(reward, terminated, truncated, has_budget, last_target):
    values = {"attacker.attack_prior": 0.2, "attacker.temperature": 1, "attacker.td_lambda": 0.5}
    method, is_last = romance(discount=0.5, **values), jnp.arange(3) == 2
    batch = Experience(
        features=jnp.zeros((3, 7)),
        has_budget=~is_last | has_budget,
        last_choice=jnp.array([-1, 2, 0]),
        was_forced=is_last,
        outcomes=Outcomes(jnp.array([0.0, -1, reward]), is_last & terminated, is_last & truncated),
    )
    online, target = constant_values(method, [3, 0, 1]), constant_values(method, np.log([10, 2, 1]))
    first_target = -1 + 0.5 * (np.log(2) + 0.5 * (last_target - np.log(10)))
    expected = ((1 - first_target) ** 2 + (3 - last_target) ** 2) / 2
    assert method.value_loss(online, target, batch) == pytest.approx(expected, rel=1e-5)


def test_equation_6_rewards_disagreement_at_attack_points():
    method, never = romance(**{"attacker.population": 2}), jnp.zeros((2, 2, 1), bool)
    attackers = [constant_values(method, values) for values in ([9, 0, 0], [0, 9, 0])]
    params = jax.tree.map(lambda *rows: jnp.stack(rows), *attackers)
    outcomes = Outcomes(jnp.zeros((2, 2, 1)), never, never)
    batches = Experience(jnp.zeros((2, 2, 1, 7)), ~never, 0 * never, ~never, outcomes)
    loss = jit(method.loss)
    total, (value_loss, spread) = loss(params, params, batches, KEY, jnp.arange(2))
    assert spread == pytest.approx(np.log(2))
    assert total == pytest.approx(value_loss - 0.1 * np.log(2))
    assert loss(params, params, batches._replace(was_forced=never), KEY, jnp.arange(2))[1][1] == 0


@pytest.mark.parametrize("prize", [20.0, 0.5])
def test_quality_is_the_discounted_loss_at_the_papers_scale(prize):
    method = romance(Bridge(prize), discount=0.5)
    attackers = [constant_values(method, values) for values in ([0, 0, 9], [9, 0, 0], [0, 9, 0])]
    params = jax.tree.map(lambda *rows: jnp.stack(rows), *attackers)
    quality, gaps, _ = jit(method.measure)(params, None, KEY)
    np.testing.assert_allclose(quality, [-20 / 16, 0.04 - 20 / 16, 0.04 - 20 / 16], rtol=1e-5)
    np.testing.assert_allclose(gaps, np.log(2) * (1 - np.eye(3)), atol=1e-5)


def test_newcomers_thin_out_and_stop_when_learning_does():
    method = romance(
        **{"attacker.population": 64, "attacker.hidden_size": 1, "attacker.learning_share": 0.9}
    )

    def newcomer_share(key, progress, is_occupied):
        state = method.init(key)  # Its archive's members are all zeros.
        archive = state.archive._replace(occupied=state.archive.occupied | is_occupied)
        chosen = method.select(state._replace(archive=archive), key, progress)
        return (chosen.trainees.params["head"]["bias"] != 0).mean()

    shares = jit(jax.vmap(newcomer_share, (0, None, None)))
    for progress, is_occupied, expected in [
        (0.0, False, 1),
        (0.0, True, 0.4),
        (0.5, True, 0.05),
        (0.9, True, 0),
    ]:
        assert shares(jax.random.split(KEY, 32), progress, is_occupied).mean() == pytest.approx(
            expected, abs=0.03
        )
