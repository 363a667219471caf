import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance.utils.jit import jit
from jromance_envs import EnvError, check_env, make
from jromance_envs.lanes import fold
from jromance_envs.smac.layout import teammates_in
from jromance_envs.smac_sim import MAPS
from jromance_envs.smac_sim.formation import formations
from jromance_envs.smac_sim.start import listed

KEY = jax.random.key(0)
STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(1, 7)
ARMY = "1 colossus, 2 marines, 1 marauder, 1 medivac, 1 stalker, 1 zealot"
COLOSSUS, MARAUDER, MARINE, OTHER_MARINE, MEDIVAC, STALKER, ZEALOT = range(7)
FOES = {"marine": 8, "marauder": 10, "medivac": 11, "stalker": 12, "zealot": 13}
MIXED = make("smac-sim/custom", allies=ARMY, enemies=ARMY)
stepper = functools.cache(lambda env: jit(env.step))


def scene(places, env=MIXED, **changes):
    """Only the units in `places` live. Enemies stand still, and their slots are in order."""
    battle, _ = env.reset(KEY)
    units = jax.tree.map(np.array, battle.units)
    units.health[[unit not in places for unit in range(len(units.health))]] = 0
    units.walking[:], units.velocities[:], units.since_hurt[:] = False, 0, 2
    for unit, place in places.items():
        units.positions[:, unit] = place
    for field, values in changes.items():
        getattr(units, field)[list(values)] = list(values.values())
    return battle._replace(units=units, slots=jnp.sort(battle.slots))


def play(battle, orders, steps=1):
    actions = np.array([orders.get(agent, STOP) for agent in range(7)], np.int32)
    for _ in range(steps):
        battle, timestep = stepper(MIXED)(battle, actions, KEY)
    return battle, timestep


def with_any_luck(battle, orders, count=64):
    """The units after one step, for each of many keys."""
    actions = np.array([orders.get(agent, STOP) for agent in range(7)], np.int32)
    steps = [stepper(MIXED)(battle, actions, key)[0].units for key in jax.random.split(KEY, count)]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *steps)


def attack(foe):
    return ATTACK + FOES[foe] - 7


def losses(before, after):
    return np.array(
        before.units.health + before.units.shields - after.units.health - after.units.shields
    )


@pytest.mark.parametrize(
    ("name", "sizes", "divisor"),
    [
        ("3m", (3, 9, 30, 48, 60), 365),
        ("8m", (8, 14, 80, 168, 120), 640),
        ("5m_vs_6m", (5, 12, 55, 98, 70), 530),
        ("2s3z", (5, 11, 80, 120, 120), 1020),
        ("3s_vs_3z", (3, 9, 36, 54, 150), 680),
        ("3s_vs_5z", (3, 11, 48, 68, 250), 1000),
        ("MMM", (10, 16, 160, 290, 150), 1015),
        ("1c3s5z", (9, 15, 162, 270, 180), 1870),
        ("3s5z", (8, 14, 128, 216, 150), 1510),
        ("3s5z_vs_3s6z", (8, 15, 136, 230, 170), 1670),
        ("MMM2", (10, 18, 176, 322, 180), 1205),
        ("8m_vs_9m", (8, 15, 85, 179, 120), 695),
        ("10m_vs_11m", (10, 17, 105, 243, 150), 805),
        ("25m", (25, 31, 250, 950, 150), 1575),
        ("27m_vs_30m", (27, 36, 285, 1170, 180), 1850),
        ("3s_vs_4z", (3, 10, 42, 61, 200), 840),
        ("2m_vs_1z", (2, 7, 16, 26, 150), 360),
        ("2s_vs_1sc", (2, 7, 17, 27, 300), 510),
    ],
)
def test_sizes_and_reward_scale_are_smacs(name, sizes, divisor):
    env = make(f"smac-sim/{name}")
    spec, tables = env.spec, env.tables
    assert (spec.num_agents, spec.num_actions, spec.observation_size) == sizes[:3]
    assert (spec.state_size, spec.max_steps) == sizes[3:]
    assert 200 + (tables.health + tables.shield + 10)[tables.is_enemy].sum() == divisor


