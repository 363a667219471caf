"""Greedy play with one network that all agents share."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.base import Network
from jromance.networks.policy import Decision, View, best_actions
from jromance.utils.types import Memory, Params
from jromance_envs import EnvSpec


@dataclass(frozen=True)
class Agents:
    """The policy of a trained team. Its params are the team's, with the network's under "agent"."""

    spec: EnvSpec
    """The game's."""
    network: Network
    """The one that all agents share."""
    last_action: str = "executed"
    """Which one an agent is told: "executed" or "chosen"."""
    is_decentralised = True  # An agent's outputs depend on no other's observation.

    def init_params(self, key: Array) -> Params:
        """New weights for the network."""
        spec = self.spec
        inputs = jnp.zeros(spec.observation_size + spec.num_actions + spec.num_agents)
        return self.network.init_params(key, inputs)

    def init(self) -> Memory:
        """The memory at an episode's start, with a row per agent."""
        return jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (self.spec.num_agents, *jnp.shape(leaf))),
            self.network.initial_state(),
        )

    def act(
        self, params: Params, memory: Memory, view: View, key: Array
    ) -> tuple[Memory, Decision]:
        """The next memory, and each agent's best available action."""
        memory, values = self.network.step_rows(params["agent"], memory, self._inputs(view))
        return memory, Decision(best_actions(values, view.action_mask), values)

    def unroll(self, params: Params, memory: Memory, views: View, done: Array) -> Array:
        """The preferences [time, windows, agents, actions] that `act` would give along windows.

        `memory` [windows, agents, ...] is that at their start, and `done` is [time, windows].
        """
        time, windows, agents = views.last_chosen.shape
        values = self.network.unroll(
            params["agent"],
            jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), memory),
            self._inputs(views).reshape(time, windows * agents, -1),
            jnp.repeat(done, agents, axis=1),
        )
        return values.reshape(time, windows, agents, -1)

    def _inputs(self, view: View) -> Array:
        agents = self.spec.num_agents
        actions = view.last_executed if self.last_action == "executed" else view.last_chosen
        identities = jnp.broadcast_to(jnp.eye(agents), (*actions.shape, agents))
        last = jax.nn.one_hot(actions, self.spec.num_actions)
        return jnp.concatenate([view.observations, last, identities], axis=-1)
