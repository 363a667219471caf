"""SMAX behind the contract: what agents see, and what they are paid."""

from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import EnvSpec, Sketch, TimeStep, require_step_limit
from jromance_envs.smax import original
from jromance_envs.smax.maps import load_game
from jromance_envs.smax.rules import (
    FIRST_ATTACK,
    STOP,
    Battle,
    Rules,
    distances,
    headings,
    offsets,
)

REWARD_SCALE = 10.0  # SMAX pays at most 2 an episode; the papers' settings assume SMAC's 20.


@dataclass(frozen=True)
class Smax:
    map_name: str
    engine: Literal["fast", "jaxmarl"] = "fast"
    """Whose code resets and steps the battle. Both play the same game."""
    max_steps: int | None = None

    def __post_init__(self) -> None:
        if self.max_steps is not None:
            require_step_limit(self.max_steps)

    @property
    def game(self) -> Any:
        """JaxMARL's own game, which holds the constants."""
        if self.max_steps is None:
            return load_game(self.map_name)
        return load_game(self.map_name, self.max_steps - 1)

    @property
    def spec(self) -> EnvSpec:
        """The game's sizes, step limit and scale of returns."""
        game = self.game
        return EnvSpec(
            num_agents=game.num_allies,
            num_actions=game.num_ally_actions,
            observation_size=game.obs_size,
            state_size=len(game.all_agents) * len(game.own_features) + 1,
            max_steps=game.max_steps + 1,  # SMAX tests the limit before it counts the step.
            return_scale=2 * REWARD_SCALE,
            version=f"1 (jaxmarl {metadata.version('jaxmarl')})",
        )

    def reset(self, key: Array) -> tuple[Battle, TimeStep]:
        """The state and the first moment of a new episode."""
        is_fast = self.engine == "fast"
        battle = Rules(self.game).start(key) if is_fast else original.start(self.game, key)
        return battle, self.observe(battle, battle)

    def step(self, state: Battle, actions: Array, key: Array) -> tuple[Battle, TimeStep]:
        """The next state and moment, after `actions`: int[agents]."""
        if self.engine == "fast":
            rules = Rules(self.game)
            battle = rules.advance(state, actions, rules.draw_luck(key))
        else:
            battle = original.advance(self.game, state, actions, key)
        return battle, self.observe(state, battle)

    def observe(self, before: Battle, battle: Battle) -> TimeStep:
        """The time step that a transition leads to."""
        game, allies, types = self.game, self.game.num_allies, battle.types
        alive, enemies_alive = jnp.split(battle.alive, [allies])
        gaps = distances(battle.positions)[:allies]
        both_alive = alive[:, None] & battle.alive[None]
        seen = both_alive & (gaps < game.unit_type_sight_ranges[types[:allies], None])
        in_range = both_alive & (gaps < game.unit_type_attack_ranges[types[:allies], None])
        can_move = jnp.repeat(alive[:, None], STOP, axis=1)
        damage = ((before.health - battle.health) / game.unit_type_health[types])[allies:].mean()
        won = alive.any() & ~enemies_alive.any()  # Both sides can fall in one step.
        terminated = ~alive.any() | ~enemies_alive.any()

        units = self._unit_features(battle)
        # SMAX's own `world_state` has raw positions, unbounded cooldowns and no clock.
        centred = jnp.column_stack([units[:, 0], 2 * units[:, 1:3] - 1, units[:, 3:]])
        return TimeStep(
            observations=self._observations(battle, units, seen),
            state=jnp.append(centred * battle.alive[:, None], battle.time / max(game.max_steps, 1)),
            action_mask=jnp.column_stack([can_move, jnp.ones_like(alive), in_range[:, allies:]]),
            alive=alive,
            visible=seen[:, :allies] & ~jnp.eye(allies, dtype=bool),
            reward=REWARD_SCALE * (damage + game.won_battle_bonus * won),
            terminated=terminated,
            truncated=~terminated & (battle.time > game.max_steps),
            won=won,
        )

    def disable(self, state: Battle, agent: Array) -> tuple[Battle, TimeStep]:
        """The same start with that agent out of the game."""
        battle = state._replace(health=state.health.at[agent].set(0))
        return battle, self.observe(battle, battle)

    def weaken(self, state: Battle, share: float) -> tuple[Battle, TimeStep]:
        """The same start with the team at that share of its health."""
        battle = state._replace(health=state.health.at[: self.game.num_allies].mul(share))
        return battle, self.observe(battle, battle)

    def sketch(self, state: Battle, actions: Array) -> Sketch:
        """What a clip draws of this state and these actions."""
        game, rules, types = self.game, Rules(self.game), state.types
        letters = jnp.array([ord(name[0]) for name in game.unit_type_shorthands])
        return Sketch(
            corners=np.array([[0, 0], [game.map_width, game.map_height]]),
            positions=state.positions.T,
            radii=game.unit_type_radiuses[types],
            letters=letters[types],
            health=state.health / game.unit_type_health[types],
            targets=rules.targets(rules.with_enemy_actions(state, actions, jnp.zeros(len(types)))),
        )

    def _unit_features(self, battle: Battle) -> Array:
        """A row per unit: health, x, y, cooldown, type."""
        game, types = self.game, battle.types
        return jnp.column_stack(
            [
                battle.health / game.unit_type_health[types],
                (battle.positions / Rules(game).map_size).T,
                (battle.cooldowns / game.unit_type_weapon_cooldowns[types]).clip(0, 1),
                jax.nn.one_hot(types, game.unit_type_bits),
            ]
        )

    def _observations(self, battle: Battle, units: Array, seen: Array) -> Array:
        game, (allies, count) = self.game, seen.shape
        last_action = (
            np.where(np.arange(count) < allies, game.num_ally_actions, game.num_enemy_actions) - 1
        )
        attacks = battle.last_actions * (battle.last_actions >= FIRST_ATTACK) / last_action
        shared = jnp.column_stack([headings(battle.last_actions).T, attacks, units[:, 3:]])
        sight = game.unit_type_sight_ranges[battle.types[:allies]]
        relative = offsets(battle.positions)[:, :allies] / sight[None, :, None]
        blocks = (
            jnp.concatenate(
                [
                    jnp.broadcast_to(units[None, :, :1], (allies, count, 1)),
                    jnp.moveaxis(relative, 0, -1),
                    jnp.broadcast_to(shared, (allies, *shared.shape)),
                ],
                axis=-1,
            )
            * seen[..., None]
        )
        before_self = np.arange(count - 1)[None] < np.arange(allies)[:, None]
        others = jnp.where(before_self[..., None], blocks[:, :-1], blocks[:, 1:])
        own = (units * battle.alive[:, None])[:allies]
        return jnp.concatenate([others.reshape(allies, -1), own], axis=1)