@pytest.mark.parametrize(
    "name", ["3m", *(pytest.param(name, marks=pytest.mark.slow) for name in MAPS if name != "3m")]
)
def test_the_contract_holds(name):
    check_env(make(f"smac-sim/{name}"))


def test_observation_and_state_by_hand():
    env = make("smac-sim/2s3z")
    places = {0: (10, 7.5), 2: (10, 10.5), 5: (14, 10.5), 7: (17, 7.5), 8: (19, 7.5)}
    battle = scene(places, env, health={0: 40, 5: 20}, shields={7: 25}, cooldowns={0: 7})
    step = jit(env.observe)(battle, battle)
    enemies = np.zeros((5, 8))
    enemies[0] = 1, 5 / 9, 4 / 9, 3 / 9, 0.25, 1, 0, 1  # The enemy's type bits are reversed.
    enemies[2] = 0, 7 / 9, 7 / 9, 0, 1, 0.5, 1, 0  # Seen, but too far to attack. 9 away is unseen.
    allies = np.zeros((4, 8))
    allies[1] = 1, 3 / 9, 0, 3 / 9, 1, 1, 0, 1
    expected = [1, 0, 1, 1, *enemies.ravel(), *allies.ravel(), 0.5, 1, 1, 0]
    np.testing.assert_allclose(step.observations[0], expected, atol=1e-6)
    assert not step.observations[1].any()
    assert np.flatnonzero(step.action_mask[0]).tolist() == [STOP, NORTH, EAST, WEST, ATTACK]
    assert np.flatnonzero(step.action_mask[1]).tolist() == [0]
    np.testing.assert_allclose(step.state[:7], [0.5, 7 / 35, -6 / 28, -8.5 / 28, 1, 1, 0], 1e-6)
    np.testing.assert_allclose(step.state[35:41], [0.25, -2 / 28, -5.5 / 28, 1, 0, 1], 1e-6)
    assert np.argwhere(step.visible).tolist() == [[0, 2], [2, 0]]
    np.testing.assert_array_equal(teammates_in(env.spec, step.observations), step.visible)


def test_three_marines_start_as_in_the_game():
    battle, _ = make("smac-sim/3m").reset(KEY)
    recorded = [[9, 9, 9.688, 22.859, 22.859, 23.548], [15.312, 16, 16, 16.002, 15.314, 16.002]]
    np.testing.assert_allclose(battle.units.positions, recorded, atol=1e-3)


def test_larger_armies_start_as_in_the_games_replays():
    corners = [[0.75, -0.75], [0.75, 0.75], [-0.75, 0.75]]
    np.testing.assert_allclose(formations(MAPS["8m"].allies)[0, 5:], corners)
    mixed = formations(MAPS["2s3z"].allies).round(2)
    assert {tuple(zealot) for zealot in mixed[:, 2].tolist()} == {(0.94, -0.49), (0.92, -0.65)}
    assert (mixed[:, [0, 1, 3, 4]] == [[0, 0], [0, -1.19], [0.75, 0.75], [-0.75, 0.75]]).all()


@pytest.mark.parametrize("name", ["MMM2", "1c3s5z", "27m_vs_30m"])
def test_no_two_units_start_on_top_of_each_other(name):
    tables = make(f"smac-sim/{name}").tables
    own = slice(tables.agents, None)
    offsets = tables.enemy_offsets[..., None] - tables.enemy_offsets[:, :, None]
    gaps = np.linalg.norm(offsets, axis=1) - tables.edges[own, own]
    assert gaps[:, tables.collides[own, own]].min() > -0.062


def test_the_enemys_slots_fill_from_both_ends():
    assert listed(np.array([False, True, True, False, True])).tolist() == [1, 2, 4, 3, 0]
    orders = {
        tuple(listed(np.array(ends)).tolist()) for ends in itertools.product([0, 1], repeat=3)
    }
    assert orders == {(0, 1, 2), (2, 1, 0), (1, 2, 0), (0, 2, 1)}  # Those recorded on 3m.


