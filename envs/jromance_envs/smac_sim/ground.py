"""The ground that units can walk on: a rectangle, perhaps with its corners cut off.

Points are [2, ..., lanes].
"""

import math

import jax.numpy as jnp
from jax import Array

from jromance_envs.smac_sim.formation import SQUEEZE
from jromance_envs.smac_sim.tables import Tables


def is_walkable(tables: Tables, points: Array) -> Array:
    """Whether the cell of each point is on the ground."""
    inward, _, cut = _from_corner(tables, jnp.floor(points) + 0.5)
    return (inward[0] > 0) & (inward[1] > 0) & (inward[0] + inward[1] > cut)


def kept_on_ground(tables: Tables, positions: Array) -> Array:
    """Each unit, moved back from any edge that it has crossed."""
    margins = (tables.radius - SQUEEZE)[None]
    positions = positions.clip(tables.bounds[:, :1] + margins, tables.bounds[:, 1:] - margins)
    if not any(tables.map.cut_corners):
        return positions
    inward, signs, cut = _from_corner(tables, positions)
    crossed = jnp.maximum(cut + margins[0] * math.sqrt(2) - inward[0] - inward[1], 0)
    return positions + jnp.stack(signs) * (crossed / 2)[None]


def _from_corner(tables: Tables, points: Array) -> tuple[list[Array], list[Array], Array]:
    """For the corner nearest each point: how far in it lies, which way is in, and the cut."""
    inward, signs = [], []
    sides = tables.map.walkable_x, tables.map.walkable_y
    for along, (low, high) in zip(points, sides, strict=True):
        inward.append(jnp.minimum(along - low, high - along))
        signs.append(jnp.where(along < (low + high) / 2, 1.0, -1.0))
    return inward, signs, jnp.where(signs[1] > 0, *tables.map.cut_corners)
