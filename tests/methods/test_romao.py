import dataclasses
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from games import Gauges, Jumpy
from jromance.attacks.hyar import Hyar, Moves, to_direction, to_shape
from jromance.attacks.noise import any_direction
from jromance.learners.base import Clock
from jromance.learners.optimizer import TrainState
from jromance.learners.returns import Returns
from jromance.methods.base import MethodSetup
from jromance.methods.romao.representation import Representation
from jromance.methods.romao.td3 import Transitions
from jromance.methods.schedule import audit_stages
from jromance.rollout import Outcomes, Rollout, RolloutParams
from jromance.settings.attackers import HyarSettings
from jromance.settings.resolution import resolve
from jromance.settings.schema import AuditSettings, TrainSettings
from jromance.settings.values import flatten
from jromance.utils.jit import jit

KEY = jax.random.key(0)
TEAM = types.SimpleNamespace(policy=Jumpy())
HYAR = Hyar(5, 80, HyarSettings(warm_up_turns=1))  # The sizes of SMAC's 2s3z.


def random_moves(key, count):
    keys = jax.random.split(key, 3)
    directions = jax.vmap(lambda key: any_direction(key, 80))(jax.random.split(keys[0], count))
    features, victims = (
        jax.random.uniform(keys[1], (count, 4)),
        jax.random.randint(keys[2], (count,), 0, 5),
    )
    return Moves(features, victims, to_shape(directions), directions[:, :4], jnp.ones(count, bool))


@pytest.fixture(scope="module")
def warmed():
    def warm_up():
        representation, moves = Representation(HYAR), random_moves(KEY, 16_384)
        state = representation.remember(representation.init(KEY, moves), moves, True)
        settings = HYAR.settings
        return representation.improve(
            state, KEY, settings.warm_up_updates, settings.warm_up_learning_rate
        )

    return jit(warm_up)().trainee.params


def test_shapes_by_hand():
    np.testing.assert_allclose(to_direction(jnp.array([1.0, -2, 0])), [1 / 65, -64 / 65, 0], 1e-6)
    shape = to_shape(jnp.array([1 / 65, -64 / 65, 0, 0, 0]))
    np.testing.assert_allclose(shape, [1, -2, 0, 0, 0], 1e-5)


def test_the_victim_and_the_perturbation_survive_encoding_and_decoding(warmed):
    moves = random_moves(jax.random.key(1), 1024)
    victims, shapes = HYAR.decode(warmed, moves.features, HYAR.encode(warmed, moves, KEY))
    np.testing.assert_array_equal(victims, moves.victims)
    wanted, found = to_direction(moves.shapes), to_direction(shapes)
    is_spike = jnp.abs(wanted).max(1) > 0.99
    assert (found * wanted).sum(1)[is_spike].mean() > 0.85  # The share on the right entry.


def test_the_perturbation_depends_on_the_latent_and_can_be_spread(warmed):
    latents = jax.random.uniform(KEY, (512, HYAR.latent_size), minval=-1, maxval=1)
    victims, shapes = HYAR.decode(warmed, jnp.full((512, 4), 0.5), latents)
    directions = jnp.abs(to_direction(shapes))
    assert len(np.unique(directions.argmax(1))) > 60
    assert set(victims.tolist()) == set(range(5))

    def shares(latent):
        return jnp.abs(to_direction(HYAR.decode(warmed, jnp.full(4, 0.5), latent)[1]))

    def spread(index, latent):
        slope = jax.grad(lambda latent: jnp.log((shares(latent) ** 2).sum()))(latent)
        return (latent - 0.01 * slope).clip(-1, 1)

    assert shares(jax.lax.fori_loop(0, 500, spread, latents[0])).max() < 0.1


def test_the_latent_space_constraint_spans_the_central_codes(warmed):
    units = HYAR.encode(warmed, random_moves(jax.random.key(1), 2048), KEY)[:, 8:]
    assert (jnp.abs(units) == 1).mean() == pytest.approx(0.04, abs=0.015)


def test_only_the_stale_part_of_a_latent_is_relabelled(warmed):
    moves, never = random_moves(jax.random.key(1), 64), jnp.zeros(64, bool)
    stored, fresh = (HYAR.encode(warmed, moves, jax.random.key(seed)) for seed in (2, 0))
    lax, strict = (warmed | {"dynamics_error": error} for error in (jnp.inf, 0.0))
    np.testing.assert_array_equal(HYAR.correct(lax, moves, stored, never, KEY), stored)
    np.testing.assert_array_equal(HYAR.correct(lax, moves, stored, ~never, KEY), fresh)
    shifted = HYAR.correct(strict, moves, stored, never, KEY)
    np.testing.assert_array_equal(shifted, jnp.hstack([stored[:, :8], fresh[:, 8:]]))
    others = moves._replace(victims=(moves.victims + 1) % 5)
    renamed = HYAR.correct(lax, others, stored, never, KEY)
    np.testing.assert_array_equal(HYAR.decode(warmed, moves.features, renamed)[0], others.victims)
    np.testing.assert_array_equal(renamed[:, 8:], stored[:, 8:])


def method(name="romao", **given):
    settings = resolve(TrainSettings, flatten(given) | {"method": name, "preset": "smoke"}, {})
    return MethodSetup(Gauges(), TEAM, settings, settings.harden, 4.0).build(name)


