"""SMAC's observations, state, action masks and reward, entry for entry.

Every array ends in an axis of lanes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import TimeStep
from jromance_envs.lanes import arranged, fold, one_hot
from jromance_envs.smac_sim.battle import Battle, Units, length
from jromance_envs.smac_sim.ground import is_walkable
from jromance_envs.smac_sim.rules import DIRECTIONS, FIRST_MOVE, FIRST_TARGET
from jromance_envs.smac_sim.tables import Tables

SIGHT, SHOOTING_RANGE = 9.0, 6.0
CENTRE, PLAYABLE_SIZE = 16.0, 28.0
KILL_REWARD, WIN_REWARD, FULL_RETURN = 10.0, 200.0, 20.0


class Side(NamedTuple):
    """The agents, or the enemies in the order of SMAC's slots."""

    alive: Array
    positions: Array
    """[2, units]"""
    conditions: list[Array]
    """Health, shield if that side has any, and type bits."""


class Sighting(NamedTuple):
    """A side as each agent finds it: [agents, units]."""

    offsets: Array
    """[2, agents, units]"""
    seen: Array
    in_range: Array


def time_step(tables: Tables, before: Units, battle: Battle) -> TimeStep:
    """The time step that a transition leads to."""
    agents, (allies, enemies) = tables.agents, _sides(tables, battle)
    of_allies, of_enemies = _sighting(allies, allies), _sighting(allies, enemies)
    # A side with only its medivac left is beaten.
    armed = battle.units.alive & ~tables.is_healer
    we_stand, they_stand = armed[:agents].any(0), armed[agents:].any(0)
    won, terminated = we_stand & ~they_stand, ~we_stand | ~they_stand
    action_mask = _action_mask(tables, allies, of_allies, of_enemies)
    observed = (
        action_mask[:, FIRST_MOVE:FIRST_TARGET],
        _blocks(action_mask[:, FIRST_TARGET:], enemies, of_enemies),
        _blocks(of_allies.seen, allies, of_allies),
        [one * allies.alive for one in allies.conditions],
    )
    return TimeStep(
        observations=arranged(_observation_layout, *observed),
        state=_state(tables, battle, allies, enemies),
        action_mask=action_mask,
        alive=allies.alive,
        visible=of_allies.seen & ~np.eye(agents, dtype=bool)[..., None],
        reward=_reward(tables, before, battle.units, won),
        terminated=terminated,
        truncated=~terminated & (battle.time >= tables.map.max_steps),
        won=won,
    )


def _sides(tables: Tables, battle: Battle) -> tuple[Side, Side]:
    agents, units = tables.agents, battle.units
    bits = tables.column(lambda unit: [unit.name == name for name in tables.map.types])
    if tables.map.enemy_bits_reversed:
        bits[agents:] = bits[agents:, ::-1]
    health, shields = units.health / tables.health, units.shields / np.maximum(tables.shield, 1)
    picks = one_hot(battle.slots - agents, len(battle.slots))

    def side(members: slice, listed: Callable[[Any], Array]) -> Side:
        own = [health, *([shields] if tables.shield[members].any() else []), *bits.T[..., None]]
        conditions = [listed(one[members]) for one in own]
        positions = jnp.stack([listed(axis[members]) for axis in units.positions])
        return Side(conditions[0] > 0, positions, conditions)

    return (
        side(slice(agents), lambda values: 1.0 * values),
        side(
            slice(agents, None), lambda values: fold(jnp.add, jnp.where(picks, values[None], 0.0))
        ),
    )


def _sighting(allies: Side, side: Side) -> Sighting:
    offsets = side.positions[:, None] - allies.positions[:, :, None]
    spans, both_alive = length(offsets), allies.alive[:, None] & side.alive[None]
    return Sighting(offsets, both_alive & (spans < SIGHT), both_alive & (spans <= SHOOTING_RANGE))


def _action_mask(tables: Tables, allies: Side, of_allies: Sighting, of_enemies: Sighting) -> Array:
    alive, targets, agents = allies.alive[:, None], of_enemies.in_range, tables.agents
    moves = is_walkable(tables, allies.positions[:, :, None] + DIRECTIONS.T[:, None, :, None])
    if (is_healer := tables.is_healer[:agents]).any():  # Its target actions name agents.
        patients = jnp.hstack([of_allies.in_range & ~is_healer[None], jnp.zeros_like(targets)])
        targets = jnp.where(is_healer[:, None], patients[:, : targets.shape[1]], targets)
    return jnp.hstack([~alive, alive, moves & alive, targets])


def _blocks(first: Array, side: Side, sighting: Sighting) -> list[Array]:
    """What each agent observes of each unit of a side, feature by feature."""
    between = sighting.offsets / SIGHT
    features = first, length(between), *between, *(one[None] for one in side.conditions)
    return [jnp.where(sighting.seen, one, 0.0) for one in features]


def _observation_layout(moves: Any, enemies: Any, allies: Any, own: Any) -> np.ndarray:
    teammates = np.stack(allies, -1)[~np.eye(len(moves), dtype=bool)]
    parts = moves, np.stack(enemies, -1), teammates, np.stack(own, -1)
    return np.hstack([part.reshape(len(moves), -1) for part in parts])


def _state(tables: Tables, battle: Battle, allies: Side, enemies: Side) -> Array:
    units = battle.units
    # The game shows a cooldown only once the attack is released.
    cooldowns = units.cooldowns * (units.shot_ages >= tables.wind_up)
    charge = jnp.where(tables.is_healer, units.energy, cooldowns)
    charge /= tables.column(lambda unit: unit.cooldown_scale)[:, None]

    def features(side: Side, *more: Array) -> list[Array]:
        places, (health, *rest) = (side.positions - CENTRE) / PLAYABLE_SIZE, side.conditions
        return [one * side.alive for one in (health, *more, *places, *rest)]

    def layout(allies: Any, enemies: Any, actions: Any) -> np.ndarray:
        return np.concatenate([np.stack(allies, -1), np.stack(enemies, -1), actions], axis=None)

    actions = one_hot(battle.last_actions, FIRST_TARGET + len(battle.slots))
    return arranged(layout, features(allies, charge[: tables.agents]), features(enemies), actions)


def _reward(tables: Tables, before: Units, after: Units, won: Array) -> Array:
    """SMAC's scaled reward for damage, kills and a win."""
    losses = before.health + before.shields - (after.health + after.shields) * after.alive
    earned = (losses + KILL_REWARD * ~after.alive) * (before.alive & tables.is_enemy)
    most = WIN_REWARD + ((tables.health + tables.shield + KILL_REWARD) * tables.is_enemy).sum()
    # SMAC takes the absolute value, so an enemy's healing also pays.
    return (jnp.abs(fold(jnp.add, earned[None])[0]) + WIN_REWARD * won) * (FULL_RETURN / most)
