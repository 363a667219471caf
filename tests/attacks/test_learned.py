import jax.numpy as jnp
import numpy as np

from jromance.attacks.learned import LearnedAttack

ATTACK = LearnedAttack(2, attack_prior=0.2, temperature=0.5)
VALUES = 0.5 * jnp.log(jnp.array([10.0, 2, 1]))  # Weighted by the prior: 1, 0.2 and 0.8.


def test_equation_2_by_hand():
    np.testing.assert_allclose(jnp.exp(ATTACK.log_policy(VALUES)), [0.5, 0.1, 0.4], rtol=1e-5)


def test_smoothing_by_hand():
    smooth = LearnedAttack(2, attack_prior=0.2, temperature=0.5, smoothing=0.1)
    np.testing.assert_allclose(jnp.exp(smooth.log_policy(VALUES)), [0.45, 0.17, 0.38], rtol=1e-5)


def test_equation_3_by_hand():
    np.testing.assert_allclose(ATTACK.soft_value(VALUES + 1, True), 1 + 0.5 * np.log(2), rtol=1e-5)
    assert ATTACK.soft_value(VALUES + 1, False) == 1


def test_large_values_do_not_overflow():
    attack, values = LearnedAttack(2), jnp.array([-20.0, 20, 0])
    np.testing.assert_allclose(jnp.exp(attack.log_policy(values)), [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(
        attack.soft_value(values, True), 20 + 0.04 * np.log(0.025), rtol=1e-5
    )