def test_only_one_of_two_marines_spends_its_shot_on_a_last_hit():
    places = {MARINE: (10, 16), OTHER_MARINE: (10, 17), 8: (13, 16), 13: (29, 24)}
    before = scene(places, health={8: 3}, cooldowns={8: 99})
    after = with_any_luck(before, dict.fromkeys((MARINE, OTHER_MARINE), attack("marine")))
    spent = after.cooldowns[:, [MARINE, OTHER_MARINE]] > 0
    assert (spent.sum(1) == 1).all() and spent.any(0).all()
    assert not after.health[:, 8].any()


def test_of_two_marines_that_fire_in_one_tick_the_first_kills_the_second():
    before = scene({MARINE: (10, 16), 8: (13, 16)}, health={MARINE: 4, 8: 4}, targets={8: MARINE})
    alive = with_any_luck(before, {MARINE: attack("marine")}).health[:, [MARINE, 8]] > 0
    assert (alive.sum(1) == 1).all() and alive.any(0).all()


def test_a_shot_has_the_recorded_cooldown_and_one_at_the_steps_end_is_not_yet_released():
    places, fire = {MARINE: (10, 16), 8: (13, 16)}, {MARINE: attack("marine")}
    left = with_any_luck(scene(places), fire).cooldowns[:, MARINE]
    assert 5.77 <= left.min() < 6.2 and 8.3 < left.max() <= 8.78
    for cooldown, damage in ((6.8, 6), (7.3, 0)):
        before = scene(places, cooldowns={MARINE: cooldown})
        after, step = play(before, fire)
        assert losses(before, after)[8] == damage
        assert (step.state[2 * 11 + 1] > 0) == bool(damage)  # The marine's cooldown.


def test_an_enemy_notices_an_agent_at_any_tick_of_a_step():
    after = with_any_luck(scene({MARINE: (10, 16), 8: (13, 16)}), {}, 256)
    assert (after.targets[:, 8] == MARINE).all()
    assert set(after.shot_ages[:, 8].tolist()) == set(range(8))


def test_an_enemy_chases_a_fleeing_medivac_past_a_nearer_agent():
    before = scene({MEDIVAC: (8, 16), MARINE: (15, 17), 8: (18, 16)}, targets={8: MEDIVAC})
    assert play(before, {})[0].units.targets[8] == MEDIVAC


def test_a_medivac_keeps_its_speed_through_a_turn_and_stops_on_its_goal():
    places = {MEDIVAC: (5, 16), MARINE: (5, 10), 13: (29, 24)}
    first, _ = play(scene(places), {MEDIVAC: EAST})
    second, _ = play(first, {MEDIVAC: NORTH})
    moves = [one.units.positions[:, MEDIVAC] - np.array(places[MEDIVAC]) for one in (first, second)]
    np.testing.assert_allclose(moves, [[0.33, 0], [0.33, 0.88]], atol=0.07)
    last, _ = play(second, {MEDIVAC: ATTACK + MARINE}, 6)  # Rejected, so it flies on.
    np.testing.assert_allclose(last.units.positions[:, MEDIVAC], [5.36, 18], atol=0.05)


def test_a_spine_crawler_stands_strikes_heals_and_has_a_corner_of_ground_cut_off():
    env = make("smac-sim/2s_vs_1sc")
    before = scene({0: (14, 16), 1: (8.5, 22.5), 2: (14, 20)}, env, health={2: 200})
    after = before
    for _ in range(3):
        after, _ = stepper(env)(after, np.int32([STOP, NORTH]), KEY)
    np.testing.assert_allclose(losses(before, after), [30, 0, -0.2734 * 1.5], atol=1e-3)
    np.testing.assert_array_equal(after.units.positions[:, 2], [14, 20])
    x, y = after.units.positions[:, 1]
    assert (x - 7) + (25 - y) == pytest.approx(4 + (0.625 - 0.0615) * 2**0.5, abs=1e-3)
    corner = scene({0: (9.5, 22.5), 1: (7.5, 7.5), 2: (14, 20)}, env)
    moves = jit(env.observe)(corner, corner).action_mask[:, NORTH : WEST + 1]
    assert moves.tolist() == [[False, True, True, False], [True, False, True, False]]


