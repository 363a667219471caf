"""Where the game puts an army that it creates at one point.

Each unit tries spots on a grid of its own radius, nearest first. At the eight nearest, it may be
nudged out of the units in its way. Those come in any order, so an army of mixed sizes has several
formations. This gives the starts that the replays of 3m, 8m and 2s3z show, and some of MMM2's.
"""

import functools
import itertools
import math

import numpy as np

from jromance_envs.smac_sim.units import Unit

SQUEEZE = 0.0615  # Units that touch overlap by this much.
FORMATIONS, NUDGES, NEAREST = 16, 2, 9


@functools.cache
def formations(units: tuple[Unit, ...]) -> np.ndarray:
    """[FORMATIONS, units, 2]: offsets from the point, in a fixed sample of the possible ways."""
    generator = np.random.default_rng(0)
    count = FORMATIONS if len({unit.radius for unit in units}) > 1 else 1
    drawn = [_formation(units, generator) for _ in range(count)]
    return np.broadcast_to(drawn, (FORMATIONS, len(units), 2))


def _formation(units: tuple[Unit, ...], generator: np.random.Generator) -> np.ndarray:
    places = np.zeros((len(units), 2))
    for number, unit in enumerate(units):
        placed = [other for other in range(number) if units[other].layer == unit.layer]
        others = places[placed]
        reaches = np.array([unit.radius + units[other].radius - SQUEEZE for other in placed])
        spots = _GRID * unit.radius
        spots[:NEAREST] = [
            _nudged(spot, others, reaches, unit.radius, generator) for spot in spots[:NEAREST]
        ]
        is_free = (np.hypot(*(spots.T[..., None] - others.T[:, None])) > reaches - 1e-6).all(1)
        places[number] = spots[is_free.argmax()]
    return places


def _nudged(
    spot: np.ndarray,
    others: np.ndarray,
    reaches: np.ndarray,
    most: float,
    generator: np.random.Generator,
) -> np.ndarray:
    for _ in range(NUDGES):
        spans = np.linalg.norm(spot - others, axis=1)
        if not len(touched := np.flatnonzero(spans < reaches - 1e-6)):
            break
        one = generator.choice(touched)
        if reaches[one] - spans[one] > most:
            break
        spot = others[one] + (spot - others[one]) * reaches[one] / spans[one]
    return spot


def _spot_order(spot: tuple[int, ...]) -> tuple[int, float]:
    """Nearest first; among equals, anticlockwise from the south."""
    x, y = spot
    return x * x + y * y, math.atan2(x, -y) % math.tau


_GRID = np.array(sorted(itertools.product(range(-24, 25), repeat=2), key=_spot_order), float)
