"""The start of a battle."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs import draws
from jromance_envs.smac_sim.battle import NO_TARGET, Battle, Units, unit_vectors
from jromance_envs.smac_sim.formation import FORMATIONS
from jromance_envs.smac_sim.tables import NEVER, Tables


def start(tables: Tables, key: Array) -> Battle:
    """A battle at its start."""
    count, agents = len(tables.units), tables.agents
    luck = draws.uniform(key, (3 + count - agents,))
    spawns, offsets = _drawn(tables.ally_spawns, luck[0]), _drawn(tables.enemy_offsets, luck[1])
    first, last = np.array(tables.map.ally_points, np.float32)[[0, -1], :, None]
    goal = first + (last - first) * luck[2] if (first != last).any() else first
    # The enemy's one order is to attack-move there, in formation.
    goals = jnp.hstack([spawns, goal + offsets - offsets.mean(1, keepdims=True)])
    positions = jnp.hstack(
        [spawns, np.array(tables.map.enemy_point, np.float32)[:, None] + offsets]
    )
    speeds = np.minimum(tables.speed, tables.acceleration)
    velocities = unit_vectors(goals - positions) * speeds[None]
    zeros, no_targets = jnp.zeros(count), jnp.full(count, NO_TARGET, jnp.int32)
    units = Units(
        # The first observation comes a tick after the enemy sets off.
        positions=positions + velocities,
        velocities=velocities,
        health=jnp.asarray(tables.health),
        shields=jnp.asarray(tables.shield),
        energy=jnp.asarray(tables.start_energy),
        cooldowns=zeros,
        since_hurt=zeros + NEVER,
        targets=no_targets,
        goals=goals,
        walking=jnp.asarray(tables.is_enemy),
        sides=zeros,
        shot_targets=no_targets,
        shot_ages=zeros + NEVER,
        shot_flights=zeros,
    )
    slots = agents + listed(luck[3:] < 0.5)
    return Battle(units, slots, jnp.full(agents, -1, jnp.int32), jnp.int32(0))


def listed(is_from_left: Array) -> Array:
    """The enemy in each of SMAC's slots, by the order of creation.

    The game fills its list from both ends: each unit takes the free slot at either, by chance.
    """
    numbers = np.arange(len(is_from_left), dtype=np.int32)
    lefts_before = (is_from_left[None] & (numbers[None] < numbers[:, None])).sum(1)
    places = jnp.where(is_from_left, lefts_before, numbers[::-1] + lefts_before)
    return jnp.where(places[None] == numbers[:, None], numbers[None], 0).sum(1)


def _drawn(choices: np.ndarray, luck: Array) -> Array | np.ndarray:
    if (choices == choices[0]).all():
        return choices[0]
    return jnp.asarray(choices)[(luck * FORMATIONS).astype(jnp.int32)]
