"""Stepping a battle with jaxmarl's own code."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jromance_envs.smax.rules import DIRECTIONS, FIRST_ATTACK, STOP, Battle, headings


def start(game: Any, key: Array) -> Battle:
    """A battle at its start, by JaxMARL's code."""
    battle = from_jaxmarl(game.reset(key)[1])
    size = jnp.array([[game.map_width], [game.map_height]])
    return battle._replace(destinations=size - battle.positions[:, game.num_allies :])


def advance(game: Any, battle: Battle, actions: Array, key: Array) -> Battle:
    """The battle one step on, by JaxMARL's code."""
    # `step` would reset by itself and lose the episode's last observation.
    by_name = dict(zip(game.agents, actions, strict=True))
    return from_jaxmarl(game.step_env(key, to_jaxmarl(game, battle), by_name)[1])


def from_jaxmarl(state: Any) -> Battle:
    """Our form of JaxMARL's state."""
    units = state.state
    along = (units.prev_movement_actions[:, None] * DIRECTIONS[None]).sum(-1)
    moves = jnp.where(along.max(1) > 0.5, along.argmax(1), STOP)
    return Battle(
        positions=units.unit_positions.T,
        health=units.unit_health,
        cooldowns=units.unit_weapon_cooldowns,
        types=units.unit_types.astype(int),
        last_actions=jnp.maximum(moves, units.prev_attack_actions),
        destinations=state.enemy_policy_state.default_target.T,
        time=jnp.int32(units.step),
    )


def to_jaxmarl(game: Any, battle: Battle) -> Any:
    """JaxMARL's form of our state."""
    from jaxmarl.environments.smax import heuristic_enemy, heuristic_enemy_smax_env, smax_env

    is_attack = battle.last_actions >= FIRST_ATTACK
    units = smax_env.State(
        unit_positions=battle.positions.T,
        unit_alive=battle.alive,
        unit_teams=game.teams.astype(float),
        unit_health=battle.health,
        unit_types=battle.types.astype(jnp.uint8),
        unit_weapon_cooldowns=battle.cooldowns,
        prev_movement_actions=headings(battle.last_actions).T,
        prev_attack_actions=battle.last_actions * is_attack,
        step=battle.time,
        done=jnp.bool_(False),
    )
    targets = jnp.where(is_attack, battle.last_actions - FIRST_ATTACK, -1)[game.num_allies :]
    enemies = heuristic_enemy.HeuristicPolicyState(battle.destinations.T, targets)
    return heuristic_enemy_smax_env.State(units, enemies)