def test_only_maps_that_the_game_vouches_for_have_no_caveat():
    assert make("smac-sim/2s3z", max_steps=50).caveat is None
    assert make("smac-sim/custom", allies="3 marines", enemies="3 marines").caveat is None
    assert "not checked" in make("smac-sim/25m").caveat == MIXED.caveat


def test_a_step_is_half_a_second_and_the_edge_stops_a_unit():
    before = scene({MARINE: (5, 16), STALKER: (5, 20), ZEALOT: (10, 7.6), 13: (29, 24)})
    after, _ = play(before, {MARINE: EAST, STALKER: NORTH, ZEALOT: SOUTH})
    found = after.units.positions[:, [MARINE, STALKER, ZEALOT]].T
    np.testing.assert_allclose(found, [[6.125, 16], [5, 21.4766], [10, 7.4385]], atol=1e-3)


@pytest.mark.parametrize(
    ("agent", "foe", "shield", "damage"),
    [
        (MARINE, "marine", 0, 6),
        (MARINE, "marauder", 0, 6 - 1),
        (MARAUDER, "stalker", 80, 20),
        (MARAUDER, "stalker", 5, 20 - 1),
        (STALKER, "zealot", 0, 13 - 1),
        (STALKER, "medivac", 0, 18 - 1),
        (ZEALOT, "zealot", 0, 2 * (8 - 1)),
        (ZEALOT, "zealot", 10, 8 + 8 - 1),
        (MARAUDER, "medivac", 0, 0),
    ],
)
def test_one_attack_by_hand(agent, foe, shield, damage):
    gap = 1.05 if agent == ZEALOT else 3
    places = {agent: (10, 16), FOES[foe]: (10 + gap, 16), 9: (29, 24)}
    before = scene(places, shields={FOES[foe]: shield})
    after, step = play(before, {agent: attack(foe)})
    assert losses(before, after)[FOES[foe]] == damage
    assert step.reward == pytest.approx(damage * 20 / (200 + 70 + 1025))


def test_a_beam_sweeps_across_the_line_of_fire_and_spares_friends():
    places = {COLOSSUS: (9, 16), 8: (16, 16), 9: (16, 17), 13: (17.5, 16), MARINE: (16, 15)}
    before = scene(places, cooldowns={8: 99, 9: 99, 13: 99})
    after, _ = play(before, {COLOSSUS: attack("marine")})
    assert losses(before, after)[[8, 9, 13, MARINE]].tolist() == [30, 30, 0, 0]


def test_only_the_colossus_fires_without_an_order():
    before = scene({COLOSSUS: (9, 16), MARINE: (9, 20), 12: (14, 16), 10: (13, 22)})
    after, _ = play(before, {COLOSSUS: WEST})
    assert losses(before, after)[[12, 10]].tolist() == [20, 0]


def test_shields_return_after_ten_seconds():
    before = scene({STALKER: (5, 16), 13: (29, 24)}, shields={STALKER: 10}, since_hurt={STALKER: 0})
    assert play(before, {}, 20)[0].units.shields[STALKER] == 10
    assert play(before, {}, 24)[0].units.shields[STALKER] == 14


def test_healing_costs_energy_and_an_order_for_the_unhurt_is_rejected():
    places = {MEDIVAC: (5, 16), MARINE: (7, 16), OTHER_MARINE: (7, 18), 13: (29, 24)}
    after, _ = play(scene(places, health={MARINE: 10}), {MEDIVAC: ATTACK + MARINE})
    assert after.units.health[MARINE] == 14.5
    assert after.units.energy[MEDIVAC] == pytest.approx(50 - 4.5 * 0.33 + 0.5625 / 2)
    assert play(after, {MEDIVAC: ATTACK + OTHER_MARINE})[0].units.health[MARINE] == 19


def test_the_enemy_medivac_heals_the_worst_hurt():
    before = scene(
        {ZEALOT: (3, 8), 11: (20, 16), 8: (21, 16), 10: (23, 16)}, health={8: 30, 10: 50}
    )
    assert (with_any_luck(before, {}, 8).targets[:, 11] == 10).all()


