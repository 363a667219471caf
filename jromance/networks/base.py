"""The interface of the network that all agents share."""

import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.policy import View
from jromance.utils.types import Memory, Params
from jromance_envs import EnvSpec


class Network:
    """One agent's map from its inputs and its memory to a Q-value or a logit for each action.

    The inputs are one vector: the observation, then the last action and the agent's number, both
    one-hot. A constructor may take the game's `spec`, the team's `settings`, and options.
    """

    def team_inputs(self, spec: EnvSpec, view: View, last_actions: Array) -> Array:
        """Every agent's inputs, [..., agents, size]. Few networks override this."""
        agents = spec.num_agents
        identities = jnp.broadcast_to(jnp.eye(agents), (*last_actions.shape, agents))
        last = jax.nn.one_hot(last_actions, spec.num_actions)
        return jnp.concatenate([view.observations, last, identities], axis=-1)

    def init_params(self, key: Array, inputs: Array) -> Params:
        """New weights, for inputs of this shape."""
        raise NotImplementedError

    def initial_state(self) -> Memory:
        """One agent's memory at an episode's start: any pytree of arrays, or None."""
        return None

    def step(self, params: Params, state: Memory, inputs: Array) -> tuple[Memory, Array]:
        """One agent's next memory, and its outputs: float[num_actions]."""
        raise NotImplementedError

    def step_rows(self, params: Params, states: Memory, inputs: Array) -> tuple[Memory, Array]:
        """`step` for a row of agents. Override it only for speed."""
        return jax.vmap(self.step, (None, 0, 0))(params, states, inputs)

    def unroll(self, params: Params, states: Memory, inputs: Array, done: Array) -> Array:
        """The outputs for `inputs` [time, rows, size]. After `done` [time, rows], memory restarts.

        Override it only for speed.
        """

        def restart(state: Memory, is_done: Array) -> Memory:
            first = self.initial_state()
            return jax.tree.map(lambda new, old: jnp.where(is_done, new, old), first, state)

        def step(states: Memory, moment: tuple[Array, Array]) -> tuple[Memory, Array]:
            states, outputs = self.step_rows(params, states, moment[0])
            return jax.vmap(restart)(states, moment[1]), outputs

        return jax.lax.scan(step, states, (inputs, done))[1]
