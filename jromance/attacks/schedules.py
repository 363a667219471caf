"""The league's attacker on actions: each episode follows a new mutant of a harmful plan."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Scene
from jromance.attacks.plans import ForcingPlan, Room, Tally, mutant
from jromance.networks.policy import Decision
from jromance_envs import draws

UNCHANGED = 0.25
"""The share of episodes that replay their parent, so that a harmful plan can spread as it is."""


class Island(NamedTuple):
    """The plans of recent episodes, which breed among themselves."""

    plans: Array
    """[slots, steps, agents]"""
    scores: Array
    """[slots]: the team's in each plan's episode."""
    length: Array
    """How long episodes last."""
    strikes: Array
    """The most that a plan may hold."""
    is_free: Array
    """Whether plans may name actions, and several victims in a step."""


class Schedule(NamedTuple):
    """One episode's plan, and how it has gone."""

    plan: Array
    tally: Tally


@dataclass(frozen=True)
class Scheduled(Attack):
    """Its params are an `Island`."""

    num_actions: int
    tournament: int
    """A parent is the most harmful of so many plans."""

    def init(self, params: Island, key: Array) -> Schedule:
        chance_key, slots_key, mutant_key = draws.split(key, 3)
        slots = jnp.int32(draws.uniform(slots_key, (2, self.tournament)) * len(params.scores))
        parent, mate = params.plans[slots[jnp.arange(2), params.scores[slots].argmin(1)]]
        steps, agents = parent.shape
        length, alive = jnp.int32(params.length).clip(1, steps), jnp.ones(agents, bool)
        room = Room(length, alive, params.strikes, params.is_free, self.num_actions)
        is_unchanged = draws.uniform(chance_key, (1,)) < UNCHANGED
        child = mutant(parent, mate, room, mutant_key)
        return Schedule(jnp.where(is_unchanged[0], parent, child), Tally.new())

    def perturb_actions(
        self, params: Island, carry: Schedule, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Schedule, Array]:
        tally, actions = ForcingPlan().perturb_actions(*carry, scene, decision, key)
        return carry._replace(tally=tally), actions
