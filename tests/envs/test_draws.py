import jax
import numpy as np
import pytest

from jromance_envs import draws


@pytest.mark.parametrize(
    "key", [jax.random.key(0), jax.random.key(2**31 - 5), jax.random.PRNGKey(7)]
)
def test_draws_are_jaxs_own(key):
    np.testing.assert_array_equal(draws.uniform(key, (9, 7)), jax.random.uniform(key, (9, 7)))
    ours, theirs = (jax.random.key_data(split(key, 3)) for split in (draws.split, jax.random.split))
    np.testing.assert_array_equal(ours, theirs)
    ours, theirs = (jax.random.key_data(one.fold_in(key, 77)) for one in (draws, jax.random))
    np.testing.assert_array_equal(ours, theirs)
