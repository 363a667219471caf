"""Tiny games with known answers."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp

from jromance.networks.policy import Decision, best_actions
from jromance_envs import EnvSpec, TimeStep

TINY = {"env": "games:Bridge", "preset": "smoke", "seeds": 2, "budget": 1}
TINY_FLAGS = [word for name, value in TINY.items() for word in (f"--{name}", str(value))]
WALK, STUMBLE, MASKED = range(3)


@dataclass(frozen=True)
class Bridge:
    """Two agents walk 5 steps. A stumble costs a little, but agent 1's at step 3 loses the game.

    A clean crossing returns `prize`. The third action is never available.
    """

    prize: float = 20.0

    @property
    def spec(self):
        return EnvSpec(2, 3, 6, 6, max_steps=5, return_scale=self.prize)

    def reset(self, key):
        return jnp.int32(0), self._timestep(jnp.int32(0), jnp.float32(0), jnp.bool_(False))

    def step(self, time, actions, key):
        fell = (time == 3) & (actions[1] != WALK)
        reward = self.prize * (((time == 4) & ~fell) - 0.002 * (actions != WALK).sum())
        return time + 1, self._timestep(time + 1, reward, fell)

    def _timestep(self, time, reward, fell):
        clock = jax.nn.one_hot(time, 6)
        return TimeStep(
            observations=jnp.stack([clock, clock]),
            state=clock,
            action_mask=jnp.array([[True, True, False]] * 2),
            alive=jnp.ones(2, bool),
            visible=~jnp.eye(2, dtype=bool),
            reward=reward,
            terminated=fell | (time == 5),
            truncated=jnp.bool_(False),
            won=time == 5,
        )


class Renewed(Bridge):
    """The bridge, in the version and with the scale of returns that a test has set."""

    changes: ClassVar[dict] = {}

    @property
    def spec(self):
        return replace(super().spec, **self.changes)


class Odd(Bridge):
    """Its state holds an array with no entries, and a random key."""

    def reset(self, key):
        time, timestep = super().reset(key)
        return {"time": time, "nothing": jnp.zeros((0, 2)), "key": key}, timestep

    def step(self, state, actions, key):
        time, timestep = super().step(state["time"], actions, key)
        return state | {"time": time, "key": key}, timestep


@dataclass(frozen=True)
class Fork:
    """Two agents pick a road, then take one step on it.

    If either picks the second, they take the long road, which pays 14 whatever they then do.
    The short road pays 20, unless one of them stumbles.
    """

    spec = EnvSpec(2, 2, 3, 3, max_steps=2, return_scale=20.0)

    def reset(self, key):
        return jnp.int32(0), self._timestep(jnp.int32(0), jnp.float32(0), jnp.bool_(False))

    def step(self, place, actions, key):
        is_over, is_second = place > 0, (actions == 1).any()
        reward = is_over * jnp.where(place == 2, 14.0, 20.0 * ~is_second)
        place = jnp.where(is_over, place, 1 + is_second)
        return place, self._timestep(place, reward, is_over)

    def _timestep(self, place, reward, is_over):
        sign = jax.nn.one_hot(place, 3)
        flags = jnp.ones((2, 2), bool), jnp.ones(2, bool), ~jnp.eye(2, dtype=bool)
        ending = is_over, jnp.bool_(False), reward > 0
        return TimeStep(jnp.stack([sign, sign]), sign, *flags, reward, *ending)


@dataclass(frozen=True)
class Wager:
    """For four steps, two agents see a coin. Each may call it, or pass for 0.6.

    A right call pays 1, and a wrong one costs 3.
    """

    spec = EnvSpec(2, 3, 2, 2, max_steps=4, return_scale=8.0, can_win=False)

    def reset(self, key):
        return self._toss(key, jnp.int32(0), jnp.float32(0))

    def step(self, state, actions, key):
        time, coin = state
        reward = jnp.where(actions == 2, 0.6, jnp.where(actions == coin, 1.0, -3.0)).sum()
        return self._toss(key, time + 1, reward)

    def _toss(self, key, time, reward):
        coin = jnp.int32(jax.random.bernoulli(key))
        shown = jnp.tile(0.25 * jax.nn.one_hot(coin, 2), (2, 1))
        flags = jnp.ones((2, 3), bool), jnp.ones(2, bool), ~jnp.eye(2, dtype=bool)
        ending = time == 4, jnp.bool_(False), jnp.bool_(False)
        return (time, coin), TimeStep(shown, jnp.array([coin, time / 4]), *flags, reward, *ending)


@dataclass(frozen=True)
class Scramble:
    """Three agents, random observations, masks, deaths and endings; a point for every step.

    An unavailable action costs 1000.
    """

    spec = EnvSpec(3, 4, 5, 2, max_steps=6, return_scale=6.0)

    def reset(self, key):
        return self._draw(key, jnp.int32(0), jnp.float32(0))

    def step(self, state, actions, key):
        time, mask = state
        return self._draw(key, time + 1, 1 - 1000.0 * (~mask[jnp.arange(3), actions]).sum())

    def _draw(self, key, time, reward):
        noise = jax.random.uniform(key, (3, 11))
        alive = noise[:, 9] > 0.25
        mask = ((noise[:, 5:9] > 0.4) & alive[:, None]).at[:, 2].set(True)
        terminated = (noise[0, 10] < 0.2) & (time > 0)
        return (time, mask), TimeStep(
            observations=noise[:, :5],
            state=jnp.array([time / 6, noise[1, 10]]),
            action_mask=mask,
            alive=alive,
            visible=jnp.zeros((3, 3), bool),
            reward=reward,
            terminated=terminated,
            truncated=~terminated & (time == 6),
            won=terminated & (noise[2, 10] < 0.5),
        )


@dataclass(frozen=True)
class Ordered:
    """A policy that prefers low-numbered actions."""

    def init(self):
        return jnp.int32(0)

    def act(self, params, memory, view, key):
        mask = view.action_mask
        preferences = jnp.broadcast_to(-jnp.arange(mask.shape[1], dtype=float), mask.shape)
        return memory + 1, Decision(best_actions(preferences, mask), preferences)


@dataclass(frozen=True)
class Gauges:
    """Three agents read six gauges for four steps. Only agent 1's mistakes cost anything."""

    spec = EnvSpec(3, 2, 6, 4, max_steps=4, return_scale=4.0)

    def reset(self, key):
        return jnp.int32(0), self._timestep(jnp.int32(0), jnp.float32(0), key)

    def step(self, time, actions, key):
        return time + 1, self._timestep(time + 1, 1.0 - actions[1], key)

    def _timestep(self, time, reward, key):
        readings = jax.random.uniform(key, (6,), minval=-0.1, maxval=0.1)
        return TimeStep(
            observations=jnp.stack([readings] * 3),
            state=jax.nn.one_hot(time, 4),
            action_mask=jnp.ones((3, 2), bool),
            alive=jnp.ones(3, bool),
            visible=~jnp.eye(3, dtype=bool),
            reward=reward,
            terminated=time == 4,
            truncated=jnp.bool_(False),
            won=jnp.bool_(False),
        )


@dataclass(frozen=True)
class Jumpy:
    """A policy that makes a mistake when gauge 4 reads over 0.7."""

    def init(self):
        return jnp.int32(0)

    def act(self, params, memory, view, key):
        preferences = jnp.column_stack([jnp.full(3, 0.7), view.observations[:, 4]])
        return memory, Decision(preferences.argmax(-1), preferences)
