"""Holding `smac-sim/3m` against episodes recorded in the real game, in PyMARL's batch layout."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.utils.jit import jit
from jromance_envs.smac_sim import MAPS, SmacSim
from jromance_envs.smac_sim.battle import Battle
from jromance_envs.smac_sim.encoding import CENTRE, PLAYABLE_SIZE

ENV = SmacSim(MAPS["3m"])
MARINE = MAPS["3m"].allies[0]
REPLAYED_STEPS = 14


class Episodes(NamedTuple):
    """[episodes, time, ...]. Units are the agents, then the enemy's slots."""

    positions: np.ndarray
    health: np.ndarray
    cooldowns: np.ndarray
    actions: np.ndarray
    last_actions: np.ndarray


def load(folder: Path) -> dict[str, np.ndarray]:
    with np.load(folder / "3m-episodes.npz") as arrays:
        return dict(arrays)


def decode(recorded: dict[str, np.ndarray]) -> Episodes:
    state, actions = recorded["state"], recorded["actions"][..., 0].astype(np.int32)
    allies = state[..., :12].reshape(*state.shape[:2], 3, 4)
    enemies = state[..., 12:21].reshape(*state.shape[:2], 3, 3)
    units = np.concatenate([allies[..., [0, 2, 3]], enemies], axis=2)
    return Episodes(
        positions=units[..., 1:].swapaxes(2, 3) * PLAYABLE_SIZE + CENTRE,
        health=units[..., 0] * MARINE.health,
        cooldowns=np.concatenate([allies[..., 1] * MARINE.cooldown_scale, 0 * allies[..., 1]], 2),
        actions=actions,
        last_actions=np.concatenate([np.full_like(actions[:, :1], -1), actions[:, :-1]], axis=1),
    )


def encoding_errors(recorded: dict[str, np.ndarray]) -> dict[str, float]:
    """Put the units where they were, and compare what we then observe with what SMAC did."""
    episodes, filled = decode(recorded), recorded["filled"][..., 0] > 0
    rows, times = np.nonzero(filled)
    now, before = (
        jax.tree.map(lambda leaf, when=when: leaf[rows, when], episodes)
        for when in (times, np.maximum(times - 1, 0))
    )
    observe = jax.vmap(lambda before, now: ENV.observe(_battle(before), _battle(now)))
    ours = jax.device_get(jit(observe)(before, now))
    # A unit within rounding of a range or of a cell's edge can fall on either side.
    observation_errors = np.abs(ours.observations - recorded["obs"][filled]).max((1, 2))
    later = times > 0
    return {
        "positions": len(rows),
        "observations_differ": int((observation_errors > 1e-4).sum()),
        "masks_differ": int(
            (ours.action_mask != recorded["avail_actions"][filled]).any((1, 2)).sum()
        ),
        "state_error": float(np.abs(ours.state - recorded["state"][filled]).max()),
        "reward_error": float(
            np.abs(ours.reward - recorded["reward"][rows, times - 1, 0])[later].max()
        ),
    }


def replay_errors(recorded: dict[str, np.ndarray]) -> dict[str, float]:
    """Play the recorded actions, putting the agents back in their recorded places after each."""
    episodes = decode(recorded)
    is_long = recorded["filled"][:, REPLAYED_STEPS, 0] > 0
    episodes = jax.tree.map(lambda leaf: leaf[is_long, : REPLAYED_STEPS + 1], episodes)
    keys = jax.random.split(jax.random.key(0), len(episodes.health))
    health, strays = jax.device_get(jit(jax.vmap(_replay))(episodes, keys))
    real = episodes.health[:, -1]
    errors = np.abs(health - real)
    return {
        "episodes": len(real),
        "agent_error": float(errors[:, :3].mean()),
        "enemy_error": float(errors[:, 3:].mean()),
        "enemy_total": float(health[:, 3:].sum(1).mean()),
        "real_enemy_total": float(real[:, 3:].sum(1).mean()),
        "position_error": float(np.nanmean(strays)),
    }


def _battle(moment: Episodes) -> Battle:
    battle, _ = ENV.reset(jax.random.key(0))
    units = battle.units._replace(
        positions=moment.positions, health=moment.health, cooldowns=moment.cooldowns
    )
    return Battle(units, jnp.arange(3, 6), moment.last_actions, battle.time)


def _replay(episode: Episodes, key: Array) -> tuple[Array, Array]:
    """Everyone's last hit points, and how far each agent strayed in each step (NaN if dead)."""
    battle, _ = ENV.reset(key)
    gaps = episode.positions[0, :, 3:, None] - battle.units.positions[:, None]
    slots = jnp.argmin((gaps**2).sum(0), axis=1)

    def step(battle: Battle, inputs: Any) -> tuple[Battle, Array]:
        actions, positions, health, key = inputs
        battle, _ = ENV.step(battle, actions, key)
        ours, is_there = battle.units.positions[:, :3], health[:3] > 0
        strays = jnp.linalg.norm(ours - positions[:, :3], axis=0)
        held = battle.units.positions.at[:, :3].set(
            jnp.where(is_there[None], positions[:, :3], ours)
        )
        battle = battle._replace(units=battle.units._replace(positions=held))
        return battle, jnp.where(is_there & battle.units.alive[:3], strays, jnp.nan)

    keys = jax.random.split(key, REPLAYED_STEPS)
    inputs = episode.actions[:-1], episode.positions[1:], episode.health[1:], keys
    battle, strays = jax.lax.scan(step, battle._replace(slots=slots), inputs)
    return battle.units.health[jnp.concatenate([jnp.arange(3), slots])], strays
