import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance_envs import check_env
from jromance_envs.checker import check_shapes
from jromance_envs.smax import MAPS, Smax, original
from jromance_envs.smax.rules import FIRST_ATTACK, STOP, Rules

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def allow_rank_promotion():
    with jax.numpy_rank_promotion("allow"):  # jaxmarl relies on it.
        yield


def jaxmarl_luck(game, key):
    """The uniform numbers that jaxmarl's `step_env` draws from `key`."""
    key, enemy_key = jax.random.split(key)
    enemy_keys = jax.random.split(enemy_key, game.num_enemies)
    chases = jax.vmap(lambda key: jax.random.uniform(jax.random.split(key)[0]))(enemy_keys)

    def tick(key, _):
        key, tick_key = jax.random.split(key)
        return key, jax.vmap(jax.random.uniform)(jax.random.split(tick_key, len(game.all_agents)))

    cooldowns = jax.lax.scan(tick, key, length=game.world_steps_per_env_step)[1]
    return jnp.vstack([jnp.pad(chases, (game.num_allies, 0)), cooldowns])


@pytest.mark.parametrize(
    "name", ["2s3z", *(pytest.param(name, marks=slow) for name in MAPS if name != "2s3z")]
)
def test_every_transition_is_jaxmarls(name):
    """jaxmarl plays whole episodes, and our rules predict each step from the one before."""
    env = Smax(name)
    game, rules = env.game, Rules(env.game)

    def episode(key, aggression):
        def step(carry, key):
            state, battle = carry
            action_key, key = jax.random.split(key)
            mask = jnp.stack([game.get_avail_actions(state)[agent] for agent in game.agents])
            logits = jnp.log(mask).at[:, FIRST_ATTACK:].add(aggression).at[:, 1].add(aggression / 4)
            actions = jax.random.categorical(action_key, logits)
            by_name = dict(zip(game.agents, actions, strict=True))
            seen, state, rewards, dones, _ = game.step_env(key, state, by_name)
            predicted = rules.advance(battle, actions, jaxmarl_luck(game, key))
            ours, actual = env.observe(battle, predicted), original.from_jaxmarl(state)
            masks = game.get_avail_actions(state)
            errors = [
                ours.observations - jnp.stack([seen[agent] for agent in game.agents]),
                1.0 * ours.action_mask - jnp.stack([masks[agent] for agent in game.agents]),
                ours.reward - 10 * rewards["ally_0"],
                1.0 * ours.done - dones["__all__"],
                predicted.positions - actual.positions,
                predicted.health - actual.health,
                predicted.cooldowns - actual.cooldowns,
            ]
            worst = jnp.array([jnp.abs(error).max() for error in errors]).max()
            return (state, actual), (worst, dones["__all__"], ours.reward)

        carry = (game.reset(key)[1], original.start(game, key))
        return jax.lax.scan(step, carry, jax.random.split(key, env.spec.max_steps))[1]

    keys = jax.random.split(jax.random.key(0), 32)
    errors, done, rewards = jax.jit(jax.vmap(episode))(keys, jnp.linspace(0, 8, 32))
    in_episode = np.cumsum(done, axis=1) - done == 0
    assert rewards[in_episode].sum() > 32  # There was fighting.
    # Rounding can put a unit on the other side of a range, or tip a crowd's pushing.
    assert (errors[in_episode] < 1e-3).mean() > 0.99


@slow
def test_both_engines_start_alike_and_pay_alike():
    def summary(env):
        def episode(key):
            def step(carry, key):
                battle, timestep = carry
                actions = jnp.argmax(timestep.action_mask * jnp.arange(env.spec.num_actions), -1)
                after = env.step(battle, actions, key)
                return after, after[1].reward * ~timestep.done

            start = env.reset(key)
            total = jax.lax.scan(step, start, jax.random.split(key, 50))[1].sum()
            return jnp.append(start[0].positions, total)

        return jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), 2000))

    fast, theirs = summary(Smax("2s3z")), summary(Smax("2s3z", "jaxmarl"))
    np.testing.assert_array_less(abs(fast.mean(0) - theirs.mean(0)), 5 * theirs.std(0) / 1000**0.5)
    np.testing.assert_allclose(fast.std(0), theirs.std(0), rtol=0.1)


def test_keeps_the_contract():
    check_env(Smax("3s_vs_3z"), episodes=4)


@pytest.mark.parametrize("name", MAPS)
def test_every_map_has_the_shapes_it_states(name):
    check_shapes(Smax(name))


def test_the_list_of_maps_is_jaxmarls_and_one_more():
    assert Smax("3m").game
    from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO

    assert set(MAPS) == {*MAP_NAME_TO_SCENARIO, "3s_vs_3z"}


def test_a_draw_and_a_time_out_are_not_wins():
    env = Smax("3m")
    observe = jax.jit(env.observe)
    start, _ = jax.jit(env.reset)(jax.random.key(0))

    def ending(health, time=5):
        step = observe(start, start._replace(health=jnp.array(health, float), time=jnp.int32(time)))
        return step.won, step.terminated, step.truncated, round(float(step.reward), 3)

    assert ending([1, 0, 0, 0, 0, 0]) == (True, True, False, 20)
    assert ending([0, 0, 0, 0, 0, 0]) == (False, True, False, 10)
    assert ending([0, 0, 0, 45, 45, 45]) == (False, True, False, 0)
    assert ending([45] * 6, time=100) == (False, False, False, 0)
    assert ending([45] * 6, time=101) == (False, False, True, 0)
    assert ending([1, 0, 0, 0, 0, 0], time=101) == (True, True, False, 20)
    dead = observe(start, start._replace(health=start.health.at[0].set(0)))
    assert np.flatnonzero(dead.action_mask[0]).tolist() == [STOP]


def test_loading_jaxmarl_neither_prints_nor_takes_the_streams():
    program = (
        "import io, sys, jromance_envs; sys.stdout = mine = io.StringIO();"
        "jromance_envs.make('smax/3m').spec; sys.exit(sys.stdout is not mine or mine.tell())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stdout == b""
