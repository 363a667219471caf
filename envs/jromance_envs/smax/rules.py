"""SMAX's rules as plain array arithmetic, which compiles and runs far faster than the original.

The tests hold every transition to jaxmarl's. Units are numbered allies first.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs import draws
from jromance_envs.kernels import in_lanes
from jromance_envs.lanes import Other, of_target, over_others, received

DIRECTIONS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]], np.float32)
STOP, FIRST_ATTACK = 4, 5
START_SPREAD = 2.0
Bodies = tuple[Array, Array, Array]
"""Positions, health and cooldowns."""


class Battle(NamedTuple):
    positions: Array
    """[2, units]: with units last, the pairwise arithmetic vectorises."""
    health: Array
    cooldowns: Array
    types: Array
    last_actions: Array
    destinations: Array
    """[2, enemies]: where each enemy walks while it sees nobody."""
    time: Array

    @property
    def alive(self) -> Array:
        """Which units have health left."""
        return self.health > 0


@dataclass(frozen=True)
class Rules:
    game: Any
    """jaxmarl's game, for its tables."""

    @property
    def map_size(self) -> np.ndarray:
        """The map's width and height, as a column."""
        return np.array([[self.game.map_width], [self.game.map_height]], np.float32)

    def start(self, key: Array) -> Battle:
        """A battle at its start."""
        game, units = self.game, len(self.game.all_agents)
        position_key, type_key = jax.random.split(key)
        if game.smacv2_position_generation:
            positions = game.position_generator.generate(position_key).T
        else:
            sides = np.where(np.arange(units) < game.num_allies, 0.25, 0.75)
            centres = np.stack([sides, np.full(units, 0.5)]) * self.map_size
            spread = jax.random.uniform(position_key, (2, units), minval=-1) * START_SPREAD
            positions = centres + spread
        is_drawn = game.smacv2_unit_type_generation
        types = (game.unit_type_generator.generate(type_key) if is_drawn else game.scenario).astype(
            int
        )
        alive, radii = jnp.ones(units, bool), game.unit_type_radiuses[types]
        positions = in_lanes(_push_apart)(positions, alive, radii)
        return Battle(
            positions=positions,
            health=game.unit_type_health[types],
            cooldowns=jnp.zeros(units),
            types=types,
            last_actions=jnp.full(units, STOP, jnp.int32),
            destinations=self.map_size - positions[:, game.num_allies :],
            time=jnp.int32(0),
        )

    def draw_luck(self, key: Array) -> Array:
        """Uniform numbers per unit: a row for whom to chase, then one per tick for cooldowns."""
        shape = (1 + self.game.world_steps_per_env_step, len(self.game.all_agents))
        return draws.uniform(key, shape)

    def with_enemy_actions(self, battle: Battle, ally_actions: Array, luck: Array) -> Array:
        """The allies' actions, and then the enemy's."""
        enemy_actions = self._enemy_actions(battle, luck[self.game.num_allies :])
        return jnp.concatenate([ally_actions, enemy_actions])

    def targets(self, actions: Array) -> Array:
        """The unit that each action attacks, or -1. Enemies count from the last ally down."""
        allies, slots = self.game.num_allies, actions - FIRST_ATTACK
        is_ally = np.arange(len(actions)) < allies
        return jnp.where(slots >= 0, jnp.where(is_ally, allies + slots, allies - 1 - slots), -1)

    def advance(self, battle: Battle, ally_actions: Array, luck: Array) -> Battle:
        """The battle one step on, after the allies' actions."""
        actions = self.with_enemy_actions(battle, ally_actions, luck[0])
        return in_lanes(Rules._fight, self)(battle, actions, self.targets(actions), luck[1:])

    def _fight(self, battle: Battle, actions: Array, targets: Array, luck: Array) -> Battle:
        """The ticks of one step. Every array ends in an axis of lanes."""
        game, types, map_size = self.game, battle.types, self.map_size[..., None]
        speeds = of_type(game.unit_type_velocities, types) * game.time_per_step
        strides = headings(actions) * speeds[None]
        ranges = of_type(game.unit_type_attack_ranges, types)
        damage, radii = (
            of_type(one, types) for one in (game.unit_type_attacks, game.unit_type_radiuses)
        )
        periods = of_type(game.unit_type_weapon_cooldowns, types)

        def tick(units: Bodies, luck: Array) -> tuple[Bodies, None]:
            positions, health, cooldowns = units
            alive = health > 0
            x, y = of_target(targets, positions) - positions
            in_range = (jnp.sqrt(x * x + y * y) < ranges) & (of_target(targets, health) > 0)
            fires = in_range & alive & (cooldowns <= 0)
            wounds = received(targets, fires * damage)
            positions = jnp.where(alive[None], (positions + strides).clip(0, map_size), positions)
            at_wall = (positions <= 0) | (positions >= map_size)
            health = jnp.maximum(health - wounds, 0) * ~(at_wall[0] | at_wall[1])
            reloads = periods + (3 * luck - 1) * game.time_per_step
            cooldowns = jnp.where(fires, reloads, cooldowns - game.time_per_step)
            return (_push_apart(positions, health > 0, radii), health, cooldowns), None

        units = jax.lax.scan(tick, (battle.positions, battle.health, battle.cooldowns), luck)[0]
        return Battle(*units, types, actions, battle.destinations, battle.time + 1)

    def _enemy_actions(self, battle: Battle, luck: Array) -> Array:
        """Keep the last target, else shoot the nearest, else chase anyone in sight, else march."""
        game, allies = self.game, self.game.num_allies
        types, here = battle.types[allies:], battle.positions[:, allies:]
        gaps = distances(battle.positions)[allies:, :allies][:, ::-1]
        seen = (gaps < game.unit_type_sight_ranges[types, None]) & battle.alive[None, :allies][
            :, ::-1
        ]
        in_range = seen & (gaps < game.unit_type_attack_ranges[types, None])
        was_target = jax.nn.one_hot(battle.last_actions[allies:] - FIRST_ATTACK, allies, dtype=bool)
        target = jnp.argmin(jnp.where(in_range, gaps * ~was_target, jnp.inf), axis=1)

        chased = (jnp.cumsum(seen, axis=1) < (seen.sum(1) * (1 - luck))[:, None]).sum(1)
        goals = jnp.where(
            seen.any(1)[None], battle.positions[:, allies - 1 - chased], battle.destinations
        )
        x, y = goals - here
        move = jnp.argmax(jnp.stack([y, x, -y, -x]), axis=0)
        return jnp.where(in_range.any(1), FIRST_ATTACK + target, move)


def of_type(table: Any, types: Array) -> Array:
    """Each unit's entry in a table by type. Unlike a gather, this vectorises."""
    entries = (jnp.where(types == kind, value, 0.0) for kind, value in enumerate(np.asarray(table)))
    return functools.reduce(jnp.add, entries)


def headings(actions: Array) -> Array:
    """[2, units]: the unit vector of a move, and zero for any other action."""
    return jnp.stack([of_type(axis, actions) for axis in DIRECTIONS.T])


def offsets(positions: Array) -> Array:
    """[2, from, to]"""
    return positions[:, None] - positions[:, :, None]


def distances(positions: Array) -> Array:
    """The distance between each pair of units."""
    x, y = offsets(positions)
    return jnp.sqrt(x * x + y * y)


def _push_apart(positions: Array, alive: Array, radii: Array) -> Array:
    """The new positions. Every array ends in lanes."""

    def push(other: Other) -> Array:
        x, y = between = other.of(positions) - positions
        overlaps = jnp.maximum((radii + other.of(radii)) / (jnp.sqrt(x * x + y * y) + 1e-6) - 1, 0)
        return between * (overlaps * (alive & other.of(alive)))[None]

    return positions - over_others(jnp.add, push, len(alive)) / 2
