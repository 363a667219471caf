"""Timing an environment alone, under random play."""

import statistics
import time
from typing import Any

import jax
from jax import Array

from jromance.compiling import jit
from jromance.learners.policy import best_actions
from jromance.runs.environments import make_env
from jromance.settings.presets import Values

GAMES, STEPS = 32, 1024  # As many games as a seed plays in training.
EPISODE_STEPS = 32


def time_stepping(settings: Values, seeds: int, repeats: int) -> tuple[float, float]:
    """The median steps per second, and the compile time."""
    env = make_env(settings, settings).env

    def step(carry: Any, key: Array) -> tuple[Any, Any]:
        state, timestep = carry
        mask = timestep.action_mask
        after = env.step(state, best_actions(jax.random.uniform(key, mask.shape), mask), key)
        # The result depends on every field, so that the compiler can skip none.
        return after, sum(leaf.sum() for leaf in jax.tree.leaves(after[1]))

    def episode(key: Array) -> Array:
        return jax.lax.scan(step, env.reset(key), jax.random.split(key, EPISODE_STEPS))[1].sum()

    keys = jax.random.split(jax.random.key(0), (STEPS // EPISODE_STEPS, GAMES * seeds))
    started = time.perf_counter()
    play = jit(lambda keys: jax.lax.map(jax.vmap(episode), keys)).lower(keys).compile()
    compile_seconds = time.perf_counter() - started
    speeds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        play(keys).block_until_ready()
        speeds.append(STEPS * GAMES * seeds / (time.perf_counter() - started))
    return statistics.median(speeds[1:]), compile_seconds
