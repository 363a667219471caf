"""SMAC's observations, state, action masks and reward, entry for entry."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.smac_sim.battle import Battle, Units, length, offsets
from jromance_envs.smac_sim.rules import DIRECTIONS, FIRST_MOVE, FIRST_TARGET
from jromance_envs.smac_sim.tables import Tables

SIGHT, SHOOTING_RANGE = 9.0, 6.0
CENTRE, PLAYABLE_SIZE = 16.0, 28.0
KILL_REWARD, WIN_REWARD, FULL_RETURN = 10.0, 200.0, 20.0


@dataclass(frozen=True)
class Encoding:
    tables: Tables

    @property
    def num_actions(self) -> int:
        """The actions of an agent: the fixed ones, and one for each target."""
        return FIRST_TARGET + len(self.tables.map.enemies)

    def action_mask(self, battle: Battle) -> Array:
        """The available actions, [agents, actions]."""
        tables, agents, units = self.tables, self.tables.agents, battle.units
        alive, enemies = units.alive[:agents], len(battle.slots)
        ahead = jnp.floor(units.positions[:, :agents, None] + DIRECTIONS.T[:, None])
        low, high = tables.bounds.T[..., None, None]
        walkable = ((ahead >= low) & (ahead < high)).all(0)
        near = (length(offsets(units.positions))[:agents] <= SHOOTING_RANGE) & units.alive[None]
        # A healer's target actions name agents, not enemies.
        patients = (near & ~(tables.is_healer | tables.is_enemy)[None])[:, :enemies]
        targets = jnp.where(tables.is_healer[:agents, None], patients, near[:, battle.slots])
        return jnp.column_stack([~alive, alive, jnp.hstack([walkable, targets]) & alive[:, None]])

    def seen(self, battle: Battle) -> Array:
        """[agents, units]"""
        alive, in_sight = battle.units.alive, length(offsets(battle.units.positions)) < SIGHT
        return (in_sight & alive[None] & alive[:, None])[: self.tables.agents]

    def observations(self, battle: Battle, action_mask: Array) -> Array:
        """SMAC's observations, [agents, size]."""
        agents, seen = self.tables.agents, self.seen(battle)
        between = offsets(battle.units.positions)[:, :agents] / SIGHT
        geometry = jnp.stack([length(between), *between], axis=-1)
        allies, enemies = self._conditions(battle)

        def blocks(first: Array, units: Array | slice, conditions: Array) -> Array:
            shared = jnp.broadcast_to(conditions, (agents, *conditions.shape))
            entries = jnp.concatenate([first[..., None], geometry[:, units], shared], -1)
            return entries * seen[:, units, None]

        everyone = blocks(jnp.ones((agents, agents)), slice(agents), allies)
        before_self = np.arange(agents - 1)[None] < np.arange(agents)[:, None]
        parts = (
            action_mask[:, FIRST_MOVE:FIRST_TARGET],
            blocks(action_mask[:, FIRST_TARGET:], battle.slots, enemies),
            jnp.where(before_self[..., None], everyone[:, :-1], everyone[:, 1:]),
            allies * battle.units.alive[:agents, None],
        )
        return jnp.hstack([jax.lax.collapse(part, 1) for part in parts])

    def teammates_in(self, observations: Array) -> Array:
        """[agents, agents]: who is in sight, going by the first entry of each ally block."""
        agents = self.tables.agents
        own_size = 1 + int(self.tables.shield[:agents].any()) + len(self.tables.map.types)
        block_size = 4 + own_size
        flags = observations[:, -own_size - (agents - 1) * block_size : -own_size : block_size] > 0
        return jnp.zeros((agents, agents), bool).at[~np.eye(agents, dtype=bool)].set(flags.ravel())

    def state(self, battle: Battle) -> Array:
        """SMAC's global state."""
        tables, agents = self.tables, self.tables.agents
        allies, enemies = self._conditions(battle)
        places = ((battle.units.positions - CENTRE) / PLAYABLE_SIZE).T
        charge = jnp.where(tables.is_healer, battle.units.energy, battle.units.cooldowns)
        charge /= tables.column(lambda unit: unit.cooldown_scale)
        allies = jnp.column_stack([allies[:, 0], charge[:agents], places[:agents], allies[:, 1:]])
        enemies = jnp.column_stack([enemies[:, 0], places[battle.slots], enemies[:, 1:]])
        parts = (
            allies * battle.units.alive[:agents, None],
            enemies * battle.units.alive[battle.slots, None],
            jax.nn.one_hot(battle.last_actions, self.num_actions),
        )
        return jnp.concatenate([part.ravel() for part in parts])

    def reward(self, before: Units, after: Units, won: Array) -> Array:
        """SMAC's scaled reward for damage, kills and a win."""
        tables = self.tables
        losses = before.health + before.shields - (after.health + after.shields) * after.alive
        earned = (losses + KILL_REWARD * ~after.alive) * (before.alive & tables.is_enemy)
        most = WIN_REWARD + ((tables.health + tables.shield + KILL_REWARD) * tables.is_enemy).sum()
        # SMAC takes the absolute value, so an enemy's healing also pays.
        return (jnp.abs(earned.sum()) + WIN_REWARD * won) * (FULL_RETURN / most)

    def _conditions(self, battle: Battle) -> tuple[Array, Array]:
        """Health, shield if that side has any, and type bits: of agents, and of enemy slots."""
        tables, agents, units = self.tables, self.tables.agents, battle.units
        bits = tables.column(lambda unit: [unit.name == name for name in tables.map.types])
        if tables.map.enemy_bits_reversed:
            bits[agents:] = bits[agents:, ::-1]
        health, shields = units.health / tables.health, units.shields / np.maximum(tables.shield, 1)

        def side(members: slice) -> Array:
            has_shields = tables.shield[members].any()
            return jnp.column_stack([health, *([shields] if has_shields else []), bits])

        return side(slice(agents))[:agents], side(slice(agents, None))[battle.slots]
