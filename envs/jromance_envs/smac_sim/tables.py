"""A map as constant arrays, with a row per unit: agents by id, then enemies as created.

Times here are ticks, and speeds are per tick.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jromance_envs.smac_sim.formation import FORMATIONS, formations
from jromance_envs.smac_sim.maps import Map
from jromance_envs.smac_sim.units import Healer, Unit, Weapon

TICKS_PER_SECOND, TICKS_PER_STEP = 16, 8
TICKS_PER_BEAT = 2  # The rules run once a beat. Cooldowns and shots keep their own ticks.
NEVER = 10_000
UNARMED, NO_HEALER = Weapon(0, 0, 0, 0), Healer(0, 0, 0, 1, 0, 0, 0)


class Tables:
    def __init__(self, map: Map) -> None:
        units = [*sorted(map.allies, key=lambda unit: unit.name), *map.enemies]
        self.map, self.units, self.agents = map, units, len(map.allies)
        self.is_enemy = np.arange(len(units)) >= self.agents
        self.ally_spawns = _ally_spawns(map).swapaxes(1, 2).astype(np.float32)
        """[formations, 2, agents]"""
        self.enemy_offsets = formations(map.enemies).swapaxes(1, 2).astype(np.float32)
        self.bounds = np.array([map.walkable_x, map.walkable_y], np.float32)
        self._read_bodies(units)
        self._read_weapons(units)

    @functools.cached_property
    def in_lanes(self) -> "Tables":
        """The same, with a last axis that broadcasts over a batch of battles."""
        wide = copy.copy(self)
        for name, value in vars(self).items():
            setattr(wide, name, value[..., None] if isinstance(value, np.ndarray) else value)
        return wide

    def column(self, read: Callable[[Unit], Any]) -> np.ndarray:
        """One property of every unit, as an array."""
        values = np.array([read(unit) for unit in self.units])
        return values if values.dtype == bool else values.astype(np.float32)

    def _read_bodies(self, units: list[Unit]) -> None:
        column = self.column
        self.health, self.shield = column(lambda u: u.health), column(lambda u: u.shield)
        self.armour, self.radius = column(lambda u: u.armour), column(lambda u: u.radius)
        speeds = column(lambda u: u.speed), column(lambda u: u.enemy_speed or u.speed)
        self.speed = np.where(self.is_enemy, speeds[1], speeds[0]) / TICKS_PER_SECOND
        self.acceleration = column(lambda u: min(u.acceleration / TICKS_PER_SECOND**2, NEVER))
        self.regeneration = column(lambda u: u.regeneration / TICKS_PER_SECOND)
        self.opposed = self.is_enemy[:, None] != self.is_enemy[None]
        self.edges = self.radius[:, None] + self.radius[None]
        layers = np.array([unit.layer for unit in units])
        self.collides = (layers[:, None] == layers[None]) & ~np.eye(len(units), dtype=bool)

    def _read_weapons(self, units: list[Unit]) -> None:
        def weapon(read: Callable[[Weapon], Any]) -> np.ndarray:
            return self.column(lambda unit: read(unit.weapon or UNARMED))

        def healer(read: Callable[[Healer], Any]) -> np.ndarray:
            return self.column(lambda unit: read(unit.healer or NO_HEALER))

        def ticks(read: Callable[[Weapon], float]) -> np.ndarray:
            return weapon(lambda weapon: read(weapon) * TICKS_PER_SECOND)

        self.is_healer = self.column(lambda unit: unit.healer is not None)
        self.can_target = self.column(lambda one: [_can_target(one, other) for other in units])
        self.can_target &= self.opposed != self.is_healer[:, None]
        self.damage = self.column(lambda one: [_damage(one, other) for other in units])
        armoured = np.where(self.can_target, self.damage - self.armour, NEVER)
        self.least_damage = np.maximum(armoured.min(1), 0)
        self.range = weapon(lambda w: w.range) + healer(lambda h: h.range)
        self.scan_range = weapon(lambda w: w.scan_range) + healer(lambda h: h.scan_range)
        self.period = weapon(lambda w: w.period * TICKS_PER_SECOND)
        self.wind_up = np.ceil(ticks(lambda w: w.wind_up))
        # An agent's orders keep coming, and each cuts its pause short.
        self.pause = (self.wind_up + ticks(lambda w: w.pause)) * self.is_enemy
        self.second_hit = np.ceil(ticks(lambda w: w.second_hit or 0))
        self.ticks_per_distance = weapon(lambda w: TICKS_PER_SECOND / w.projectile_speed)
        self.beam_length = weapon(lambda w: w.beam_length)
        self.is_instant = (self.ticks_per_distance == 0) & (self.beam_length == 0)
        self.fires_at_will = weapon(lambda w: w.fires_at_will) & ~self.is_enemy
        self.is_provoking = self.column(lambda unit: "provoking" in unit.traits)
        self.heal_rate = healer(lambda h: h.rate / TICKS_PER_SECOND)
        self.energy_per_point = healer(lambda h: h.energy_per_point)
        self.start_energy = healer(lambda h: h.start_energy)
        self.max_energy = healer(lambda h: h.max_energy)
        self.energy_rate = healer(lambda h: h.energy_rate / TICKS_PER_SECOND)


def _ally_spawns(map: Map) -> np.ndarray:
    """[formations, agents, 2]. SMAC numbers the agents by type, then by x, then by y."""
    points = np.array(map.ally_points, float)
    offsets = formations(map.allies) if len(points) == 1 else np.zeros((FORMATIONS, 1, 2))
    names = [unit.name for unit in map.allies]
    return np.array(
        [places[np.lexsort((*places.round(4).T[::-1], names))] for places in points + offsets]
    )


def _can_target(unit: Unit, other: Unit) -> bool:
    if unit.weapon is None:
        return "biological" in other.traits
    return unit.weapon.hits_air or "flying" not in other.traits


def _damage(unit: Unit, other: Unit) -> float:
    weapon = unit.weapon or UNARMED
    return weapon.damage + weapon.bonus * (weapon.bonus_against in other.traits)
