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


@dataclass(frozen=True)
class BlackBox(Attack):
    """It has `pgd`'s aim, and looks for it among the corners of the ball."""

    rounds: int = 3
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

        def query(best: Best, number: Array) -> tuple[Best, None]:
            tries = self._near(best.offsets, number + (start is not None))
            harms = jax.vmap(lambda offsets: self._tried(groups, offsets, targets)[1])(tries)
            winners = jnp.int32(by_agent(groups, harms.argmax(0)))
            offsets = jnp.take_along_axis(tries, winners[None], 0)[0]
            return best.kept(groups, offsets, harms.max(0)), None

        best = Best(jnp.zeros(shape) if start is None else start, jnp.full(len(groups), -jnp.inf))
        return jax.lax.scan(query, best, jnp.arange(steps))[0]

    def _near(self, offsets: Array, number: Array) -> Array:
        """[queries, agents, size]: corners in round 0, and then ever nearer to `offsets`."""
        scene, key = self.scene, draws.fold_in(self.key, number)
        ends = scene.radius * corners(offsets.shape[1], scene.norm, key)[:, None]
        if scene.norm == "linf":
            is_redrawn = draws.uniform(draws.split(key)[1], ends.shape) < 0.25**number
            return jnp.where(is_redrawn, ends, offsets[None])
        return offsets[None] + (ends - offsets[None]) / (1 + number)
