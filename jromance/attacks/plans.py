"""Plans of attack: what they say, how they are played, and how they are varied.

A plan is int [steps from now, agents], of `PASS`, `WORST`, or `FIRST_ACTION` plus an action.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene, force_worst_actions
from jromance.attacks.pgd import RESTARTS, Crafter, Pgd
from jromance.networks.policy import Decision, best_actions, values_of
from jromance_envs import EnvSpec, TimeStep, draws

PASS, WORST, FIRST_ACTION = range(3)
LONGEST_PLAN = 128
CRAFTING_STEPS = 2
BLIND_PLACES = 6


class Tally(NamedTuple):
    """How an episode has gone since a plan began."""

    time: Array
    earned: Array
    is_won: Array
    is_over: Array
    alive: Array
    """The share of the team that is left."""

    @classmethod
    def new(cls) -> "Tally":
        """The tally before the first moment."""
        return cls(jnp.int32(0), jnp.float32(0), jnp.bool_(False), jnp.bool_(False), jnp.float32(1))

    def after(self, step: TimeStep) -> "Tally":
        """The first moment's reward was earned before the plan began."""
        earned = self.earned + step.reward * (self.time > 0)
        return Tally(self.time + 1, earned, step.won, step.done, step.alive.mean())

    @property
    def may_win(self) -> Array:
        """1 if the team has won, or still could."""
        return jnp.float32(self.is_won | ~self.is_over)

    def score(self, past: Array | float, return_scale: float, by_wins: Array | bool) -> Array:
        """The team's, with what it earned in the `past`. Lower is better for the attacker.

        Among wins, which often have equal returns, one with fewer survivors was nearer to a loss.
        """
        earned = (self.earned + past) / return_scale
        return jnp.where(by_wins, self.may_win * (1 + 0.3 * self.alive) + 0.3 * earned, earned)


def plan_steps(spec: EnvSpec, longest: int = LONGEST_PLAN) -> int:
    """The length of a plan in that game."""
    return min(spec.max_steps + 1, longest)


def blank(spec: EnvSpec, count: int, longest: int = LONGEST_PLAN) -> np.ndarray:
    """So many plans that never strike."""
    return np.full((count, plan_steps(spec, longest), spec.num_agents), PASS, np.int16)


@dataclass(frozen=True)
class ForcingPlan(Attack):
    """Its params are a plan, which it follows whatever happens."""

    forces_one_worst = True  # Unless its opponent is free.

    def init(self, params: Array, key: Array) -> Tally:
        return Tally.new()

    def perturb_actions(
        self, params: Array, carry: Tally, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Tally, Array]:
        return carry.after(scene.timestep), forced(_moves_at(params, carry.time), scene, decision)


@dataclass(frozen=True)
class MisleadingPlan(Attack):
    """The same through observations."""

    needs = ("observation gradients",)

    def init(self, params: Array, key: Array) -> Tally:
        return Tally.new()

    def perturb_observations(
        self, params: Array, carry: Tally, scene: Scene, key: Array
    ) -> tuple[Tally, Perturbation]:
        return carry.after(scene.timestep), misled(_moves_at(params, carry.time), scene, key)


def forced(moves: Array, scene: Scene, decision: Decision) -> Array:
    """The actions that one step's `moves` ask for. One that is not open gives way to the worst."""
    mask, named = scene.timestep.action_mask, jnp.int32(moves) - FIRST_ACTION
    if decision.preferences is None:  # For a script, any other action will do as the worst.
        decision = decision._replace(preferences=jax.nn.one_hot(decision.actions, mask.shape[1]))
    is_open = values_of(mask, named) > 0
    return jnp.where(is_open, named, force_worst_actions(moves != PASS, scene, decision))


def misled(moves: Array, scene: Scene, key: Array, is_hasty: bool = True) -> Perturbation:
    """Offsets that bring about `moves` if they can, and otherwise the most harm in reach."""
    named = jax.nn.one_hot(moves - FIRST_ACTION, scene.timestep.action_mask.shape[1])
    # A planned victim comes before all others, and a planned action before its others.
    bonus = (moves != PASS)[:, None] * (1 + 2 * named)
    care = (CRAFTING_STEPS, RESTARTS[:1]) if is_hasty else (Pgd.steps, RESTARTS)
    return Crafter(scene, key, bonus, is_hasty).craft(*care)


