"""Mixers turn the agents' values into the team's. Any leading axes are a batch."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.layers import dense, uniform
from jromance.networks.policy import values_of
from jromance.settings.stages import TeamSettings


class MixerInput(NamedTuple):
    values: Array
    """[..., agents, actions]"""
    actions: Array
    action_mask: Array
    state: Array
    budget_share: Array
    """The share of the attacker's budget that is left."""


class Mixer(nn.Module):
    settings: TeamSettings

    def read(self, inputs: MixerInput, size: int, name: str) -> Array:
        """A layer on the state and the budget.

        The budget has weights of its own that start at zero, so that a team trained with no
        attacker is exactly the standard one, and hardening starts from its values.
        """
        weights = self.param(f"{name}_budget", nn.initializers.zeros, (1, size))
        return dense(inputs.state, size, name) + inputs.budget_share[..., None] @ weights

    def hypernet(self, inputs: MixerInput, hidden_size: int, size: int, name: str) -> Array:
        """Two layers from the state and the budget to `size` numbers."""
        return dense(nn.relu(self.read(inputs, hidden_size, f"{name}_hidden")), size, name)


class Unmixed(Mixer):
    """Each agent's own value, [..., agents]."""

    def __call__(self, inputs: MixerInput) -> Array:
        return values_of(inputs.values, inputs.actions)


class Vdn(Mixer):
    """The sum (Sunehag et al., 2018)."""

    def __call__(self, inputs: MixerInput) -> Array:
        return values_of(inputs.values, inputs.actions).sum(-1)


class Qmix(Mixer):
    """A monotonic network whose weights come from the state (Rashid et al., 2018)."""

    @nn.compact
    def __call__(self, inputs: MixerInput) -> Array:
        values = values_of(inputs.values, inputs.actions)
        size, hypernet_size = self.settings.mixer_size, self.settings.hypernet_size
        first = jnp.abs(self.hypernet(inputs, hypernet_size, values.shape[-1] * size, "first"))
        mixed = (values[..., None] * first.reshape(*values.shape, size)).sum(-2)
        hidden = nn.elu(mixed + self.read(inputs, size, "first_bias"))
        second = jnp.abs(self.hypernet(inputs, hypernet_size, size, "second"))
        return (hidden * second).sum(-1) + self.hypernet(inputs, size, 1, "value")[..., 0]


class Qplex(Mixer):
    """The duplex dueling mixer, without attention (Wang et al., 2021)."""

    @nn.compact
    def __call__(self, inputs: MixerInput) -> Array:
        values = values_of(inputs.values, inputs.actions)
        agents, hypernet_size = values.shape[-1], self.settings.hypernet_size
        weights = jnp.abs(self.hypernet(inputs, hypernet_size, agents, "weights")) + 1e-10
        offsets = self.hypernet(inputs, hypernet_size, agents, "offsets")
        best = jnp.where(inputs.action_mask, inputs.values, -jnp.inf).max(-1)
        advantages = jax.lax.stop_gradient(weights * (values - best))
        return (weights * values + offsets + (self._importance(inputs) - 1) * advantages).sum(-1)

    def _importance(self, inputs: MixerInput) -> Array:
        *batch, agents, actions = inputs.values.shape
        joint_action = jax.nn.one_hot(inputs.actions, actions).reshape(*batch, -1)
        with_actions = inputs._replace(state=jnp.concatenate([inputs.state, joint_action], -1))
        keys = jnp.abs(self._by_head(inputs, 1, "keys")) + 1e-10
        gates = nn.sigmoid(self._by_head(inputs, agents, "agent_gates"))
        gates *= nn.sigmoid(self._by_head(with_actions, agents, "action_gates"))
        return (keys * gates).sum(-2)

    def _by_head(self, inputs: MixerInput, size: int, name: str) -> Array:
        """[..., heads, size], from a network for each head."""
        heads, hidden_size = self.settings.qplex_heads, self.settings.qplex_hidden_size
        by_head = (*inputs.state.shape[:-1], heads, -1)
        if not hidden_size:
            return self.read(inputs, heads * size, name).reshape(by_head)
        hidden = nn.relu(self.read(inputs, heads * hidden_size, f"{name}_hidden")).reshape(by_head)
        kernel = self.param(f"{name}_kernel", uniform(hidden_size), (hidden_size, heads * size))
        bias = self.param(f"{name}_bias", uniform(hidden_size), (heads * size,))
        outputs = jnp.einsum("...hi,iho->...ho", hidden, kernel.reshape(-1, heads, size))
        return outputs + jnp.broadcast_to(bias.reshape(heads, size), outputs.shape)
