"""The game's automatic targeting, which is all the mind that SMAC's enemy has."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.lanes import fold, one_hot
from jromance_envs.smac_sim.battle import NO_TARGET, Units, length, marks, offsets
from jromance_envs.smac_sim.tables import Tables

RANK = 1000.0  # Outweighs any distance.
KEPT = -10.0  # Nearer than any unit can be.
ENERGY_TO_START, ENERGY_TO_GO_ON = 5.0, 0.2


def enemy_targets(tables: Tables, units: Units, is_due: Array) -> Array:
    """Every unit's target, after the enemies that are due to scan have done so.

    An enemy also scans when it loses its target, or is hit while it has none. It takes those
    attacking it first, and among equals its target if that is in range, or else the nearest.
    """
    own, agents = slice(tables.agents, None), tables.agents
    # Only a healer looks at its own side.
    count = len(units.health) if tables.is_healer[own].any() else agents
    seen = slice(count)
    between = units.positions[:, None, seen] - units.positions[:, own, None]
    gaps = length(between) - tables.edges[own, seen]
    current, is_current = units.targets[own], one_hot(units.targets[own], count)

    def aims_at_it(targets: Array) -> Array:
        return targets[None, seen] == np.arange(agents, len(targets))[:, None, None]

    is_stung = (current < 0) & (units.since_hurt[own] == 0) & ~tables.is_healer[own]
    noticed = (gaps <= tables.scan_range[own, None]) | is_current
    noticed |= is_stung[:, None] & aims_at_it(units.shot_targets)
    valid = tables.can_target[own, seen] & units.alive[None, seen]
    is_threat = aims_at_it(units.targets) | tables.is_provoking[None, seen]
    is_kept = is_current & (gaps <= tables.range[own, None])
    costs = RANK * ~is_threat + jnp.where(is_kept, KEPT, gaps)
    if count > agents:
        # A healer stays with its patient, and otherwise takes the worst hurt.
        is_healer, shares = tables.is_healer[own, None], (units.health / tables.health)[None]
        least = jnp.where(is_current, ENERGY_TO_GO_ON, ENERGY_TO_START)
        valid &= ~is_healer | ((shares < 1) & (units.energy[own, None] >= least))
        costs = jnp.where(is_healer, jnp.where(is_current, KEPT, RANK * shares + gaps), costs)
    is_lost = fold(jnp.logical_or, is_current & ~valid)
    found = _cheapest(jnp.where(valid & noticed, costs, jnp.inf))
    targets = jnp.where(is_due[own] | is_lost | is_stung, found, current)
    return jnp.concatenate([units.targets[:agents], targets])


def holds(tables: Tables, units: Units) -> Array:
    """Which units break off their march though they have no target: healers near an agent."""
    if not (is_shy := tables.is_healer & tables.is_enemy).any():
        return jnp.zeros_like(units.alive)
    gaps = length(offsets(units.positions)) - tables.edges
    is_near = tables.opposed & units.alive[None] & (gaps < tables.scan_range[:, None])
    return is_shy & fold(jnp.logical_or, is_near)


def chance_targets(tables: Tables, units: Units) -> Array:
    """What a unit that fires at will would shoot: its last target if in range, or the nearest."""
    gaps = length(offsets(units.positions)) - tables.edges
    in_range = tables.can_target & units.alive[None] & (gaps <= tables.range[:, None])
    costs = jnp.where(marks(units.shot_targets), KEPT, gaps)
    is_able = tables.fires_at_will & units.alive
    return _cheapest(jnp.where(in_range & is_able[:, None], costs, jnp.inf))


def _cheapest(costs: Array) -> Array:
    least, count = fold(jnp.minimum, costs), costs.shape[1]
    numbers = jnp.where(costs == least[:, None], np.arange(count)[None, :, None], count)
    return jnp.where(least < jnp.inf, fold(jnp.minimum, numbers), NO_TARGET)
