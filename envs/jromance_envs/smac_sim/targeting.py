"""The game's automatic targeting, which is all the mind that SMAC's enemy has."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.lanes import fold
from jromance_envs.smac_sim.battle import NO_TARGET, Units, length, marks, offsets
from jromance_envs.smac_sim.tables import Tables

RANK = 100.0  # Outweighs any distance.
KEPT = -10.0  # Nearer than any unit can be.
RANGE_SLOP = 1.0
LEAST_ENERGY = 5.0


def enemy_targets(tables: Tables, units: Units) -> Array:
    """Provoking agents come first, then those attacking this very enemy, then the nearest.

    A target at about weapon range is kept unless it is outranked. One beyond scan range is
    chased only while there is no other.
    """
    gaps = length(offsets(units.positions)) - tables.edges
    eligible = tables.can_target & units.alive[None]
    is_current = marks(units.targets)
    ranks = jnp.where(tables.is_provoking[None], 0.0, 2.0 - is_current.swapaxes(0, 1))
    if tables.is_healer.any():
        # A healer stays with its patient, and otherwise takes the worst hurt.
        shares = units.health / tables.health
        needed = (shares < 1)[None] & (is_current | (units.energy >= LEAST_ENERGY)[:, None])
        eligible &= needed | ~tables.is_healer[:, None]
        ranks = jnp.where(tables.is_healer[:, None], 10 * shares[None] * ~is_current, ranks)
    is_kept = is_current & (gaps <= tables.range[:, None] + RANGE_SLOP)
    in_scan = gaps <= tables.scan_range[:, None]
    costs = jnp.where(in_scan, RANK * ranks + jnp.where(is_kept, KEPT, gaps), 20 * RANK)
    costs = jnp.where(eligible & (in_scan | is_current), costs, jnp.inf)
    return jnp.concatenate([units.targets[: tables.agents], _cheapest(costs[tables.agents :])])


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
