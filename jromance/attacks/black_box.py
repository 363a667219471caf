"""An attack on observations that only queries the team, so that hidden gradients are no defense."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.norms import corners
from jromance.attacks.pgd import Best, Crafter, Restart, by_agent
from jromance.utils.types import Carry, Params
from jromance_envs import draws

LEAST_ROUNDS = 3
LEAST_GAIN = 1e-6
"""Any less harm than this may be rounding."""


@dataclass(frozen=True)
class BlackBox(Attack):
    """It has `pgd`'s aim, and looks for it among the corners of the ball."""

    rounds: int = 16
    """At most. Each may change one more entry in L1, and a team that clips needs many changed."""
    episodes_at_once = 2

    def perturb_observations(
        self, params: Params, carry: Carry, scene: Scene, key: Array
    ) -> tuple[Carry, Perturbation]:
        return carry, _Querier(scene, key).craft(self.rounds, ())


class _Querier(Crafter):
    def _search(
        self, groups: Array, steps: int, restarts: Sequence[Restart], start: Array | None = None
    ) -> Best:
        shape, targets = self.scene.timestep.observations.shape, self.worth > 0

        def is_going(state: tuple[Array, Best, Array]) -> Array:
            number, _, has_gained = state
            return (number < steps) & (has_gained | (number < LEAST_ROUNDS))

        def query(state: tuple[Array, Best, Array]) -> tuple[Array, Best, Array]:
            number, best, _ = state
            tries = self._near(best.offsets, number + (start is not None))
            harms = jax.vmap(lambda offsets: self._tried(groups, offsets, targets)[1])(tries)
            winners = jnp.int32(by_agent(groups, harms.argmax(0)))
            offsets = jnp.take_along_axis(tries, winners[None], 0)[0]
            found = best.kept(groups, offsets, harms.max(0))
            leaders = jax.lax.top_k(found.harm, min(self.scene.victims, len(groups)))[1]
            return number + 1, found, (found.harm > best.harm + LEAST_GAIN)[leaders].any()

        best = Best(jnp.zeros(shape) if start is None else start, jnp.full(len(groups), -jnp.inf))
        return jax.lax.while_loop(is_going, query, (jnp.int32(0), best, jnp.bool_(True)))[1]

    def _near(self, offsets: Array, number: Array) -> Array:
        """[queries, agents, size]: corners in round 0, and then ever nearer to `offsets`."""
        scene, key = self.scene, draws.fold_in(self.key, number)
        ends = scene.radius * corners(offsets.shape[1], scene.norm, key)[:, None]
        if scene.norm == "linf":
            is_redrawn = draws.uniform(draws.split(key)[1], ends.shape) < 0.25**number
            return jnp.where(is_redrawn, ends, offsets[None])
        return offsets[None] + (ends - offsets[None]) / (1 + number)