def clock(generation, turn):
    return Clock(
        jnp.int32(generation),
        jnp.float32(0),
        jnp.int32(turn),
        jnp.bool_(turn < 2),
        jnp.int32(2 * generation + turn),
        jnp.int32(0),
    )


def test_the_critics_target_by_hand():
    td3 = dataclasses.replace(method().td3, returns=Returns(0.5, 0.0))
    state = jit(lambda: td3.init(KEY, 5))()
    critics = state.critics.params

    def constant(values):
        params = jax.tree.map(jnp.zeros_like, critics)
        params["head"]["bias"] = jnp.array(values)[:, None]
        return params

    ends = jnp.array([False, False, True])
    outcomes = Outcomes(jnp.array([0.0, 1, 3]), ends, ends & False)
    batch = Transitions(jnp.zeros((3, 5)), jnp.zeros((2, td3.attack.latent_size)), outcomes)
    state = state._replace(critics=TrainState(None, constant([8.0, 2.0]), None))
    # The lower target critic gives 1 + 0.5 * 2, and the last step gives 3.
    assert td3.critic_loss(constant([0.0, 1.0]), state, batch, KEY) == (4 + 9) / 2 + (1 + 4) / 2


def test_the_pool_fills_evicts_and_is_drawn_from_once_an_episode():
    romao = method(obs_attacker={"pool_size": 3, "learning_rate": 1e-9, "pool_noise": 0})
    rollout, state = Rollout(Gauges(), Jumpy(), romao.attack), jit(romao.init)(KEY)

    @jit
    def turn(state, clock):
        sides = RolloutParams(None, romao.attackers(state, clock), 0, 1.0)
        _, windows = rollout.collect(sides, rollout.start_many(sides, KEY, (1, 8)), KEY, 16)
        return romao.improve(romao.remember(state, windows, clock), KEY, clock)[0]

    def stamps(attacker_set):
        return (
            attacker_set.params["actor"]["head"]["bias"][attacker_set.present, 0].round().tolist()
        )

    for generation in range(4):
        state = romao.select(state, KEY, 0.0)
        assert state.replay.size == 0
        head = state.td3.actor.params["head"]
        head["bias"] = jnp.full_like(head["bias"], generation)
        for number in range(4):
            state = turn(state, clock(generation, number))
        assert state.replay.size == 2 * 8
        assert stamps(romao.saved_attackers(state)) == list(range(generation + 1))[-3:]
        assert stamps(romao.tested_attackers(state)) == [generation]

    sides = RolloutParams(None, romao.attackers(state, clock(3, 2)), 0, 1.0)
    play = jit(lambda: rollout.collect(sides, rollout.start_many(sides, KEY, (1, 600)), KEY, 4))
    plays = play()[1].frames.attack_carry
    assert (plays.member == plays.member[:1]).all()
    np.testing.assert_allclose(np.bincount(plays.member[0, 0]), 200, atol=45)
    stamp = jnp.array([3, 1, 2])[plays.member]  # The fourth attacker took the first one's slot.
    np.testing.assert_allclose(jnp.arctanh(plays.latent).mean(-1), stamp, atol=0.2)


def test_exploration_starts_afresh_in_every_generation():
    romao = method()
    state = jax.tree.map(jnp.zeros_like, jax.eval_shape(romao.init, KEY))
    lineups = [romao.attackers(state, clock(*when)) for when in ((0, 0), (0, 1), (0, 2), (1, 0))]
    assert [one.noise[0] for one in lineups] == pytest.approx([1, 0.55, 2, 1])
    assert [one.random_share[0] for one in lineups] == pytest.approx([1, 0.25, 0, 0.5])


def test_the_one_agent_baseline_attacks_agent_0_alone():
    romao = method("one-agent")
    rollout = Rollout(Gauges(), Jumpy(), romao.attack)

    def victims():
        sides = RolloutParams(None, romao.attackers(romao.init(KEY), clock(0, 0)), 0, 1.0)
        return rollout.start_many(sides, KEY, (1, 32)).frame.perturbation.victim

    assert (jit(victims)() == 0).all()


def test_the_attacker_finds_the_weak_agent_and_the_weak_entry():
    given = {
        "obs_search": {"steps": 49_152, "envs": 16, "window": 16, "attacker_turns": 64},
        "obs_attacker": {"hidden_size": 32, "batch_windows": 8, "td_lambda": 0},
        "hyar": {"hidden_size": 32, "latent_size": 6, "warm_up_updates": 1000, "warm_up_turns": 8},
    }
    settings = resolve(AuditSettings, flatten(given) | {"kind": "observations", "radius": 1}, {})
    stage = audit_stages(Gauges(), TEAM, settings, ["observations"], {})[0]

    def search(key):
        def generation(state, index):
            return stage.generation(state, jax.random.fold_in(key, index), index)

        state, _ = jax.lax.scan(generation, stage.init(None, key), jnp.arange(stage.generations))
        newest = jax.tree.map(lambda rows: rows[stage.generations - 1], state.method.pool.items)
        rollout = Rollout(Gauges(), Jumpy(), stage.method.test_attack)
        return rollout.start(RolloutParams(None, newest, 0, 1.0), key).frame.perturbation

    found = jit(jax.vmap(search))(jax.random.split(KEY, 3))
    assert found.victim.tolist() == [1, 1, 1]
    assert (found.offset[:, 4] > 0.7).all()
