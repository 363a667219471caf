"""Multi-step targets along windows of an endless stream, for team and attackers alike."""

from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jromance.rollout import Outcomes


@dataclass(frozen=True)
class Returns:
    """TD(lambda) along windows of endless games."""

    discount: float
    """From 0 to 1."""
    td_lambda: float
    """0 gives one-step targets."""
    bootstrap_time_outs: bool = True
    """Whether a time-out is valued as if the game went on."""

    def targets(self, outcomes: Outcomes, values: Array, baselines: Array) -> Array:
        """G_t = r + discount * (V' + td_lambda * (G_{t+1} - baseline')).

        All three are [steps + 1, ...], and gradients flow through them. There is a target for all
        frames but the last. With the values as baselines this is
        TD(lambda); with the Q-values of the actions taken, it also corrects for acting
        off-policy. No trace crosses an episode's or a window's end.
        """
        chex.assert_equal_shape(jax.tree.leaves((outcomes, values, baselines)))
        final = outcomes.terminated if self.bootstrap_time_outs else outcomes.done
        discounts = self.discount * ~final
        traces = discounts * self.td_lambda * jnp.zeros_like(final).at[:-1].set(outcomes.is_step)
        known = outcomes.reward + discounts * values - traces * baselines

        def step(later: Array, terms: tuple[Array, Array]) -> tuple[Array, Array]:
            target = terms[0] + terms[1] * later
            return target, target

        terms = known[1:], traces[1:]
        return jax.lax.scan(step, jnp.zeros_like(known[0]), terms, reverse=True)[1]

    def loss(
        self, outcomes: Outcomes, predictions: Array, values: Array, baselines: Array
    ) -> Array:
        """The mean squared error of `predictions`, made at all frames but the last."""
        errors = predictions - jax.lax.stop_gradient(self.targets(outcomes, values, baselines))
        is_step = outcomes.is_step
        return jnp.where(is_step, errors**2, 0).sum() / jnp.maximum(is_step.sum(), 1)
