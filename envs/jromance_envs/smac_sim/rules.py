"""One step of a battle: orders, then eight ticks, two to a beat."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs import draws
from jromance_envs.kernels import in_lanes
from jromance_envs.lanes import fold
from jromance_envs.smac_sim import combat, motion, targeting
from jromance_envs.smac_sim.battle import (
    NO_TARGET,
    Battle,
    Units,
    dot,
    length,
    marks,
    of_target,
    place_of,
    unit_vectors,
)
from jromance_envs.smac_sim.tables import NEVER, TICKS_PER_BEAT, Tables

FIRST_MOVE, FIRST_TARGET = 2, 6  # After doing nothing, which is for the dead, and stopping.
DIRECTIONS = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]], np.float32)
MOVE_AMOUNT = 2.0
BEATS_PER_STEP = 8 // TICKS_PER_BEAT
TURN_TICKS = 2


def start(tables: Tables, key: Array) -> Battle:
    """A battle at its start."""
    count, agents = len(tables.units), tables.agents
    created = np.arange(agents, count)
    orders = np.array([created, created[::-1], np.roll(created, -1), np.roll(created, -1)[::-1]])
    goals = np.hstack([tables.spawns[:, :agents], tables.march_goals])
    velocities = unit_vectors(jnp.asarray(goals - tables.spawns)) * tables.speed[None]
    zeros, no_targets = jnp.zeros(count), jnp.full(count, NO_TARGET, jnp.int32)
    units = Units(
        # The first observation comes a tick after the enemy sets off.
        positions=velocities + tables.spawns,
        velocities=velocities,
        health=jnp.asarray(tables.health),
        shields=jnp.asarray(tables.shield),
        energy=jnp.asarray(tables.start_energy),
        cooldowns=zeros,
        since_hurt=zeros,
        targets=no_targets,
        goals=jnp.asarray(goals),
        walking=jnp.asarray(tables.is_enemy),
        sides=zeros,
        shot_targets=no_targets,
        shot_ages=zeros + NEVER,
        shot_flights=zeros,
    )
    # The game lists the enemy in one of four orders.
    slots = jax.random.choice(key, jnp.asarray(orders, jnp.int32))
    return Battle(units, slots, jnp.full(agents, -1, jnp.int32), jnp.int32(0))


def advance(tables: Tables, battle: Battle, actions: Array, key: Array) -> Battle:
    """The battle one step on, after the agents' actions."""
    # No weapon fires twice in a step, so one draw for each unit is enough.
    luck = draws.uniform(key, battle.units.health.shape)
    units = in_lanes(_fight, tables.in_lanes)(battle, actions, luck)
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
    rejected = tables.is_enemy | fold(jnp.logical_or, marks(targets) & ~possible)
    way = sum(one[:, None, None] * move[None] for one, move in zip(DIRECTIONS, moves, strict=True))
    return units._replace(
        targets=jnp.where(rejected, units.targets, targets),
        goals=jnp.where(rejected[None], units.goals, units.positions + MOVE_AMOUNT * way),
        walking=jnp.where(rejected, units.walking, (actions >= FIRST_MOVE) & (slots < 0)),
    )


def _fight(tables: Tables, battle: Battle, actions: Array, luck: Array) -> Units:
    units = give_orders(tables, battle, actions)
    return jax.lax.fori_loop(0, BEATS_PER_STEP, lambda _, now: _beat(tables, now, luck), units)


def _beat(tables: Tables, units: Units, luck: Array) -> Units:
    target_radius = of_target(units.targets, tables.radius * units.alive)
    has_target = (target_radius > 0) & units.alive
    way = jnp.where(has_target[None], place_of(units.targets, units.positions), units.goals)
    way -= units.positions
    direction = unit_vectors(way)
    to_go = length(way) - has_target * (tables.radius + target_radius + tables.range)

    # A new order cuts an agent's pause short.
    is_pausing = units.shot_ages + TICKS_PER_BEAT / 2 < tables.pause
    is_pausing &= tables.is_enemy | (units.targets == units.shot_targets)
    has_goal = units.walking & (units.targets < 0) & units.alive
    moving = ~is_pausing & jnp.where(has_target, to_go > 0, has_goal & (to_go > 1e-3))
    # One that comes into range in the beat's first tick stops there, and can fire in its second.
    arrives = moving & has_target & (to_go <= tables.speed)
    in_range = has_target & ((to_go <= 0) | arrives)
    speeds = jnp.where(
        has_target, tables.speed / (1 + arrives), jnp.minimum(tables.speed, to_go / TICKS_PER_BEAT)
    )
    heading, sides = motion.steer(tables, units, direction, moving)
    velocities = motion.accelerate(tables, units.velocities, heading * (speeds * moving)[None])

    must_turn = dot(units.velocities, direction) < 0.5 * length(units.velocities)
    ready_in = jnp.where(in_range, 1.0 * arrives + TURN_TICKS * must_turn, jnp.inf)
    aim = combat.Aim(units.targets, length(way), ready_in)
    if tables.fires_at_will.any():
        aim = _aim_at_will(tables, units, aim, has_target)
    units = combat.land_hits(tables, combat.fire(tables, units, aim, luck))
    units = combat.heal(tables, units, in_range)

    positions = units.positions + velocities * TICKS_PER_BEAT
    positions = motion.settle(tables, positions, units.alive, (units.targets >= 0) & ~moving)
    units = units._replace(positions=positions, velocities=velocities, sides=sides)
    # Coming last, this makes the enemy notice new orders a beat late, as it does in the game.
    return units._replace(targets=targeting.enemy_targets(tables, units))


def _aim_at_will(tables: Tables, units: Units, ordered: combat.Aim, has_order: Array) -> combat.Aim:
    targets = targeting.chance_targets(tables, units)
    spans = length(place_of(targets, units.positions) - units.positions)
    is_used = (targets >= 0) & ~has_order
    aim = combat.Aim(targets, spans, jnp.zeros_like(spans))
    return jax.tree.map(lambda own, other: jnp.where(is_used, own, other), aim, ordered)
