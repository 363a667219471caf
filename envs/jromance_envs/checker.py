"""The contract, as a function that anyone can run on their own environment."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import (
    Env,
    EnvError,
    EnvSpec,
    HostedEnv,
    TimeStep,
    run_in,
    running,
)


def check_env(env: Env, *, episodes: int = 16, seed: int = 0) -> None:
    """Play random episodes and raise `EnvError` at the first breach of the contract."""
    check_shapes(env)
    episodes = min(episodes, env.capacity) if isinstance(env, HostedEnv) else episodes
    keys = jax.random.split(jax.random.key(seed), episodes)
    play = jax.jit(jax.vmap(lambda key: _random_episode(env, key)))
    with running(env):
        steps = jax.device_get(run_in(env, lambda: play(keys)))
    _require(steps.done.any(axis=1).all(), "an episode outlasts spec.max_steps")
    _require(not steps.done[:, 0].any(), "reset returns a finished episode")
    _require((steps.reward[:, 0] == 0).all(), "reset returns a reward other than 0")

    in_episode = np.cumsum(steps.done, axis=1) - steps.done == 0
    steps = jax.tree.map(lambda values: values[in_episode], steps)
    for name, values in steps._asdict().items():
        _require(values is None or np.isfinite(values).all(), f"{name} is not finite")
    _require(steps.action_mask.any(axis=-1).all(), "an agent has no available action")
    _require(not (steps.terminated & steps.truncated).any(), "a step is terminated and truncated")
    _require(not (steps.won & ~steps.terminated).any(), "a step is won but not terminated")
    _require(env.spec.can_win or not steps.won.any(), "a step is won but spec.can_win is false")


def check_shapes(env: Env) -> None:
    """The part of `check_env` that needs no compiling: types, shapes and dtypes."""
    spec = getattr(env, "spec", None)
    if not isinstance(spec, EnvSpec):
        raise EnvError("the environment needs a `spec` attribute that is an EnvSpec")
    _require(spec.return_scale > 0, "spec.return_scale must be positive")
    key = jax.random.key(0)
    first = jax.eval_shape(env.reset, key)
    _check_timestep(first, spec, "reset")
    later = jax.eval_shape(env.step, first[0], jnp.zeros(spec.num_agents, jnp.int32), key)
    _check_timestep(later, spec, "step")
    _require(layout(first) == layout(later), "reset and step differ in shapes or dtypes")


def _check_timestep(result: Any, spec: EnvSpec, source: str) -> None:
    is_pair = isinstance(result, tuple) and len(result) == 2
    _require(is_pair and isinstance(result[1], TimeStep), f"{source} must return (state, TimeStep)")
    agents = spec.num_agents
    expected = {
        "observations": ("float32", (agents, spec.observation_size)),
        "state": ("float32", (spec.state_size,)),
        "action_mask": ("bool", (agents, spec.num_actions)),
        "alive": ("bool", (agents,)),
        "visible": ("bool", (agents, agents)),
        "reward": ("float32", ()),
        "terminated": ("bool", ()),
        "truncated": ("bool", ()),
        "won": ("bool", ()),
    }
    for name, (dtype, shape) in expected.items():
        found = getattr(result[1], name)
        _require(
            (found.dtype, found.shape) == (dtype, shape),
            f"{source} gives {name} as {found.dtype}{list(found.shape)}, not {dtype}{list(shape)}",
        )


def _random_episode(env: Env, key: Array) -> TimeStep:
    def step(carry: tuple[Any, TimeStep], key: Array) -> tuple[tuple[Any, TimeStep], TimeStep]:
        state, timestep = carry
        action_key, step_key = jax.random.split(key)
        actions = jax.random.categorical(action_key, jnp.log(timestep.action_mask))
        return env.step(state, actions, step_key), timestep

    reset_key, key = jax.random.split(key)
    keys = jax.random.split(key, env.spec.max_steps + 1)
    return jax.lax.scan(step, env.reset(reset_key), keys)[1]


def layout(tree: Any) -> Any:
    """A tree's structure, and each leaf's shape and dtype."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]


def _require(holds: bool | np.bool_, breach: str) -> None:
    if not holds:
        raise EnvError(f"the environment breaks the contract: {breach}")
