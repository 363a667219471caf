"""A policy of one's own: `jromance audit examples.echo:Echo --env examples.relay:Relay`."""

import jax.numpy as jnp

from jromance.api import Decision, best_actions


class Echo:
    """Each agent repeats the signal that it sees."""

    params = jnp.eye(3)

    def init(self):
        return None  # It has no memory.

    def act(self, params, memory, view, key):
        values = view.observations @ params
        return memory, Decision(best_actions(values, view.action_mask), values)