@pytest.mark.parametrize(
    ("orders", "extra", "victim"),
    [
        ({}, {}, MARINE),
        ({STALKER: attack("marine")}, {}, STALKER),
        ({STALKER: attack("zealot")}, {13: (14, 23)}, MARINE),
        ({}, {MEDIVAC: (15, 16)}, MEDIVAC),
    ],
)
def test_the_enemy_prefers_those_attacking_it(orders, extra, victim):
    before = scene({MARINE: (17, 16), STALKER: (16, 19), 8: (20, 16)} | extra)
    assert play(before, orders)[0].units.targets[8] == victim


def test_a_unit_walks_round_an_opponent_without_moving_it():
    before = scene({ZEALOT: (10, 16), 12: (11.5, 16)})
    after, _ = play(before, {ZEALOT: EAST}, 3)
    assert after.units.positions[0, ZEALOT] > 12.3
    np.testing.assert_allclose(after.units.positions[:, 12], [11.5, 16])


def test_endings():
    def ending(places, orders=None, time=0, **changes):
        battle = scene(places, **changes)._replace(time=jnp.int32(time))
        _, step = play(battle, orders or {})
        return bool(step.terminated), bool(step.truncated), bool(step.won), float(step.reward)

    duel, fire = {MARINE: (10, 16), 8: (13, 16)}, {MARINE: attack("marine")}
    assert ending(duel | {11: (29, 8)}, fire, health={8: 4})[:3] == (True, False, True)
    assert ending(duel, fire, health={8: 4})[3] == pytest.approx((4 + 10 + 200) * 20 / 1295)
    assert ending(duel | {MEDIVAC: (3, 8)}, health={MARINE: 4})[:3] == (True, False, False)
    shells = {MARAUDER: (10, 16), 10: (13, 16)}, {MARAUDER: attack("marauder")}
    draw = ending(*shells, health={MARAUDER: 4, 10: 4}, targets={10: MARAUDER})
    assert draw == (True, False, False, pytest.approx(14 * 20 / 1295))
    assert ending(duel, time=149)[:3] == (False, True, False)


def test_a_battle_is_the_same_alone_and_under_nested_vmaps():
    env = make("smac-sim/3m")

    def health(key):
        def step(carry, key):
            actions = jnp.argmax(carry[1].action_mask * jnp.array([[1, 1, 1, 1, 2, 1, 3, 4, 5]]), 1)
            return env.step(carry[0], actions, key), None

        return jax.lax.scan(step, env.reset(key), jax.random.split(key, 12))[0][0].units.health

    keys = jax.random.split(KEY, (2, 3))
    together = jit(jax.vmap(jax.vmap(health)))(keys)
    assert len(np.unique(together.reshape(6, -1), axis=0)) > 1
    np.testing.assert_allclose(together[1, 2], jit(health)(keys[1, 2]))


@pytest.mark.parametrize("operation", [jnp.add, jnp.minimum, jnp.bitwise_or])
def test_the_cpus_fold_equals_the_other_devices(operation):
    pairs = jax.random.randint(KEY, (3, 4, 5), 0, 100)
    np.testing.assert_array_equal(fold(operation, pairs), operation.reduce(pairs, axis=1))


def test_an_army_as_people_type_it():
    env = make("SMAC_SIM/custom", allies=" 2 Stalkers,3 zealot", enemies="2 colossi")
    assert env.map.allies == MAPS["2s3z"].allies
    assert env.spec.num_actions == 8


@pytest.mark.parametrize(
    ("allies", "message"),
    [
        ("2 stalkerz", "did you mean 'stalker'"),
        ("marines", "an army reads like"),
        ("1 medivac", "needs an armed unit"),
        ("2 Spine Crawlers", "only an enemy can be a building"),
        ("65 marines", "at most 64"),
    ],
)
def test_bad_armies(allies, message):
    with pytest.raises(EnvError, match=message):
        make("smac-sim/custom", allies=allies, enemies="1 marine")
