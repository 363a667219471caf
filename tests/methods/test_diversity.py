import jax.numpy as jnp
import numpy as np
import pytest

from jromance.methods.romance.diversity import distances, diversity, jensen_shannon

LEFT, RIGHT, EVEN = [0.0, -200.0], [-200.0, 0.0], [np.log(0.5)] * 2
LOG_2 = np.log(2)


def test_equation_4_by_hand():
    assert jensen_shannon(jnp.array([LEFT, LEFT])) == pytest.approx(0, abs=1e-6)
    assert jensen_shannon(jnp.array([LEFT, RIGHT])) == pytest.approx(LOG_2)
    assert jensen_shannon(jnp.array([LEFT, RIGHT, EVEN])) == pytest.approx(2 * LOG_2 / 3)


def test_equation_5_counts_attack_points_only():
    policies = jnp.array([[LEFT, LEFT, LEFT], [RIGHT, LEFT, RIGHT]])
    assert diversity(policies, jnp.array([True, True, False])) == pytest.approx(LOG_2 / 2)
    assert diversity(policies, jnp.zeros(3, bool)) == 0


def test_equation_8_pools_both_attackers_points():
    # They differ at attacker 0's one point, and agree at attacker 1's two.
    first, second = [[LEFT, LEFT], [EVEN, LEFT]], [[RIGHT, RIGHT], [EVEN, LEFT]]
    gaps = distances(jnp.array([first, second]), jnp.array([[True, False], [True, True]]))
    np.testing.assert_allclose(gaps, [[0, LOG_2 / 3], [LOG_2 / 3, 0]], atol=1e-6)
