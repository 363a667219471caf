"""Shots, damage, shields and healing, a beat at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jromance_envs.smac_sim.battle import (
    NO_TARGET,
    Units,
    dot,
    length,
    marks,
    of_target,
    place_of,
    received,
    unit_vectors,
)
from jromance_envs.smac_sim.tables import TICKS_PER_BEAT, TICKS_PER_SECOND, Tables

SHIELD_DELAY, SHIELD_RATE = 10 * TICKS_PER_SECOND, 2 / TICKS_PER_SECOND
LEAST_DAMAGE = 0.5
BEAM_RADIUS = 0.15


class Aim(NamedTuple):
    targets: Array
    spans: Array
    """The distance to the target's centre."""
    ready_in: Array
    """Ticks until the unit is in range and facing it; infinite if not in this beat."""


def fire(tables: Tables, units: Units, aim: Aim, luck: Array) -> Units:
    """Start the attacks that can begin in this beat."""
    # Death or a new order ends a swing, but not a shot in flight. Before the first hit is
    # released, that costs no cooldown.
    has_left = ~units.alive | ((aim.targets != units.shot_targets) & ~tables.is_enemy)
    swing = tables.wind_up + tables.second_hit * (tables.beam_length == 0)
    is_broken = has_left & (units.shot_ages <= swing) & (units.shot_targets >= 0)
    cooldowns = jnp.where(is_broken & (units.shot_ages <= tables.wind_up), 0, units.cooldowns)
    shot_targets = jnp.where(is_broken, NO_TARGET, units.shot_targets)

    wait = jnp.maximum(cooldowns, aim.ready_in)
    fires = (wait < TICKS_PER_BEAT) & ~tables.is_healer
    reload = tables.period + 3 * luck - 1  # The game adds between -1 and 2 ticks.
    return units._replace(
        cooldowns=jnp.maximum(jnp.where(fires, wait + reload, cooldowns) - TICKS_PER_BEAT, 0),
        shot_targets=jnp.where(fires, aim.targets, shot_targets),
        # A hair less than the whole, so that a hit with no wind-up lands within this beat.
        shot_ages=jnp.where(fires, -jnp.maximum(wait, 0.01), units.shot_ages) + TICKS_PER_BEAT,
        shot_flights=jnp.where(fires, aim.spans * tables.ticks_per_distance, units.shot_flights),
    )


def land_hits(tables: Tables, units: Units) -> Units:
    """Deal the damage that arrives in this beat."""

    def arrives(delay: ArrayLike) -> Array:
        since = units.shot_ages - tables.wind_up - units.shot_flights - delay
        return (since > 0) & (since <= TICKS_PER_BEAT) & (units.shot_targets >= 0)

    arriving = 1.0 * arrives(0) + (arrives(tables.second_hit) & (tables.second_hit > 0))
    struck = marks(units.shot_targets)
    if tables.beam_length.any():
        struck = jnp.where((tables.beam_length > 0)[:, None], _under_beams(tables, units), struck)
    hits = jnp.where(struck, arriving[:, None], 0)

    # Shields take damage first. Armour then comes off each hit that gets past them.
    total, count = received(hits * tables.damage), received(hits)
    overflow = jnp.maximum(total - units.shields, 0)
    piercing = jnp.ceil(overflow * count / jnp.maximum(total, 1) - 1e-4)
    wounds = jnp.maximum(overflow - tables.armour * piercing, LEAST_DAMAGE * piercing)
    since_hurt = jnp.where(count > 0, 0, units.since_hurt + TICKS_PER_BEAT)
    regained = SHIELD_RATE * TICKS_PER_BEAT * (since_hurt > SHIELD_DELAY)
    return units._replace(
        health=jnp.maximum(units.health - wounds, 0),
        shields=jnp.minimum(jnp.maximum(units.shields - total, 0) + regained, tables.shield),
        since_hurt=since_hurt,
    )


def heal(tables: Tables, units: Units, in_range: Array) -> Units:
    """The units after the healers in range have worked for a beat."""
    if not tables.is_healer.any():
        return units
    needed = of_target(units.targets, (tables.health - units.health) * units.alive)
    most = jnp.minimum(tables.heal_rate * TICKS_PER_BEAT, units.energy / tables.energy_per_point)
    given = jnp.minimum(needed, most) * (in_range & units.alive)
    health = units.health + received(marks(units.targets) * given[:, None])
    energy = units.energy - given * tables.energy_per_point + tables.energy_rate * TICKS_PER_BEAT
    return units._replace(
        health=jnp.minimum(health, tables.health), energy=jnp.minimum(energy, tables.max_energy)
    )


def _under_beams(tables: Tables, units: Units) -> Array:
    """[from, to]: the opponents that touch a line through the target, across the line of fire."""
    centres = place_of(units.shot_targets, units.positions)
    x, y = unit_vectors(centres - units.positions)
    axes = jnp.stack([-y, x])[:, :, None]
    from_centre = units.positions[:, None] - centres[:, :, None]
    half = tables.beam_length[:, None] / 2
    from_line = length(from_centre - axes * dot(from_centre, axes).clip(-half, half)[None])
    return tables.can_target & (from_line <= tables.radius[None] + BEAM_RADIUS)
