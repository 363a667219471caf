"""An attack on observations that only queries the team, so that hidden gradients are no defense."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.pgd import Best, Crafter, Restart, by_agent
from jromance.utils.types import Carry, Params
from jromance_envs import draws

MOST_QUERIES = 192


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
        size, radius, key = offsets.shape[1], self.scene.radius, draws.fold_in(self.key, number)
        if self.scene.norm == "linf":
            noise = draws.uniform(key, (2, MOST_QUERIES, 1, size))
            corners = jnp.where(noise[0] < 0.5, radius, -radius)
            return jnp.where(noise[1] < 0.25**number, corners, offsets[None])
        picks = jnp.arange(2 * size)
        if len(picks) > MOST_QUERIES:
            picks = jax.random.permutation(key, picks)[:MOST_QUERIES]
        corners = jax.nn.one_hot(picks // 2, size) * jnp.where(picks % 2, radius, -radius)[:, None]
        return offsets[None] + (corners[:, None] - offsets[None]) / (1 + number)
