"""What a team learns from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.agents import Agents
from jromance.networks.policy import View
from jromance.rollout import Outcomes, Windows
from jromance.utils.errors import InputError
from jromance.utils.types import Memory, Params


class Batch(NamedTuple):
    """Windows of endless games. Arrays are [steps + 1, windows, ...] unless they say otherwise."""

    memory: Memory
    """[windows, agents, ...]: the policy's at each window's first frame."""
    views: View
    """What the agents saw, with any perturbation."""
    outcomes: Outcomes
    """The reward and the ending that the step into each frame brought."""
    state: Array
    """The game's global state."""
    budget_share: Array
    """The share of the attacker's budget that is left."""
    preferences: Array | None = None
    """[steps, windows, agents, actions]: those behind `actions`. A replay leaves them out."""

    @classmethod
    def of(cls, played: Windows | tuple[Windows, ...]) -> "Batch":
        """All the games of a turn, whoever attacked them."""
        if not isinstance(played, Windows):
            parts = list(map(cls.of, played))
            memory = jax.tree.map(lambda *rows: jnp.concatenate(rows), *(one[0] for one in parts))
            rest = jax.tree.map(lambda *rows: jnp.concatenate(rows, 1), *(one[1:] for one in parts))
            return cls(memory, *rest)
        frames = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 1, 3), played.frames)
        return cls(
            jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), played.memory),
            frames.view._replace(visible=None),
            frames.outcomes,
            frames.timestep.state,
            frames.scene.budget_share,
            frames.preferences[1:],
        )

    @property
    def actions(self) -> Array:
        """[steps, windows, agents]: those that the agents chose, whatever was then forced."""
        return self.views.last_chosen[1:]

    @property
    def steps(self) -> Array:
        """How many of its steps are no resets, or 1 if there is none."""
        return jnp.maximum(self.outcomes.is_step.sum(), 1)

    def outputs(self, policy: Agents, params: Params) -> Array:
        """[steps + 1, windows, agents, actions]: the policy's preferences at every frame."""
        return policy.unroll(params, self.memory, self.views, self.outcomes.done)

    def mean(self, values: Array) -> Array:
        """The mean of `values` [steps, windows, ...] over the steps that are no resets."""
        is_step = self.outcomes.is_step
        if values.shape[:2] != is_step.shape:
            raise InputError(
                f"batch.mean takes [steps, windows, ...], here {list(is_step.shape)}, and got "
                f"{list(values.shape)}; drop the last frame with [:-1]"
            )
        by_step = values.reshape(*is_step.shape, -1).mean(-1)
        return jnp.where(is_step, by_step, 0).sum() / self.steps

    def take(self, windows: Array) -> "Batch":
        """The windows with these numbers."""
        memory = jax.tree.map(lambda leaf: leaf[windows], self.memory)
        return Batch(memory, *jax.tree.map(lambda leaf: leaf[:, windows], self[1:]))
