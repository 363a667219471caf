"""Walking: steering round obstacles, and pushing overlaps apart."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.lanes import fold
from jromance_envs.smac_sim.battle import (
    Luck,
    Units,
    cross,
    dot,
    length,
    marks,
    offsets,
    rotate,
    unit_vectors,
)
from jromance_envs.smac_sim.formation import SQUEEZE
from jromance_envs.smac_sim.ground import kept_on_ground
from jromance_envs.smac_sim.tables import TICKS_PER_BEAT, Tables

DEGREES = [0, *(side * angle for angle in range(15, 106, 15) for side in (-1, 1))]
DETOURS = {1 << bit: np.float32(np.radians(angle)) for bit, angle in enumerate(DEGREES)}
"""A bit for each, in order of preference: units that meet head-on both keep right."""
LEFT = sum(bit for bit, angle in DETOURS.items() if angle >= 0)
RIGHT = sum(bit for bit, angle in DETOURS.items() if angle <= 0)
BUMP = 1 << len(DETOURS)
LOOK_AHEAD = 0.6
BUMPER_SHARE, PUSHES = 0.8, 2


class Course(NamedTuple):
    """What each unit means to do in a beat."""

    direction: Array
    to_go: Array
    speed: Array
    moving: Array


def steer(tables: Tables, units: Units, course: Course) -> Units:
    """The units with their velocities for a beat.

    A unit walks straight until it bumps into something. Then it takes the least detour that is
    free for a while, and keeps to that side until the straight way clears. Hemmed in, it pushes on.
    """
    blocked = _blocked_detours(tables, units, course)
    free = ~jnp.where((blocked >= BUMP) | (units.sides != 0), blocked, 0) & (LEFT | RIGHT)
    same_side = free & jnp.where(units.sides > 0, LEFT, jnp.where(units.sides < 0, RIGHT, -1))
    free = jnp.where(same_side > 0, same_side, jnp.maximum(free, 1))
    first = free & -free
    cosine, sine = (
        functools.reduce(jnp.add, (part(angle) * (first == bit) for bit, angle in DETOURS.items()))
        for part in (np.cos, np.sin)
    )
    velocities = _velocities(tables, units, course, rotate(course.direction, cosine, sine))
    return units._replace(velocities=velocities, sides=jnp.sign(sine) * course.moving)


def _blocked_detours(tables: Tables, units: Units, course: Course) -> Array:
    """The bits of the blocked detours, and `BUMP` if the next tick would run into something."""
    between, wanted = offsets(units.positions), course.direction[:, :, None]
    forward, leftward, squares = dot(wanted, between), cross(wanted, between), dot(between, between)
    # In the way are opponents, friends that stand and fight, and friends that come this way.
    is_oncoming = dot(wanted, units.velocities[:, None]) < 0
    is_firm = jnp.where(course.moving[None], is_oncoming, (units.targets >= 0)[None])
    blocks = tables.collides & units.alive[None] & (tables.opposed | is_firm)
    blocks &= ~marks(units.targets)

    # Each obstacle blocks a cone of headings: those along which its centre lies beyond a limit.
    look = jnp.clip(course.to_go, np.maximum(tables.speed, 1e-3), LOOK_AHEAD)
    tangents = jnp.maximum(squares - (tables.edges - SQUEEZE) ** 2, 0)
    beyond = tangents * (0.5 / look)[:, None] + look[:, None] / 2
    limits = jnp.where(tangents <= look[:, None] ** 2, jnp.sqrt(tangents), beyond) + 1e-3
    stride = tables.speed[:, None]
    bumps = squares - 2 * stride * forward < (tables.edges - 2 * SQUEEZE) ** 2 - stride**2
    bits = (
        jnp.where(forward * np.cos(angle) + leftward * np.sin(angle) > limits, bit, 0)
        for bit, angle in DETOURS.items()
    )
    found = functools.reduce(jnp.bitwise_or, bits, jnp.where(bumps & (forward > 1e-3), BUMP, 0))
    return fold(jnp.bitwise_or, jnp.where(blocks, found, 0))


def _velocities(tables: Tables, units: Units, course: Course, heading: Array) -> Array:
    """A unit that is slow to speed up or brake still turns at once, and stops on its goal."""
    wanted = course.speed * course.moving
    if (tables.acceleration > tables.speed).all():
        return heading * wanted[None]
    speed, change = length(units.velocities), TICKS_PER_BEAT * tables.acceleration
    room = jnp.maximum(course.to_go - speed * TICKS_PER_BEAT / 2, 0)
    braked = jnp.minimum(wanted, jnp.sqrt(2 * tables.acceleration * room))
    wanted = jnp.where(units.targets < 0, braked, wanted)
    heading = jnp.where(course.moving[None], heading, unit_vectors(units.velocities))
    return heading * jnp.clip(wanted, speed - change, speed + change)[None]


def move(tables: Tables, units: Units, moving: Array, luck: Luck) -> Units:
    """The units a beat further on, with those that then overlap pushed apart."""
    positions = units.positions + units.velocities * TICKS_PER_BEAT
    shares = _shares(tables, units, moving, luck)
    for _ in range(PUSHES):
        between = offsets(positions)
        spans = jnp.maximum(length(between), 1e-6)
        pushes = jnp.maximum((tables.edges - SQUEEZE) / spans - 1, 0) * shares
        positions -= jnp.stack([fold(jnp.add, part * pushes) for part in between])
    return units._replace(positions=kept_on_ground(tables, positions))


def _shares(tables: Tables, units: Units, moving: Array, luck: Luck) -> Array:
    """[from, to]: how much of an overlap the first gives way.

    The idle yield to walkers, and walkers to those that stand and fight. Of two walkers, the one
    that ran into the other yields more, and so does the one that the game moves later.
    """
    planted = ((units.targets >= 0) & ~moving) | (tables.speed == 0)
    firmness = jnp.where(planted, 2.0, 1.0 * moving)
    both = units.velocities[:, :, None] + units.velocities[:, None]
    is_behind = jnp.clip(dot(both, offsets(units.positions)) * 10, -1, 1)
    is_later = luck.order[:, None] - luck.order[None]
    among_equals = 0.5 + ((BUMPER_SHARE - 0.5) * is_behind + 0.5 * is_later) * moving[:, None]
    shares = jnp.clip(among_equals + 2 * (firmness[None] - firmness[:, None]), 0, 1)
    return jnp.where(tables.collides & units.alive[None] & ~planted[:, None], shares, 0)
