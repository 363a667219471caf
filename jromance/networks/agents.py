"""The recurrent Q-network that all agents share, and greedy play with it."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks import gru
from jromance.networks.layers import apply, dense, uniform
from jromance.networks.policy import Decision, View, best_actions
from jromance.settings.stages import TeamSettings
from jromance_envs import EnvSpec


class Agent(nn.Module):
    hidden_size: int
    num_actions: int

    @nn.compact
    def __call__(
        self, hidden: Array, inputs: Array, keep: Array | None = None
    ) -> tuple[Array, Array]:
        """GRU outputs and Q-values: of one step or, given `keep`, of a sequence (see `gru`)."""
        size = self.hidden_size
        projected = dense(nn.relu(dense(inputs, size, "encoder")), 3 * size, "gru_input")
        kernel = self.param("gru_kernel", uniform(size), (size, 3 * size))
        bias = self.param("gru_bias", uniform(size), (3 * size,))
        if keep is None:
            outputs, _ = gru.cell(kernel, bias, hidden, projected)
        else:
            outputs = gru.unroll(kernel, bias, hidden, projected, keep)
        return outputs, dense(outputs, self.num_actions, "head")


@dataclass(frozen=True)
class GreedyAgents:
    """The policy of a Q-learning team. Its params are the team's: {"agent": ..., "mixer": ...}."""

    spec: EnvSpec
    settings: TeamSettings
    is_decentralised = True  # An agent's values depend on no other's observation.

    @property
    def network(self) -> Agent:
        return Agent(self.settings.hidden_size, self.spec.num_actions)

    def init_params(self, key: Array) -> Any:
        observations = jnp.zeros((self.spec.num_agents, self.spec.observation_size))
        inputs = self._inputs(observations, jnp.zeros(self.spec.num_agents, int))
        return self.network.init(key, self.init(), inputs)["params"]

    def init(self) -> Array:
        return jnp.zeros((self.spec.num_agents, self.settings.hidden_size))

    def act(self, params: Any, memory: Array, view: View, key: Array) -> tuple[Array, Decision]:
        inputs = self._inputs(view.observations, self._last_actions(view))
        memory, values = apply(self.network, params["agent"], memory, inputs)
        return memory, Decision(best_actions(values, view.action_mask), values)

    def replay(self, params: Any, memory: Array, views: View, done: Array) -> Array:
        """The Q-values [time, windows, agents, actions] that `act` would give along windows."""
        time, windows, agents = views.last_chosen.shape
        inputs = self._inputs(views.observations, self._last_actions(views))
        _, values = apply(
            self.network,
            params["agent"],
            memory.reshape(windows * agents, -1),
            inputs.reshape(time, windows * agents, -1),
            jnp.repeat(1.0 - done, agents, axis=1)[..., None],
        )
        return values.reshape(time, windows, agents, -1)

    def _last_actions(self, view: View) -> Array:
        return view.last_executed if self.settings.last_action == "executed" else view.last_chosen

    def _inputs(self, observations: Array, last_actions: Array) -> Array:
        agents = self.spec.num_agents
        identities = jnp.broadcast_to(jnp.eye(agents), (*last_actions.shape, agents))
        last = jax.nn.one_hot(last_actions, self.spec.num_actions)
        return jnp.concatenate([observations, last, identities], axis=-1)
