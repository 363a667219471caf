"""Shots, damage, shields and healing, a beat at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jromance_envs.lanes import Other, is_target, of_target, over_others, received
from jromance_envs.smac_sim.battle import (
    NO_TARGET,
    Luck,
    Units,
    dot,
    length,
    unit_vectors,
)
from jromance_envs.smac_sim.tables import NEVER, TICKS_PER_BEAT, TICKS_PER_SECOND, Tables

SHIELD_DELAY, SHIELD_RATE = 10 * TICKS_PER_SECOND, 2 / TICKS_PER_SECOND
LEAST_DAMAGE = 0.5
BEAM_RADIUS = 0.15


class Aim(NamedTuple):
    targets: Array
    spans: Array
    """The distance to the target's centre."""
    ready_at: Array
    """The tick of this beat, 1 or 2, from which the unit is in range. Otherwise infinite."""


def fire(tables: Tables, units: Units, aim: Aim, luck: Luck) -> Units:
    """Start the attacks that can begin in this beat."""
    # Losing the target ends an attack at no cost, until it is released. After that, a shot flies
    # on, but a second blow is lost with an agent's new order or with the striker's life.
    has_left = (aim.targets != units.shot_targets) & (units.shot_targets >= 0)
    is_swinging = units.shot_ages < tables.wind_up + tables.second_hit * tables.is_instant
    is_broken = has_left & is_swinging & (~tables.is_enemy | ~units.alive)
    units = units._replace(shot_targets=jnp.where(is_broken, NO_TARGET, units.shot_targets))
    units = _taken_back(units, has_left & (units.shot_ages < tables.wind_up))

    # A weapon that fires in the tick in which it cools carries the fraction over.
    begins = jnp.where(jnp.ceil(units.cooldowns) >= aim.ready_at, units.cooldowns, aim.ready_at)
    fires = (begins <= TICKS_PER_BEAT) & ~tables.is_healer
    reload = tables.period + 3 * luck.reload - 1  # The game adds between -1 and 2 ticks.
    cooldowns = jnp.where(fires, begins + reload, units.cooldowns)
    flights = jnp.ceil(aim.spans * tables.ticks_per_distance)
    return units._replace(
        cooldowns=jnp.maximum(cooldowns - TICKS_PER_BEAT, 0),
        shot_targets=jnp.where(fires, aim.targets, units.shot_targets),
        shot_ages=jnp.where(fires, -jnp.ceil(begins), units.shot_ages) + TICKS_PER_BEAT,
        shot_flights=jnp.where(fires, flights, units.shot_flights),
    )


def land_hits(tables: Tables, units: Units, luck: Luck) -> Units:
    """Deal the damage that arrives in this beat."""
    since_first = units.shot_ages - tables.wind_up - units.shot_flights
    is_second = (tables.second_hit > 0) & (since_first >= tables.second_hit)
    since = since_first - tables.second_hit * is_second
    lands = (since >= 0) & (since < TICKS_PER_BEAT) & (units.shot_targets >= 0)
    is_wasted, is_too_late = _forestalled(tables, units, lands, luck.order - since)
    # Two hits of one attack fall in one beat only if they are a tick apart.
    is_double = is_second & (since_first < TICKS_PER_BEAT)
    total, count = _damage(tables, units, (1.0 + is_double) * (lands & ~is_too_late))

    # Shields take damage first. Armour then comes off each hit that gets past them.
    overflow = jnp.maximum(total - units.shields, 0)
    piercing = jnp.ceil(overflow * count / jnp.maximum(total, 1) - 1e-4)
    wounds = jnp.maximum(overflow - tables.armour * piercing, LEAST_DAMAGE * piercing)
    health = jnp.maximum(units.health - wounds, 0)
    if tables.regeneration.any():
        healed = health + tables.regeneration * TICKS_PER_BEAT * (health > 0)
        health = jnp.minimum(healed, tables.health)
    since_hurt = jnp.where(count > 0, 0, units.since_hurt + TICKS_PER_BEAT)
    regained = SHIELD_RATE * TICKS_PER_BEAT * (since_hurt > SHIELD_DELAY)
    return _taken_back(units, is_wasted & ~is_second)._replace(
        health=health,
        shields=jnp.minimum(jnp.maximum(units.shields - total, 0) + regained, tables.shield),
        since_hurt=since_hurt,
    )


def _forestalled(tables: Tables, units: Units, lands: Array, times: Array) -> tuple[Array, Array]:
    """Which instant hits find their target dead, and which their own striker, of earlier hits."""
    targets, left = units.shot_targets, units.health + units.shields
    # An earlier hit counts for the least that it can do, so a doubtful one is never held back.
    dealt = tables.least_damage * lands

    def wounds_by(other: Other) -> tuple[Array, Array]:
        earlier = jnp.where(other.of(times) < times, other.of(dealt), 0)
        on_target = jnp.where(other.of(targets) == targets, earlier, 0)
        beyond_death = jnp.where(targets == other.number, -other.of(left), on_target)
        return beyond_death, jnp.where(is_target(targets, other), earlier, 0)

    beyond_death, on_striker = over_others(jnp.add, wounds_by, len(targets))
    is_instant = lands & tables.is_instant
    return is_instant & (beyond_death >= 0), is_instant & (on_striker >= left)


def _damage(tables: Tables, units: Units, hits: Array) -> tuple[Array, Array]:
    """The damage that each unit takes before armour, and in how many hits."""
    targets, has_beams = units.shot_targets, tables.beam_length.any()
    centres = of_target(targets, units.positions) if has_beams else units.positions

    def dealt_by(other: Other) -> tuple[Array, Array]:
        struck = is_target(targets, other)
        if has_beams:
            swept = _under_beam(tables, units, other, other.of(centres))
            struck = jnp.where(other.of(tables.beam_length) > 0, swept, struck)
        count = jnp.where(struck, other.of(hits), 0)
        return count * other.column(tables.damage.swapaxes(0, 1)), count

    return over_others(jnp.add, dealt_by, len(targets))


def _taken_back(units: Units, which: Array) -> Units:
    """The units, as if those attacks had never begun."""
    return units._replace(
        cooldowns=jnp.where(which, 0, units.cooldowns),
        shot_targets=jnp.where(which, NO_TARGET, units.shot_targets),
        shot_ages=jnp.where(which, NEVER, units.shot_ages),
    )


def heal(tables: Tables, units: Units, in_range: Array) -> Units:
    """The units after the healers in range have worked for a beat."""
    if not tables.is_healer.any():
        return units
    needed = of_target(units.targets, (tables.health - units.health) * units.alive)
    most = jnp.minimum(tables.heal_rate * TICKS_PER_BEAT, units.energy / tables.energy_per_point)
    given = jnp.minimum(needed, most) * (in_range & units.alive)
    health = units.health + received(units.targets, given)
    energy = units.energy - given * tables.energy_per_point + tables.energy_rate * TICKS_PER_BEAT
    return units._replace(
        health=jnp.minimum(health, tables.health), energy=jnp.minimum(energy, tables.max_energy)
    )


def _under_beam(tables: Tables, units: Units, striker: Other, centre: Array) -> Array:
    """The opponents that touch a line through `centre`, across the line of fire."""
    x, y = unit_vectors(centre - striker.of(units.positions))
    axis, from_centre = jnp.stack([-y, x]), units.positions - centre
    half = striker.of(tables.beam_length) / 2
    from_line = length(from_centre - axis * dot(from_centre, axis).clip(-half, half)[None])
    can_hit = striker.column(tables.can_target.swapaxes(0, 1))
    return can_hit & (from_line <= tables.radius + BEAM_RADIUS)
