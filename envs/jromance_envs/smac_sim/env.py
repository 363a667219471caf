"""The simulator behind the contract."""

import functools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jromance_envs.contract import EnvSpec, Sketch, TimeStep
from jromance_envs.kernels import in_lanes
from jromance_envs.smac_sim import rules
from jromance_envs.smac_sim.battle import Battle
from jromance_envs.smac_sim.encoding import FULL_RETURN, time_step
from jromance_envs.smac_sim.maps import BAND, MAPS, OPEN_GROUND, Map, army, as_in_smac
from jromance_envs.smac_sim.start import start
from jromance_envs.smac_sim.tables import Tables

VERSION = "2"
CHECKED_MAPS = ("3m", "8m", "5m_vs_6m", "2s3z", "3s5z", "3s_vs_3z", "MMM2")
"""Those on which docs/fidelity.md finds an error of at most 15 points."""
UNCHECKED = "this map is not checked against StarCraft II"
LETTERS = {"marauder": "M", "medivac": "+", "spine crawler": "#"}  # Others go by their initials.


@dataclass(frozen=True)
class SmacSim:
    map: Map
    former_versions = ("1",)

    @property
    def caveat(self) -> str | None:
        """What every result must say, unless the real game vouches for this map."""
        checked = (MAPS[name].lasting(self.map.max_steps) for name in CHECKED_MAPS)
        return None if self.map in checked else UNCHECKED

    @functools.cached_property
    def tables(self) -> Tables:
        """The map's units, as arrays."""
        return Tables(self.map)

    @functools.cached_property
    def spec(self) -> EnvSpec:
        """The game's sizes, step limit and scale of returns."""
        _, first = jax.eval_shape(self.reset, jax.random.key(0))
        agents, actions = first.action_mask.shape
        sizes = first.observations.shape[1], first.state.size
        return EnvSpec(agents, actions, *sizes, self.map.max_steps, FULL_RETURN, version=VERSION)

    def reset(self, key: Array) -> tuple[Battle, TimeStep]:
        """The state and the first moment of a new episode."""
        battle = start(self.tables, key)
        return battle, self.observe(battle, battle)

    def step(self, state: Battle, actions: Array, key: Array) -> tuple[Battle, TimeStep]:
        """The next state and moment, after `actions`: int[agents]."""
        battle = rules.advance(self.tables, state, actions, key)
        return battle, self.observe(state, battle)

    def observe(self, before: Battle, battle: Battle) -> TimeStep:
        """The time step that a transition leads to."""
        return in_lanes(time_step, self.tables.in_lanes)(before.units, battle)

    def disable(self, state: Battle, agent: Array) -> tuple[Battle, TimeStep]:
        """The same start with that agent out of the game."""
        return self._with_health(state, jnp.arange(len(self.tables.units)) != agent)

    def weaken(self, state: Battle, share: float) -> tuple[Battle, TimeStep]:
        """The same start with the team at that share of its health."""
        return self._with_health(state, np.where(self.tables.is_enemy, 1, np.float32(share)))

    def _with_health(self, state: Battle, shares: ArrayLike) -> tuple[Battle, TimeStep]:
        battle = state._replace(units=state.units._replace(health=state.units.health * shares))
        return battle, self.observe(battle, battle)

    @property
    def action_names(self) -> list[str]:
        """In SMAC's order. A target is an enemy, or for a healer an ally."""
        names = ["no-op", "stop", "north", "south", "east", "west"]
        return names + [f"target {slot}" for slot in range(self.spec.num_actions - len(names))]

    def sketch(self, state: Battle, actions: Array) -> Sketch:
        """What a clip draws of this state and these actions."""
        tables = self.tables
        units = in_lanes(rules.give_orders, tables.in_lanes)(state, actions)
        return Sketch(
            corners=tables.bounds.T,
            positions=units.positions.T,
            radii=tables.radius,
            letters=np.array([ord(LETTERS.get(unit.name, unit.name[0])) for unit in tables.units]),
            health=units.health / tables.health,
            targets=units.targets,
            shields=jnp.where(tables.shield > 0, units.shields / np.maximum(tables.shield, 1), -1),
        )


def named_map(name: str, max_steps: int | None = None) -> SmacSim:
    """The simulator on one of SMAC's maps, perhaps with another step limit."""
    return SmacSim(MAPS[name].lasting(max_steps))


def custom_map(
    allies: str,
    enemies: str,
    max_steps: int | None = None,
    open_ground: bool | None = None,
    like_smac: bool = True,
) -> SmacSim:
    """A battle between two armies, each written like "2 stalkers, 3 zealots"."""
    battle_map = Map(army(allies), army(enemies), max_steps=150)
    battle_map = as_in_smac(battle_map) if like_smac else battle_map
    if open_ground is not None:
        ground, own = OPEN_GROUND if open_ground else BAND, battle_map
        battle_map = Map(own.allies, own.enemies, own.max_steps, ground)
        battle_map = replace(battle_map, enemy_bits_reversed=own.enemy_bits_reversed)
    return SmacSim(battle_map.lasting(max_steps))
