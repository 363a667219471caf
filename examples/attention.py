"""A network of one's own: `jromance train --network examples.attention:Attention`."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jromance.api import Network


class Layers(nn.Module):
    size: int
    actions: int

    @nn.compact
    def __call__(self, state, units, rest):
        own = nn.relu(nn.Dense(self.size)(rest))
        query = nn.Dense(self.size)(jnp.concatenate([own, state["heard"]]))
        tokens = nn.relu(nn.Dense(self.size)(units))
        # A unit that is out of sight is all zeros.
        weights = jax.nn.softmax(tokens @ query / self.size**0.5, where=(units != 0).any(1))
        heard = weights @ tokens
        hidden, _ = nn.GRUCell(self.size)(state["hidden"], jnp.concatenate([own, heard]))
        return {"hidden": hidden, "heard": heard}, nn.Dense(self.actions)(hidden)


class Attention(Network):
    """Attends to the units in view. An observation starts with their entries, as in SMAX."""

    def __init__(self, spec, settings, unit_size: int = 13):
        self.units, self.unit_size = spec.observation_size // unit_size, unit_size
        self.layers = Layers(settings.hidden_size, spec.num_actions)

    def initial_state(self):
        return {"hidden": jnp.zeros(self.layers.size), "heard": jnp.zeros(self.layers.size)}

    def init_params(self, key, inputs):
        return self.layers.init(key, self.initial_state(), *self._split(inputs))

    def step(self, params, state, inputs):
        return self.layers.apply(params, state, *self._split(inputs))

    def _split(self, inputs):
        """Each unit's entries with its number, which actions refer to, and the other inputs."""
        units, rest = jnp.split(inputs, [self.units * self.unit_size])
        units = units.reshape(self.units, self.unit_size)
        numbers = jnp.eye(self.units) * (units != 0).any(1, keepdims=True)
        return jnp.hstack([units, numbers]), rest
