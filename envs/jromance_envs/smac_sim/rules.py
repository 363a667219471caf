"""One step of a battle: orders, then eight ticks, two to a beat."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs import draws
from jromance_envs.kernels import in_lanes
from jromance_envs.lanes import fold, of_target, one_hot
from jromance_envs.smac_sim import combat, motion, targeting
from jromance_envs.smac_sim.battle import NO_TARGET, Battle, Luck, Units, length, unit_vectors
from jromance_envs.smac_sim.tables import TICKS_PER_BEAT, TICKS_PER_STEP, Tables

FIRST_MOVE, FIRST_TARGET = 2, 6  # After doing nothing, which is for the dead, and stopping.
DIRECTIONS = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]], np.float32)
MOVE_AMOUNT = 2.0


def advance(tables: Tables, battle: Battle, actions: Array, key: Array) -> Battle:
    """The battle one step on, after the agents' actions."""
    draw = draws.uniform(key, battle.units.health.shape)
    units = in_lanes(_fight, tables.in_lanes)(battle, actions, draw)
    return Battle(units, battle.slots, actions, battle.time + 1)


def give_orders(tables: Tables, battle: Battle, actions: Array) -> Units:
    """The units, with the orders that these actions give. Every array ends in lanes."""
    units, enemies = battle.units, len(battle.slots)
    actions = jnp.pad(actions, ((0, enemies), (0, 0)))
    slots = actions - FIRST_TARGET
    listed = jnp.take_along_axis(battle.slots, slots.clip(0, enemies - 1), 0, mode="clip")
    targets = jnp.where(slots >= 0, jnp.where(tables.is_healer, slots, listed), NO_TARGET)
    moves = [actions == FIRST_MOVE + move for move in range(len(DIRECTIONS))]
    # The game rejects an order that the unit cannot carry out, and the old one stands.
    is_unhurt = units.health >= tables.health
    possible = tables.can_target & ~(tables.is_healer[:, None] & is_unhurt[None])
    rejected = tables.is_enemy | fold(jnp.logical_or, one_hot(targets, len(targets)) & ~possible)
    way = sum(one[:, None, None] * move[None] for one, move in zip(DIRECTIONS, moves, strict=True))
    is_new = ~rejected & ((slots < 0) | (targets != units.targets))
    # Those who walk turn at once, so they are in nobody's way for where they were going.
    turns = ~rejected & (slots < 0) & (tables.acceleration > tables.speed)
    return units._replace(
        velocities=jnp.where(turns[None], way * tables.speed[None], units.velocities),
        targets=jnp.where(rejected, units.targets, targets),
        goals=jnp.where(rejected[None], units.goals, units.positions + MOVE_AMOUNT * way),
        walking=jnp.where(rejected, units.walking, (actions >= FIRST_MOVE) & (slots < 0)),
        sides=jnp.where(is_new, 0, units.sides),
    )


def _fight(tables: Tables, battle: Battle, actions: Array, draw: Array) -> Units:
    units, luck = give_orders(tables, battle, actions), Luck.of(draw)

    def beat(number: Array, units: Units) -> Units:
        scans_in = luck.scan * TICKS_PER_STEP - number * TICKS_PER_BEAT
        targets = targeting.enemy_targets(tables, units, (scans_in >= 0) & (scans_in < 2))
        is_new = targets != units.targets
        units = units._replace(targets=targets, sides=jnp.where(is_new, 0, units.sides))
        # One that scans in the second tick of a beat cannot fire in the first.
        return _act(tables, units, luck, is_late=is_new & (jnp.floor(scans_in) % 2 == 1))

    return jax.lax.fori_loop(0, TICKS_PER_STEP // TICKS_PER_BEAT, beat, units)


def _act(tables: Tables, units: Units, luck: Luck, is_late: Array) -> Units:
    """A beat, once everyone has its order."""
    target_radius = of_target(units.targets, tables.radius * units.alive)
    has_target = (target_radius > 0) & units.alive
    way = jnp.where(has_target[None], of_target(units.targets, units.positions), units.goals)
    way -= units.positions
    to_go = length(way) - has_target * (tables.radius + target_radius + tables.range)

    has_goal = units.walking & (units.targets < 0) & units.alive & ~targeting.holds(tables, units)
    moving = jnp.where(has_target, to_go > 0, has_goal & (to_go > 1e-3))
    moving &= (tables.speed > 0) & ~(tables.is_enemy & (units.shot_ages < tables.pause))
    # One that comes into range in the beat's first tick stops there, and can fire in its second.
    arrives = moving & has_target & (to_go <= tables.speed)
    in_range = has_target & ((to_go <= 0) | arrives)
    speeds = jnp.where(
        has_target, tables.speed / (1 + arrives), jnp.minimum(tables.speed, to_go / TICKS_PER_BEAT)
    )
    course = motion.Course(unit_vectors(way), to_go, speeds, moving)

    ready_at = jnp.where(in_range, 1.0 + (arrives | is_late), jnp.inf)
    aim = combat.Aim(jnp.where(has_target, units.targets, NO_TARGET), length(way), ready_at)
    if tables.fires_at_will.any():
        aim = _aim_at_will(tables, units, aim)
    units = motion.steer(tables, units, course)
    units = combat.land_hits(tables, combat.fire(tables, units, aim, luck), luck)
    return motion.move(tables, combat.heal(tables, units, in_range), moving, luck)


def _aim_at_will(tables: Tables, units: Units, ordered: combat.Aim) -> combat.Aim:
    targets = targeting.chance_targets(tables, units)
    spans = length(of_target(targets, units.positions) - units.positions)
    is_used = (targets >= 0) & (ordered.targets < 0)
    aim = combat.Aim(targets, spans, jnp.ones_like(spans))
    return jax.tree.map(lambda own, other: jnp.where(is_used, own, other), aim, ordered)
