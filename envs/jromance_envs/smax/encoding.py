"""What SMAX's agents see, and what they are paid. Every array ends in an axis of lanes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import TimeStep
from jromance_envs.lanes import arranged, fold
from jromance_envs.smax.rules import (
    FIRST_ATTACK,
    STOP,
    Battle,
    Rules,
    distances,
    headings,
    of_type,
    offsets,
)

REWARD_SCALE = 10.0  # SMAX pays at most 2 an episode; the papers' settings assume SMAC's 20.


def time_step(game: Any, health_before: Array, battle: Battle) -> TimeStep:
    """The time step that a transition leads to."""
    allies, types = game.num_allies, battle.types
    alive, gaps = battle.alive[:allies], distances(battle.positions)[:allies]
    both_alive = alive[:, None] & battle.alive[None]
    seen = both_alive & (gaps < of_type(game.unit_type_sight_ranges, types[:allies, None]))
    in_range = both_alive & (gaps < of_type(game.unit_type_attack_ranges, types[:allies, None]))
    can_move, can_stop = jnp.repeat(alive[:, None], STOP, axis=1), jnp.ones_like(alive[:, None])
    losses = (health_before - battle.health) / of_type(game.unit_type_health, types)
    damage = fold(jnp.add, losses[None, allies:])[0] / game.num_enemies
    we_stand, they_stand = alive.any(0), battle.alive[allies:].any(0)
    won, terminated = we_stand & ~they_stand, ~we_stand | ~they_stand  # Both can fall in one step.

    units = _unit_features(game, battle)
    # SMAX's own `world_state` has raw positions, unbounded cooldowns and no clock.
    centred = [units[0], 2 * units[1] - 1, 2 * units[2] - 1, *units[3:]]
    shown, clock = [one * battle.alive for one in centred], battle.time / max(game.max_steps, 1)
    return TimeStep(
        observations=_observations(game, battle, units, seen),
        state=arranged(lambda shown, clock: np.append(np.stack(shown, 1), clock), shown, clock),
        action_mask=jnp.hstack([can_move, can_stop, in_range[:, allies:]]),
        alive=alive,
        visible=seen[:, :allies] & ~np.eye(allies, dtype=bool)[..., None],
        reward=REWARD_SCALE * (damage + game.won_battle_bonus * won),
        terminated=terminated,
        truncated=~terminated & (battle.time > game.max_steps),
        won=won,
    )


def _unit_features(game: Any, battle: Battle) -> list[Array]:
    """Health, x, y, cooldown and type bits, each with a row per unit."""
    types = battle.types
    return [
        battle.health / of_type(game.unit_type_health, types),
        *(battle.positions / Rules(game).map_size[..., None]),
        (battle.cooldowns / of_type(game.unit_type_weapon_cooldowns, types)).clip(0, 1),
        *(1.0 * (types == kind) for kind in range(game.unit_type_bits)),
    ]


def _observations(game: Any, battle: Battle, units: list[Array], seen: Array) -> Array:
    allies, count = seen.shape[:2]
    actions = np.where(np.arange(count) < allies, game.num_ally_actions, game.num_enemy_actions)
    attacks = battle.last_actions * (battle.last_actions >= FIRST_ATTACK) / (actions[:, None] - 1)
    sight = of_type(game.unit_type_sight_ranges, battle.types[:allies])
    relative = offsets(battle.positions)[:, :allies] / sight[None, :, None]
    shared = [one[None] for one in (*headings(battle.last_actions), attacks, *units[3:])]

    def layout(others: list[np.ndarray], own: list[np.ndarray]) -> np.ndarray:
        blocks = np.stack(others, -1)[~np.eye(allies, count, dtype=bool)]
        return np.hstack([blocks.reshape(allies, -1), np.stack(own, -1)])

    others = [one * seen for one in (units[0][None], *relative, *shared)]
    return arranged(layout, others, [(one * battle.alive)[:allies] for one in units])
