"""SMAC's maps."""

import difflib
import itertools
import re
from collections import Counter
from dataclasses import dataclass, replace

from jromance_envs.contract import EnvError, require_step_limit
from jromance_envs.smac_sim.units import UNITS, Unit

MAX_ARMY = 64
BAND, OPEN_GROUND = (7, 25), (2, 30)
Point = tuple[float, float]


@dataclass(frozen=True)
class Map:
    allies: tuple[Unit, ...]
    """In the order of their creation, which decides where they stand."""
    enemies: tuple[Unit, ...]
    max_steps: int
    walkable_y: tuple[int, int] = BAND
    walkable_x: tuple[int, int] = OPEN_GROUND
    enemy_bits_reversed: bool = False
    """SMAC's stalker-and-zealot maps number the enemy's types the other way round."""
    cut_corners: tuple[int, int] = (0, 0)
    """The cells that are missing along each side of the southern corners, and of the northern."""
    ally_points: tuple[Point, ...] = ((9, 16),)
    """One for the whole army, or one for each unit. The enemy marches to a place among them."""
    enemy_point: Point = (23, 16)

    def __post_init__(self) -> None:
        for side in (self.allies, self.enemies):
            if not any(unit.weapon for unit in side) or len(side) > MAX_ARMY:
                raise EnvError(f"an army needs an armed unit, and at most {MAX_ARMY} in all")
        if not all(unit.speed for unit in self.allies):
            raise EnvError("only an enemy can be a building")
        if len(self.ally_points) not in (1, len(self.allies)):
            raise EnvError("ally_points needs one point, or one for each ally")
        require_step_limit(self.max_steps)

    def lasting(self, max_steps: int | None) -> "Map":
        """The same map with another step limit, if one is given."""
        return self if max_steps is None else replace(self, max_steps=max_steps)

    @property
    def types(self) -> list[str]:
        """The names of the type bits, of which there are none if each army is of one kind."""
        if len(set(self.allies)) == len(set(self.enemies)) == 1:
            return []
        return sorted({unit.name for unit in self.allies + self.enemies})


def army(description: str) -> tuple[Unit, ...]:
    """Read "2 stalkers, 3 zealots"."""
    units: tuple[Unit, ...] = ()
    for part in description.lower().split(","):
        if not (match := re.fullmatch(r"\s*(\d{1,4})\s*([a-z]+(?: [a-z]+)?)\s*", part)):
            raise EnvError(f'an army reads like "2 stalkers, 3 zealots", not {description!r}')
        name = match[2].replace("colossi", "colossus")
        name = name if name in UNITS else name.removesuffix("s")
        if name not in UNITS:
            nearest = difflib.get_close_matches(name, UNITS, n=1, cutoff=0)[0]
            raise EnvError(f"unknown unit {match[2]!r}; did you mean {nearest!r}?")
        units += (UNITS[name],) * int(match[1])
    return units


def written(units: tuple[Unit, ...]) -> str:
    """The one spelling of an army that `army` reads back."""
    runs = itertools.groupby(unit.name for unit in units)
    return ", ".join(f"{len(list(run))} {name}" for name, run in runs)


def as_in_smac(plain: Map) -> Map:
    """SMAC's own map with these armies, or else `plain` with the type bits that SMAC would use."""
    sides = Counter(plain.allies), Counter(plain.enemies)
    for known in MAPS.values():
        if (Counter(known.allies), Counter(known.enemies)) == sides:
            return known
    return replace(plain, enemy_bits_reversed=plain.types == ["stalker", "zealot"])


def _mirror(description: str, max_steps: int, enemy_bits_reversed: bool = False) -> Map:
    units = army(description)
    return Map(units, units, max_steps, enemy_bits_reversed=enemy_bits_reversed)


def _marines(allies: int, enemies: int, max_steps: int) -> Map:
    return Map(army(f"{allies} marines"), army(f"{enemies} marines"), max_steps)


MMM, STALKERS = "7 marines, 2 marauders, 1 medivac", army("3 stalkers")
MAPS = {
    "3m": _marines(3, 3, 60),
    "8m": _marines(8, 8, 120),
    "25m": _marines(25, 25, 150),
    "5m_vs_6m": _marines(5, 6, 70),
    "8m_vs_9m": _marines(8, 9, 120),
    "10m_vs_11m": _marines(10, 11, 150),
    "27m_vs_30m": _marines(27, 30, 180),
    "2s3z": _mirror("2 stalkers, 3 zealots", 120, enemy_bits_reversed=True),
    "3s5z": _mirror("3 stalkers, 5 zealots", 150, enemy_bits_reversed=True),
    "3s5z_vs_3s6z": Map(
        army("3 stalkers, 5 zealots"), army("3 stalkers, 6 zealots"), 170, enemy_bits_reversed=True
    ),
    "3s_vs_3z": Map(STALKERS, army("3 zealots"), 150, OPEN_GROUND),
    "3s_vs_4z": Map(STALKERS, army("4 zealots"), 200, OPEN_GROUND),
    "3s_vs_5z": Map(STALKERS, army("5 zealots"), 250, OPEN_GROUND),
    "MMM": _mirror(MMM, 150),
    "MMM2": Map(army(MMM), army("8 marines, 3 marauders, 1 medivac"), 180),
    "1c3s5z": _mirror("1 colossus, 3 stalkers, 5 zealots", 180),
    "2m_vs_1z": Map(
        *(army("2 marines"), army("1 zealot"), 150, (5, 27), (5, 27)),
        cut_corners=(4, 4),
        ally_points=((13, 12), (19, 12)),
        enemy_point=(16, 19),
    ),
    "2s_vs_1sc": Map(
        *(army("2 stalkers"), army("1 spine crawler"), 300, (7, 25), (7, 21)),
        cut_corners=(0, 4),
        ally_points=((11.1208, 10.338), (16.976, 10.3662)),
        enemy_point=(14, 20),  # A building moves from the map's point to the nearest cell corner.
    ),
}
