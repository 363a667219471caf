import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance_envs import catalog, draws
from jromance_envs.kernels import in_lanes
from jromance_envs.lanes import arranged, fold


def scaled(factor, inputs, unused):
    total = fold(jnp.add, inputs["x"][None])[0]
    return {"sum": factor * total + inputs["n"], "odd": inputs["n"] % 2 == 1}


@pytest.mark.parametrize("batch", [(), (3,), (16,), (2, 20), (1024,), (2**16,)])
def test_lanes_give_each_battle_its_own_result_at_any_width(batch):
    """A constant input and a large result have each made XLA fail on a lone kernel."""

    def one(x, n):
        return in_lanes(scaled, 2)({"x": x, "n": n}, jnp.ones(3)), in_lanes(jnp.negative)(x)

    x = np.random.default_rng(0).normal(size=(*batch, 64)).astype(np.float32)
    n = np.arange(np.prod(batch, dtype=int), dtype=np.int32).reshape(batch)
    for _ in batch:
        one = jax.vmap(one)
    found, negated = jax.jit(one)(x, n)
    np.testing.assert_allclose(found["sum"], 2 * x.sum(-1) + n, rtol=1e-5, atol=1e-4)
    np.testing.assert_array_equal(found["odd"], n % 2 == 1)
    np.testing.assert_array_equal(negated, -x)


def test_a_kernel_runs_while_jit_is_off_for_debugging():
    with jax.disable_jit():
        drawn = draws.uniform(jax.random.key(0), (3,))
    np.testing.assert_array_equal(drawn, jax.random.uniform(jax.random.key(0), (3,)))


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
    assert "xla_cpu_small_call" not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("lanes", [6, 1024])
@pytest.mark.parametrize(
    "name",
    [
        "smax/3m",
        "smac-sim/MMM",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("smax/27m_vs_30m", "smax/smacv2_5_units", "smac-sim/1c3s5z")
        ),
    ],
)
def test_a_batch_of_battles_compiles_under_a_plain_jit_and_equals_each_alone(name, lanes):
    env, keys = catalog.make(name), jax.random.split(jax.random.key(0), lanes)

    def first_step(key):
        return env.step(env.reset(key)[0], jnp.full(env.spec.num_agents, 2), key)

    with jax.numpy_rank_promotion("allow"):  # jaxmarl's starts rely on it.
        together, alone = jax.jit(jax.vmap(first_step))(keys), jax.jit(first_step)(keys[-1])
    for many, one in zip(*map(jax.tree.leaves, (together, alone)), strict=True):
        np.testing.assert_allclose(many[-1], one, atol=1e-4)
