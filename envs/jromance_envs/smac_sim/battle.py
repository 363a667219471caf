"""The state of a battle, and the geometry that its rules share."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

NO_TARGET = -1


class Units(NamedTuple):
    """Arrays run over units, as in `Tables`. Vectors are [2, units]."""

    positions: Array
    velocities: Array
    health: Array
    shields: Array
    energy: Array
    cooldowns: Array
    since_hurt: Array
    targets: Array
    """The unit that the order is to attack or heal."""
    goals: Array
    """Where a unit with no target walks, if `walking`."""
    walking: Array
    sides: Array
    """Which way a unit is going round an obstacle: 1 left, -1 right, 0 neither."""
    shot_targets: Array
    """The unit that the last attack is on its way to."""
    shot_ages: Array
    """Ticks since that attack began."""
    shot_flights: Array
    """Ticks from its release to its arrival."""

    @property
    def alive(self) -> Array:
        """Which units have health left."""
        return self.health > 0


class Battle(NamedTuple):
    units: Units
    slots: Array
    """[enemies]: the unit in each of SMAC's enemy slots."""
    last_actions: Array
    """[agents]"""
    time: Array


class Luck(NamedTuple):
    """Three numbers from 0 to 1 for each unit, which last for a step."""

    scan: Array
    """When in the step an enemy looks for a target."""
    reload: Array
    """No weapon fires twice in a step."""
    order: Array
    """The game takes the units of a tick one by one, in an order that keeps changing."""

    @classmethod
    def of(cls, draw: Array) -> "Luck":
        """From the digits of one draw, which saves two more."""
        return cls(*(scale * draw - jnp.floor(scale * draw) for scale in (1, 8, 512)))


def length(vectors: Array) -> Array:
    """The length of each vector, whose coordinates come first."""
    return jnp.sqrt(dot(vectors, vectors))


def unit_vectors(vectors: Array) -> Array:
    """Each vector at length 1."""
    return vectors / jnp.maximum(length(vectors), 1e-6)[None]


def dot(one: Array, other: Array) -> Array:
    """The dot product of each pair of vectors."""
    return one[0] * other[0] + one[1] * other[1]


def cross(one: Array, other: Array) -> Array:
    """Positive where `other` lies to the left of `one`."""
    return one[0] * other[1] - one[1] * other[0]


def rotate(vectors: Array, cosine: Array, sine: Array) -> Array:
    """Each vector, turned by the angle with that cosine and sine."""
    x, y = vectors
    return jnp.stack([cosine * x - sine * y, sine * x + cosine * y])
