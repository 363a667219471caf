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

    def __post_init__(self) -> None:
        for side in (self.allies, self.enemies):
            if not any(unit.weapon for unit in side) or len(side) > MAX_ARMY:
                raise EnvError(f"an army needs an armed unit, and at most {MAX_ARMY} in all")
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
        if not (match := re.fullmatch(r"\s*(\d{1,4})\s*([a-z]+)\s*", part)):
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


MAPS = {
    "3m": _mirror("3 marines", 60),
    "8m": _mirror("8 marines", 120),
    "5m_vs_6m": Map(army("5 marines"), army("6 marines"), 70),
    "2s3z": _mirror("2 stalkers, 3 zealots", 120, enemy_bits_reversed=True),
    "3s_vs_3z": Map(army("3 stalkers"), army("3 zealots"), 150, OPEN_GROUND),
    "3s_vs_5z": Map(army("3 stalkers"), army("5 zealots"), 250, OPEN_GROUND),
    "MMM": _mirror("7 marines, 2 marauders, 1 medivac", 150),
    "1c3s5z": _mirror("1 colossus, 3 stalkers, 5 zealots", 180),
}
