"""Walking: steering round obstacles, and pushing overlaps apart."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.lanes import Other, over_others
from jromance_envs.smac_sim.battle import Luck, Units, cross, dot, length, rotate, unit_vectors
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
ONCOMING = 0.3
"""A friend is in the way if it comes against a unit at over this share of that unit's speed."""
BUMPER_SHARE, PUSHES = 0.9, 2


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
    look = jnp.clip(course.to_go, np.maximum(tables.speed, 1e-3), LOOK_AHEAD)
    per_look, stride = 0.5 / look, tables.speed

    def blocked_by(other: Other) -> Array:
        between, wanted = other.of(units.positions) - units.positions, course.direction
        forward, leftward = dot(wanted, between), cross(wanted, between)
        squares, reach = dot(between, between), other.column(tables.edges) - SQUEEZE
        # In the way are opponents, friends that stand and fight, and friends that come this way.
        is_oncoming = dot(wanted, other.of(units.velocities)) < -ONCOMING * stride
        is_firm = jnp.where(other.of(course.moving), is_oncoming, other.of(units.targets) >= 0)
        blocks = other.column(tables.collides) & other.of(units.alive)
        blocks &= (other.column(tables.opposed) | is_firm) & (units.targets != other.number)

        # It blocks a cone of headings: those along which its centre lies beyond a limit.
        tangents = jnp.maximum(squares - reach**2, 0)
        limits = jnp.where(tangents <= look**2, jnp.sqrt(tangents), tangents * per_look + look / 2)
        bits = (
            jnp.where(forward * np.cos(angle) + leftward * np.sin(angle) > limits + 1e-3, bit, 0)
            for bit, angle in DETOURS.items()
        )
        bumps = squares - 2 * stride * forward + stride**2 < (reach - SQUEEZE) ** 2
        bump = jnp.where(bumps & (forward > 1e-3), BUMP, 0)
        return jnp.where(blocks, functools.reduce(jnp.bitwise_or, bits, bump), 0)

    return over_others(jnp.bitwise_or, blocked_by, len(units.targets))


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
    """The units a beat further on, with those that then overlap pushed apart.

    The idle yield to friends that walk, and walkers to all others that stand. Of two walkers, the
    one that ran into the other yields more, and so does the one that the game moves later.
    """
    planted = ((units.targets >= 0) & ~moving) | (tables.speed == 0)
    to_foes = jnp.where(moving, 2 - luck.order / 2, 4.0)
    to_friends = to_foes * (moving | planted)
    thrust = units.velocities * moving[None]

    def push(positions: Array, other: Other) -> Array:
        between = other.of(positions) - positions
        overlaps = (other.column(tables.edges) - SQUEEZE) / jnp.maximum(length(between), 1e-6) - 1
        is_behind = jnp.clip(10 * dot(thrust + other.of(thrust), between), -1, 1)
        of_foes, of_friends = (other.of(firmness) - firmness for firmness in (to_foes, to_friends))
        shares = jnp.where(other.column(tables.opposed), of_foes, of_friends)
        shares += 0.5 + (BUMPER_SHARE - 0.5) * is_behind
        touches = (overlaps > 0) & other.column(tables.collides) & other.of(units.alive)
        return between * jnp.where(touches, overlaps * jnp.clip(shares, 0, 1), 0)[None]

    def settle(_: Array, positions: Array) -> Array:
        pushes = over_others(jnp.add, functools.partial(push, positions), len(moving))
        return jnp.where(planted[None], positions, positions - pushes)

    positions = units.positions + units.velocities * TICKS_PER_BEAT
    positions = jax.lax.fori_loop(0, PUSHES, settle, positions)
    return units._replace(positions=kept_on_ground(tables, positions))
