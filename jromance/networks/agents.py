"""Play with one network that all agents share."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.base import Network
from jromance.networks.policy import Decision, View, best_actions, drawn_actions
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
    temperature: float = 0.0
    """Above 0, agents draw their actions from the softmax of their outputs over this."""
    is_decentralised = True  # An agent's outputs depend on no other's observation.

    def init_params(self, key: Array) -> Params:
        """New weights for the network."""
        return self.network.init_params(key, self.blank_inputs())

    def blank_inputs(self) -> Array:
        """Zeros in the shape of one agent's inputs."""
        spec, agents = self.spec, self.spec.num_agents
        actions, mask = jnp.zeros(agents, jnp.int32), jnp.ones((agents, spec.num_actions), bool)
        view = View(jnp.zeros((agents, spec.observation_size)), mask, actions, actions)
        return jnp.zeros(jax.eval_shape(self._inputs, view).shape[-1])

    def init(self) -> Memory:
        """The memory at an episode's start, with a row per agent."""
        return jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (self.spec.num_agents, *jnp.shape(leaf))),
            self.network.initial_state(),
        )

    def act(
        self, params: Params, memory: Memory, view: View, key: Array
    ) -> tuple[Memory, Decision]:
        """The next memory, and each agent's best available action, unless it draws one."""
        memory, values = self.network.step_rows(params["agent"], memory, self._inputs(view))
        if not self.temperature:
            return memory, Decision(best_actions(values, view.action_mask), values)
        actions = drawn_actions(values / self.temperature, view.action_mask, key)
        return memory, Decision(actions, values)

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
        actions = view.last_executed if self.last_action == "executed" else view.last_chosen
        return self.network.team_inputs(self.spec, view, actions)
