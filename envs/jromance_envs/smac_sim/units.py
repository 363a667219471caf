"""StarCraft II's units, from the catalogues of game 4.10.

Times are game seconds of 16 ticks, and ranges are from edge to edge. The spine crawler's figures
are the game's well-known ones, and were not checked against a catalogue.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Weapon:
    damage: float
    period: float
    range: float
    scan_range: float
    """How far the scripted enemy looks for a target."""
    bonus: float = 0
    bonus_against: str = ""
    wind_up: float = 0
    pause: float = 0
    """How long an enemy stands after firing before it gives chase."""
    second_hit: float | None = None
    """The time from the first hit to a second one."""
    projectile_speed: float = math.inf
    hits_air: bool = False
    beam_length: float = 0
    """A beam sweeps this far, across the line of fire."""
    fires_at_will: bool = False
    """With no order to attack, an agent shoots what is in range, even as it walks."""


@dataclass(frozen=True)
class Healer:
    range: float
    scan_range: float
    rate: float
    energy_per_point: float
    start_energy: float
    max_energy: float
    energy_rate: float


@dataclass(frozen=True)
class Unit:
    name: str
    health: float
    shield: float
    armour: float
    radius: float
    speed: float
    traits: tuple[str, ...]
    """Bonuses name these. Also: biological (can be healed), flying, tall (it strides over
    others), and provoking (the enemy takes it for one of its attackers)."""
    cooldown_scale: float
    """SMAC's state divides the cooldown in ticks, or a healer's energy, by this."""
    weapon: Weapon | None = None
    healer: Healer | None = None
    enemy_speed: float | None = None
    """Where the scripted side's differs."""
    acceleration: float = math.inf
    regeneration: float = 0
    """The health that it regains in a second."""

    @property
    def layer(self) -> str:
        """Only units of one layer collide."""
        return next((trait for trait in ("flying", "tall") if trait in self.traits), "ground")


# fmt: off
UNITS = {unit.name: unit for unit in [
    Unit("marine", 45, 0, 0, 0.375, 2.25, ("light", "biological"), 15,
         Weapon(6, 0.8608, 5, 5.5, wind_up=0.05, pause=0.75, hits_air=True)),
    Unit("marauder", 125, 0, 1, 0.5625, 2.25, ("armoured", "biological"), 25,
         Weapon(10, 1.5, 6, 6.5, bonus=10, bonus_against="armoured", projectile_speed=20)),
    Unit("medivac", 150, 0, 1, 0.75, 2.75, ("armoured", "flying", "provoking"), 200,
         healer=Healer(4, 6, 9, 0.33, 50, 200, 0.5625), enemy_speed=2.5, acceleration=2.3125),
    Unit("stalker", 80, 80, 1, 0.625, 2.9531, ("armoured",), 35,
         Weapon(13, 1.87, 6, 6.5, bonus=5, bonus_against="armoured", wind_up=0.167, pause=0.5,
                projectile_speed=18.75, hits_air=True)),
    Unit("zealot", 100, 50, 1, 0.5, 2.25, ("light", "biological"), 22,
         Weapon(8, 1.2, 0.1, 5, pause=0.5, second_hit=0.28)),
    Unit("colossus", 200, 150, 1, 1.0, 2.25, ("armoured", "tall", "provoking"), 24,
         Weapon(10, 1.5, 7, 7.5, bonus=5, bonus_against="light", wind_up=0.083, pause=0.5,
                second_hit=0.125, beam_length=2.5, fires_at_will=True)),
    Unit("spine crawler", 300, 0, 2, 0.875, 0, ("armoured", "biological"), 30,
         Weapon(25, 1.85, 7, 7, bonus=5, bonus_against="armoured", wind_up=0.3332),
         regeneration=0.2734),
]}
# fmt: on
