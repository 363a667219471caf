"""Projected gradient descent on one agent's observation, within the L1 ball."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.learners.policy import best_actions, values_of

PROJECTION_STEPS = 6


class Best(NamedTuple):
    """Each agent's most harmful offset so far."""

    offsets: Array
    harm: Array


@dataclass(frozen=True)
class Pgd(Attack):
    """Pushes an agent towards its worst action. The victim is the one that costs most value."""

    steps: int = 10
    needs = ("observation gradients",)

    def perturb_observations(
        self, params: Any, carry: Any, scene: Scene, key: Array
    ) -> tuple[Any, Perturbation]:
        assert scene.insight is not None
        policy, team, memory, view, _ = scene.insight
        mask, radius = view.action_mask, scene.radius

        def values(offsets: Array) -> Array:
            seen = view._replace(observations=view.observations + offsets)
            return jnp.where(mask, policy.act(team, memory, seen, key)[1].values, 0)

        zeros = jnp.zeros_like(view.observations)
        clean = values(zeros)
        worst = best_actions(-clean, mask)
        rivals = mask & (jnp.arange(mask.shape[1])[None] != worst[:, None])
        regrets = values_of(clean, best_actions(clean, mask))[:, None] - clean

        is_victim = jnp.eye(len(mask), dtype=bool)

        def values_by_victim(offsets: Array) -> Array:
            """[victims, agents, actions], where each victim alone gets its row of `offsets`."""
            if getattr(policy, "is_decentralised", False):  # Then one pass serves all victims.
                return jnp.where(is_victim[..., None], values(offsets)[None], clean[None])
            return jax.vmap(values)(is_victim[..., None] * offsets[None])

        def assess(now: Array, is_victim: Array) -> tuple[Array, Array]:
            """How far the worst actions trail the best of the rest, and the harm as it is."""
            gaps = values_of(now, best_actions(now, rivals)) - values_of(now, worst)
            gaps = jnp.where(rivals.any(1), jnp.where(is_victim, gaps, jnp.maximum(gaps, 0)), 0)
            harm = values_of(regrets, best_actions(now, mask)).sum()
            # Among offsets that do equal harm, the one nearest its aim also misleads the memory.
            nearness = -1e-3 * jnp.tanh((gaps * is_victim).sum())
            can_matter = (rivals.any(1) & is_victim).any() | (harm > 0)
            return gaps.sum(), jnp.where(can_matter, harm + nearness, -jnp.inf)

        def shortfall(offsets: Array) -> tuple[Array, Array]:
            gaps, harm = jax.vmap(assess)(values_by_victim(offsets), is_victim)
            return gaps.sum(), harm

        def descend(step: Array, state: tuple[Array, Best]) -> tuple[Array, Best]:
            offsets, best = state
            grads, harm = jax.grad(shortfall, has_aux=True)(offsets)
            is_better = harm > best.harm
            best = Best(
                jnp.where(is_better[:, None], offsets, best.offsets), jnp.fmax(harm, best.harm)
            )
            stride = radius / (1 + step) / (jnp.linalg.norm(grads, axis=1, keepdims=True) + 1e-12)
            return onto_ball(offsets - stride * grads, radius), best

        start = zeros, Best(zeros, jnp.full(len(zeros), -jnp.inf))
        _, best = jax.lax.fori_loop(0, self.steps + 1, descend, start)
        victim = best.harm.argmax()
        return carry, Perturbation(victim, best.offsets[victim])


def onto_ball(rows: Array, radius: Array | float) -> Array:
    """Each row's nearest point in the L1 ball, by Michelot's iteration, which needs no sort."""
    sizes = jnp.abs(rows)

    def raise_level(_: Array, level: Array) -> Array:
        excess = jnp.maximum(sizes - level, 0).sum(1, keepdims=True) - radius
        return level + jnp.maximum(excess, 0) / jnp.maximum(
            (sizes > level).sum(1, keepdims=True), 1
        )

    level = jax.lax.fori_loop(0, PROJECTION_STEPS, raise_level, jnp.zeros((len(rows), 1)))
    kept = jnp.maximum(sizes - level, 0)
    # The iteration nears the surface from outside; scaling covers what is left of the way.
    return jnp.sign(rows) * kept * jnp.minimum(radius / (kept.sum(1, keepdims=True) + 1e-12), 1)
