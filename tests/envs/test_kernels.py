import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance_envs import catalog, draws
from jromance_envs.kernels import in_lanes
from jromance_envs.lanes import arranged


def scaled(factor, inputs, unused):
    return {"sum": factor * inputs["x"].sum(0) + inputs["n"], "odd": inputs["n"] % 2 == 1}


@pytest.mark.parametrize("batch", [(), (3,), (16,), (2, 20), (2**16,)])
def test_lanes_give_each_battle_its_own_result_at_any_width(batch):
    """A constant input and a large result have each made XLA fail on a lone kernel."""

    def one(x, n):
        return in_lanes(scaled, 2)({"x": x, "n": n}, jnp.ones(3)), in_lanes(jnp.negative)(x)

    x = np.random.default_rng(0).normal(size=(*batch, 4)).astype(np.float32)
    n = np.arange(np.prod(batch, dtype=int), dtype=np.int32).reshape(batch)
    for _ in batch:
        one = jax.vmap(one)
    found, negated = jax.jit(one)(x, n)
    np.testing.assert_allclose(found["sum"], 2 * x.sum(-1) + n, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(found["odd"], n % 2 == 1)
    np.testing.assert_array_equal(negated, -x)


def test_arranging_numbers_equals_arranging_the_values():
    def layout(pair, last):
        return np.concatenate([np.stack(pair, -1)[::-1], last], axis=None)

    pair, last = np.arange(12.0).reshape(2, 3, 2), np.array([[True, False]])
    found = arranged(layout, list(pair), last)
    np.testing.assert_array_equal(found[:, 0], [4, 10, 2, 8, 0, 6, 1])
    np.testing.assert_array_equal(found[:, 1], [5, 11, 3, 9, 1, 7, 0])


def test_a_battle_lowers_for_a_gpu_with_no_cpu_kernel():
    env = catalog.make("smac-sim/3m")

    def first_step(key):
        return env.step(env.reset(key)[0], jnp.ones(3, int), draws.split(key)[0])

    traced = jax.jit(jax.vmap(first_step)).trace(jax.random.split(jax.random.key(0), 8))
    assert "xla_cpu_small_call" not in traced.lower(lowering_platforms=["cuda"]).as_text()
