"""SMAX behind the contract."""

from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import EnvSpec, Sketch, TimeStep, require_step_limit
from jromance_envs.kernels import in_lanes
from jromance_envs.smax import original
from jromance_envs.smax.encoding import REWARD_SCALE, time_step
from jromance_envs.smax.maps import load_game
from jromance_envs.smax.rules import Battle, Rules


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
        return in_lanes(time_step, self.game)(before.health, battle)

    def disable(self, state: Battle, agent: Array) -> tuple[Battle, TimeStep]:
        """The same start with that agent out of the game."""
        battle = state._replace(health=state.health.at[agent].set(0))
        return battle, self.observe(battle, battle)

    def weaken(self, state: Battle, share: float) -> tuple[Battle, TimeStep]:
        """The same start with the team at that share of its health."""
        battle = state._replace(health=state.health.at[: self.game.num_allies].mul(share))
        return battle, self.observe(battle, battle)

    @property
    def action_names(self) -> list[str]:
        """In SMAX's order."""
        targets = (f"target {enemy}" for enemy in range(self.game.num_enemies))
        return ["north", "east", "south", "west", "stop", *targets]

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
