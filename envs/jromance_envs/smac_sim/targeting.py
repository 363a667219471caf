"""The game's automatic targeting, which is all the mind that SMAC's enemy has."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.lanes import Other, over_others
from jromance_envs.smac_sim.battle import NO_TARGET, Units, length
from jromance_envs.smac_sim.maps import MAX_ARMY
from jromance_envs.smac_sim.tables import Tables

RANK = 1000.0  # Outweighs any distance.
KEPT = -10.0  # Nearer than any unit can be.
ENERGY_TO_START, ENERGY_TO_GO_ON = 5.0, 0.2
NUMBERS, NO_BID = 2 * MAX_ARMY, np.iinfo(np.int32).max


def enemy_targets(tables: Tables, units: Units, is_due: Array) -> Array:
    """Every unit's target, after the enemies that are due to scan have done so.

    An enemy also scans when it loses its target, or is hit while it has none. It takes those
    attacking it first, and among equals its target if that is in range, or else the nearest.
    """
    own = slice(tables.agents, None)
    current, is_healer = units.targets[own], tables.is_healer[own]
    numbers = np.arange(len(units.targets))[own, None]
    is_stung = (current < 0) & (units.since_hurt[own] == 0) & ~is_healer

    def weigh(other: Other) -> tuple[Array, Array]:
        gaps, is_current = _gaps(tables, units, other, own), current == other.number
        valid = other.column(tables.can_target[own]) & other.of(units.alive)
        noticed = (gaps <= tables.scan_range[own]) | is_current
        noticed |= is_stung & (other.of(units.shot_targets) == numbers)
        is_threat = (other.of(units.targets) == numbers) | other.of(tables.is_provoking)
        costs = RANK * ~is_threat + jnp.where(is_current & (gaps <= tables.range[own]), KEPT, gaps)
        if is_healer.any():
            # A healer stays with its patient, and otherwise takes the worst hurt.
            share = other.of(units.health) / other.of(tables.health)
            least = jnp.where(is_current, ENERGY_TO_GO_ON, ENERGY_TO_START)
            valid &= ~is_healer | ((share < 1) & (units.energy[own] >= least))
            costs = jnp.where(is_healer, jnp.where(is_current, KEPT, RANK * share + gaps), costs)
        return _bid(costs, valid & noticed, other), jnp.where(is_current & ~valid, 0, NO_BID)

    # Only a healer looks at its own side.
    count = len(units.targets) if is_healer.any() else tables.agents
    bids, losses = over_others(jnp.minimum, weigh, count)
    targets = jnp.where(is_due[own] | (losses == 0) | is_stung, _winner(bids), current)
    return jnp.concatenate([units.targets[: tables.agents], targets])


def holds(tables: Tables, units: Units) -> Array:
    """Which units break off their march though they have no target: healers near an agent."""
    if not (is_shy := tables.is_healer & tables.is_enemy).any():
        return jnp.zeros_like(units.alive)

    def is_near(other: Other) -> Array:
        return 1 * (other.of(units.alive) & (_gaps(tables, units, other) < tables.scan_range))

    return is_shy & (over_others(jnp.add, is_near, tables.agents) > 0)


def chance_targets(tables: Tables, units: Units) -> Array:
    """What a unit that fires at will would shoot: its last target if in range, or the nearest."""

    def weigh(other: Other) -> Array:
        gaps = _gaps(tables, units, other)
        valid = other.column(tables.can_target) & other.of(units.alive) & (gaps <= tables.range)
        return _bid(jnp.where(units.shot_targets == other.number, KEPT, gaps), valid, other)

    targets = _winner(over_others(jnp.minimum, weigh, len(units.targets)))
    return jnp.where(tables.fires_at_will & units.alive, targets, NO_TARGET)


def _gaps(tables: Tables, units: Units, other: Other, rows: slice = slice(None)) -> Array:
    """From edge to edge."""
    between = other.of(units.positions) - units.positions[:, rows]
    return length(between) - other.column(tables.edges[rows])


def _bid(costs: Array, valid: Array, other: Other) -> Array:
    """A cost with the unit's number in its last digits, so that the least of them names it."""
    return jnp.where(
        valid, ((costs - KEPT) * 4096).astype(jnp.int32) * NUMBERS + other.number, NO_BID
    )


def _winner(bids: Array) -> Array:
    return jnp.where(bids < NO_BID, bids & (NUMBERS - 1), NO_TARGET)
