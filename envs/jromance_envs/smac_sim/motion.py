"""Walking: steering round obstacles, and pushing overlaps apart."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.lanes import fold
from jromance_envs.smac_sim.battle import Units, cross, dot, length, marks, offsets, rotate
from jromance_envs.smac_sim.tables import SQUEEZE, TICKS_PER_BEAT, Tables

DEGREES = [0, *(side * angle for angle in range(15, 136, 15) for side in (-1, 1))]
DETOURS = {1 << bit: np.float32(np.radians(angle)) for bit, angle in enumerate(DEGREES)}
"""A bit for each, in order of preference: units that meet head-on both keep right."""
LEFT = sum(bit for bit, angle in DETOURS.items() if angle >= 0)
RIGHT = sum(bit for bit, angle in DETOURS.items() if angle <= 0)
KEEPS_PACE = 0.9


def steer(tables: Tables, units: Units, wanted: Array, moving: Array) -> tuple[Array, Array]:
    """The least detour from the direction `wanted` that is free for one beat, and its side.

    A unit that is hemmed in gets a heading of 0.
    """
    free = ~_blocked_detours(tables, units, wanted, moving) & (LEFT | RIGHT)
    # Keep to the same side until the straight way clears.
    same_side = free & jnp.where(units.sides > 0, LEFT, jnp.where(units.sides < 0, RIGHT, -1))
    free = jnp.where(same_side > 0, same_side, free)
    first = free & -free
    cosine, sine = (
        functools.reduce(jnp.add, (part(angle) * (first == bit) for bit, angle in DETOURS.items()))
        for part in (np.cos, np.sin)
    )
    return rotate(wanted, cosine, sine), jnp.sign(sine) * moving


def _blocked_detours(tables: Tables, units: Units, wanted: Array, moving: Array) -> Array:
    """Each obstacle blocks a cone of headings, so a detour costs one dot product for each."""
    between = offsets(units.positions)
    stride = TICKS_PER_BEAT * tables.speed[:, None]
    tangents = jnp.maximum(dot(between, between) - (tables.edges - SQUEEZE) ** 2, 0)
    # How far along a heading an obstacle's centre may lie before the stride touches it.
    limits = jnp.where(tangents <= stride**2, jnp.sqrt(tangents), (tangents / stride + stride) / 2)

    # In the way are opponents, friends that stand and fight, and friends that do not keep pace.
    paces = dot(wanted[:, :, None], (wanted * (tables.speed * moving)[None])[:, None])
    is_slower = paces < KEEPS_PACE * tables.speed[:, None]
    in_the_way = tables.opposed | jnp.where(moving[None], is_slower, (units.targets >= 0)[None])
    blocks = tables.collides & units.alive[None] & in_the_way & ~marks(units.targets)
    limits = jnp.where(blocks, limits + 1e-3, jnp.inf)

    forward, leftward = dot(wanted[:, :, None], between), cross(wanted[:, :, None], between)
    bits = (
        jnp.where(forward * np.cos(angle) + leftward * np.sin(angle) > limits, bit, 0)
        for bit, angle in DETOURS.items()
    )
    return fold(jnp.bitwise_or, functools.reduce(jnp.bitwise_or, bits))


def accelerate(tables: Tables, velocities: Array, wanted: Array) -> Array:
    """Each unit's velocity, moved toward the one that it wants as far as a beat allows."""
    if (tables.acceleration > 2 * tables.speed).all():
        return wanted
    change = wanted - velocities
    share = TICKS_PER_BEAT * tables.acceleration / jnp.maximum(length(change), 1e-9)
    return velocities + change * jnp.minimum(share, 1)[None]


def settle(tables: Tables, positions: Array, alive: Array, planted: Array) -> Array:
    """Push overlapping units apart, leaving `planted` ones in place, and keep all on the ground."""
    between = offsets(positions)
    spans = jnp.maximum(length(between), 1e-6)
    overlaps = jnp.maximum(tables.edges - SQUEEZE - spans, 0) * (tables.collides & alive[None])
    shares = overlaps / spans * jnp.where(planted[None], 1.0, 0.5) * ~planted[:, None]
    pushed = positions - jnp.stack([fold(jnp.add, part * shares) for part in between])
    margins = (tables.radius - SQUEEZE)[None]
    return pushed.clip(tables.bounds[:, :1] + margins, tables.bounds[:, 1:] - margins)
