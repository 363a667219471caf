"""An environment of one's own: `jromance train --env examples.relay:Relay`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jromance_envs import EnvSpec, TimeStep


@dataclass(frozen=True)
class Relay:
    """Two agents repeat a signal. They win if at most one round goes wrong."""

    rounds: int = 6

    @property
    def spec(self):
        sizes = {"num_agents": 2, "num_actions": 3, "observation_size": 3, "state_size": 5}
        return EnvSpec(**sizes, max_steps=self.rounds, return_scale=self.rounds)

    def reset(self, key):
        return self._round(key, time=jnp.int32(0), slips=jnp.int32(0), reward=jnp.float32(0))

    def step(self, state, actions, key):
        signal, time, slips = state
        is_right = (actions == signal).all()
        return self._round(key, time + 1, slips + ~is_right, jnp.float32(is_right))

    def _round(self, key, time, slips, reward):
        signal = jax.random.randint(key, (), 0, 3)
        shown, is_over = jax.nn.one_hot(signal, 3), time == self.rounds
        return (signal, time, slips), TimeStep(
            observations=jnp.stack([shown, shown]),
            state=jnp.append(shown, jnp.array([time, slips]) / self.rounds),
            action_mask=jnp.ones((2, 3), bool),
            alive=jnp.ones(2, bool),
            visible=~jnp.eye(2, dtype=bool),
            reward=reward,
            terminated=is_over,
            truncated=jnp.bool_(False),
            won=is_over & (slips <= 1),
        )
