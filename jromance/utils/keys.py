"""Random streams. Each depends on a seed's number and a purpose, never on the seed's place."""

import zlib
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array


def seed_keys(seeds: Sequence[int], purpose: str) -> Array:
    """A key for each seed, for that purpose."""
    return _derive(np.array(seeds, np.uint32), np.uint32(zlib.crc32(purpose.encode())))


@jax.jit
def _derive(seeds: Array, purpose: Array) -> Array:
    return jax.vmap(lambda seed: jax.random.fold_in(jax.random.key(seed), purpose))(seeds)