class Room(NamedTuple):
    """Where a plan may strike."""

    steps: Array
    """How many the episode is likely to last."""
    alive: Array
    strikes: Array
    """The most that it may hold."""
    is_free: Array
    """Whether it may name actions, and several victims in a step."""
    actions: int


def mutant(plan: Array, mate: Array, room: Room, key: Array) -> Array:
    """`plan`, perhaps shifted, cut or joined to `mate`, and mostly with new runs of strikes."""
    times, keys = jnp.arange(len(plan))[:, None], draws.split(key, 4)
    kind, cut, span, count, whim = draws.uniform(keys[0], (5,))
    # In a small game, single strikes that are placed blindly soon cover every plan.
    is_blind = whim < jnp.minimum(BLIND_PLACES / (room.steps * plan.shape[1]), 0.5)
    is_late = times >= jnp.int32(cut * room.steps)
    is_first = times == 0
    earlier, later = (
        jnp.roll(plan, -1, 0).at[-1].set(PASS),
        jnp.where(is_first, PASS, jnp.roll(plan, 1, 0)),
    )
    is_shifted = is_late | (span < 0.5)
    plan = jnp.select(
        [kind < share for share in (0.08, 0.16, 0.24, 0.32, 0.42)],
        [
            jnp.where(is_shifted, earlier, plan),
            jnp.where(is_shifted, later, plan),
            jnp.where(is_late, mate, plan),
            jnp.where(is_late ^ (span < 0.5), PASS, plan),
            jnp.zeros_like(plan),
        ],
        plan,
    )
    runs = jnp.where(kind < 0.32, count > 0.5, 1 + (count > 0.7) + (count > 0.9))

    def add(index: Array, plan: Array) -> Array:
        longer = _with_a_run(plan, room, is_blind, keys[1 + index])
        return jnp.where((index < runs) | is_blind, longer, plan)

    return jax.lax.fori_loop(0, 3, add, jnp.where(is_blind, PASS, plan))


def _with_a_run(plan: Array, room: Room, is_blind: Array, key: Array) -> Array:
    """Strikes on consecutive steps. Older ones give way, so that the budget covers them."""
    times, agents = jnp.arange(len(plan))[:, None], jnp.arange(plan.shape[1])
    noise = draws.uniform(key, (7 + len(agents),))
    when, how_long, is_single, what, is_named, how_many, where = noise[:7]
    longest = jnp.minimum(room.strikes, room.steps)
    length = jnp.where(
        is_blind | (is_single < 0.3), 1, jnp.int32((1.0 + longest) ** (how_long**0.6))
    )
    # The near future is the easiest to foresee.
    first = jnp.int32(jnp.where(is_blind, when, when**2) * room.steps)
    is_now = (times >= first) & (times < first + length)
    is_victim = agents == best_actions(noise[7:], room.alive)
    is_victim |= room.is_free & ~is_blind & room.alive & (noise[7:] > 3 * how_many)
    is_new = is_now & is_victim[None]
    move = jnp.where(
        room.is_free & (is_blind | (is_named < 0.5)),
        FIRST_ACTION + jnp.int32(what * room.actions),
        WORST,
    )
    is_old = (plan != PASS) & ~jnp.where(room.is_free, is_new, is_now)
    count, spare = is_old.sum(), room.strikes - is_new.sum()
    places = jnp.cumsum(is_old.ravel()).reshape(plan.shape) + jnp.int32(where * count)
    stays = is_old & (places % jnp.maximum(count, 1) < spare)
    return jnp.where(is_new, move, jnp.where(stays, plan, PASS)).astype(plan.dtype)


def _moves_at(plan: Array, time: Array) -> Any:
    return jnp.where(time < len(plan), plan[time], PASS)
