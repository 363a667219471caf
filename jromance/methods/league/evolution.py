"""Evolving plans of attack in the team's own games, which costs no steps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.plans import Tally, blank
from jromance.attacks.schedules import Island, Scheduled
from jromance.learners.base import Clock
from jromance.methods.base import AttackerSet, Method
from jromance.rollout import Frame, Windows
from jromance.utils.devices import take_rows
from jromance.utils.types import Metrics
from jromance_envs import EnvSpec

MOST_ISLANDS, TESTED_PLANS = 8, 16
LONGEST_SCHEDULE = 512
"""Steps. A plan is fixed when its episode begins, so it must reach further than a planner's."""
UNTRIED = 1e9
"""The score of a blank slot, which loses every tournament."""
LENGTH_EPISODES = 32
"""The length of an episode is a running mean over at least so many."""


class Islands(NamedTuple):
    """Both fields have a row for each island."""

    islands: Island
    cursors: Array
    """The slot of the oldest plan."""


@dataclass(frozen=True)
class Evolution(Method):
    """Islands keep apart, so that one kind of plan cannot take over.

    Half of them are free. The rest keep to the paper's threat model.
    """

    attack: Scheduled
    spec: EnvSpec
    games: int
    plans: int
    """On each island."""

    @property
    def size(self) -> int:
        return math.gcd(self.games, MOST_ISLANDS)

    @property
    def slots(self) -> int:
        """An island has room for the plans that all its games can end in one turn."""
        return max(self.plans, self.games // self.size)

    def init(self, key: Array) -> Islands:
        def island(is_free: Array) -> Island:
            plans = jnp.asarray(blank(self.spec, self.slots, LONGEST_SCHEDULE))
            scores = jnp.full(self.slots, UNTRIED)
            length = jnp.float32(self.spec.max_steps / 2)
            return Island(plans, jnp.float32(scores), length, jnp.int32(1), is_free)

        numbers = jnp.arange(self.size)
        return Islands(jax.vmap(island)(numbers % 2 == 0), jnp.zeros_like(numbers))

    def attackers(self, state: Islands, clock: Clock) -> Island:
        return state.islands

    def update(
        self, state: Islands, windows: Windows, key: Array, clock: Clock
    ) -> tuple[Islands, Metrics]:
        return jax.vmap(self._with_newest, (0, 1))(state, windows.frames), {}

    def tested_attackers(self, state: Islands) -> AttackerSet:
        """A test copies its attacker for each episode, so an island keeps only its best plans."""
        best = jnp.argsort(state.islands.scores)[:, :TESTED_PLANS]
        plans, scores = take_rows(state.islands[:2], (np.arange(self.size)[:, None], best))
        islands = state.islands._replace(plans=plans, scores=scores)
        return AttackerSet(islands, jnp.ones(self.size, bool))

    def _with_newest(self, state: Islands, frames: Frame) -> Islands:
        """One island, after the first episode that each of its games has ended in `frames`."""
        (island, cursor), done = state, frames.timestep.done[1:]
        last = take_rows(frames, (1 + done.argmax(0), np.arange(done.shape[1])))
        has_ended, lost = done.any(0), last.timestep.dropped
        has_ended &= True if lost is None else ~lost
        tallies = jax.vmap(Tally.after)(last.attack_carry.tally, last.timestep)
        scores = tallies.score(0.0, self.spec.return_scale, self.spec.can_win)
        slots = jnp.where(has_ended, (cursor + jnp.cumsum(has_ended) - 1) % self.slots, self.slots)
        excess = ((tallies.time - island.length) * has_ended).sum()
        island = island._replace(
            plans=island.plans.at[slots].set(last.attack_carry.plan, mode="drop"),
            scores=island.scores.at[slots].set(scores, mode="drop"),
            length=island.length + excess / max(len(slots), LENGTH_EPISODES),
            strikes=frames.budget[-1].max(),
        )
        return Islands(island, (cursor + has_ended.sum()) % self.slots)
