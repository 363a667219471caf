"""`jax.random.split`, `fold_in` and `uniform`, bit for bit, for the draws of every step.

On a CPU, JAX runs the rounds of its generator as a loop of tiny kernels, which takes a quarter of
a rollout. Written out, and in lanes, they are one kernel.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.kernels import in_lanes

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
PARITY, ONE_AS_BITS = np.uint32(0x1BD11BDA), np.uint32(0x3F800000)


def split(key: Array, count: int = 2) -> Array:
    """`count` new keys, as `jax.random.split` gives them."""
    words = jnp.stack(in_lanes(_counted, count)(jax.random.key_data(key)), -1)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def fold_in(key: Array, number: Array) -> Array:
    """A key for that number, as `jax.random.fold_in` gives it."""
    words = jnp.concatenate(in_lanes(_threefry)(jax.random.key_data(key), jnp.uint32(number)[None]))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def uniform(key: Array, shape: tuple[int, ...]) -> Array:
    """Numbers from 0 to 1, as `jax.random.uniform` gives them."""
    high, low = in_lanes(_counted, math.prod(shape))(jax.random.key_data(key))
    return (((high ^ low) >> 9 | ONE_AS_BITS).view(jnp.float32) - 1).reshape(shape)


def _counted(count: int, words: Array) -> tuple[Array, Array]:
    return _threefry(words, jnp.arange(count, dtype=jnp.uint32)[:, None])


def _threefry(words: Array, counters: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011), for counters [count, lanes]."""
    schedule = words[:1], words[1:], words[:1] ^ words[1:] ^ PARITY
    high, low = schedule[0], counters + schedule[1]
    for block in range(1, 6):
        for bits in ROTATIONS[(block - 1) % 2]:
            high += low
            low = (low << bits | low >> (32 - bits)) ^ high
        high, low = high + schedule[block % 3], low + schedule[(block + 1) % 3] + block
    return high, low
