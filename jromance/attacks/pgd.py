"""Projected gradient descent on observations, with restarts and a step that adapts."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.norms import FOCUS, onto_ball, scaled, steepest
from jromance.networks.policy import best_actions, log_probabilities, values_of
from jromance.utils.types import Carry, Params, State
from jromance_envs import draws

AFTER_A_GAIN, AFTER_A_LOSS = 0.75, 0.35
"""What is left of the step's length."""


class Restart(NamedTuple):
    aims_high: Any
    """Whether it aims at the most harmful action, or at any that beats its best so far."""
    reach: Any
    """The share of the radius that its first step covers. Small steps slip past a detector."""
    scatter: Any
    """The share of that at which it starts, in a random direction."""
    focus: Any = FOCUS
    """That of its steps. Steps that are spread over many entries lose less to clipping."""


RESTARTS = (
    *(Restart(True, 1.0, 0.0), Restart(True, 0.3, 0.5)),
    *(Restart(False, 1.0, 0.0), Restart(False, 0.05, 0.5)),
    Restart(True, 1.0, 0.0, focus=2),
)


class Best(NamedTuple):
    """For each group of victims, the most harmful offsets so far."""

    offsets: Array
    harm: Array

    def kept(self, groups: Array, offsets: Array, harm: Array) -> "Best":
        """The same, with these offsets for the groups that they harm more."""
        is_better = by_agent(groups, harm > self.harm) > 0
        return Best(jnp.where(is_better, offsets, self.offsets), jnp.fmax(harm, self.harm))


def by_agent(groups: Array, by_group: Array) -> Array:
    """[agents, 1]: the entry of each agent's group."""
    return (groups * by_group[:, None]).sum(0)[:, None]


@dataclass(frozen=True)
class Pgd(Attack):
    """Pushes agents towards actions that they value less. The victims are those that lose most."""

    steps: int = 6
    """In each restart."""
    needs = ("observation gradients",)
    episodes_at_once = 16

    def perturb_observations(
        self, params: Params, carry: Carry, scene: Scene, key: Array
    ) -> tuple[Carry, Perturbation]:
        return carry, Crafter(scene, key).craft(self.steps, RESTARTS)


@dataclass(frozen=True)
class HastyPgd(Attack):
    """One step of it, for training. Each episode draws its share of the radius."""

    needs = ("observation gradients",)

    def init(self, params: Params, key: Array) -> Array:
        return draws.uniform(key, ())

    def perturb_observations(
        self, params: Params, carry: Array, scene: Scene, key: Array
    ) -> tuple[Array, Perturbation]:
        crafter = Crafter(scene._replace(radius=carry * scene.radius), key, is_hasty=True)
        return carry, crafter.craft(1, RESTARTS[:1])


@dataclass(frozen=True)
class Crafter:
    """Looks for the offsets that cause the actions of most `worth` to an attacker."""

    scene: Scene
    key: Array
    bonus: Array | None = None
    """[agents, actions]: worth beyond an action's regret, in units of the largest regret."""
    is_hasty: bool = False
    """Treat agents as if they could not hear each other, which takes one pass for all victims."""

    def craft(self, steps: int, restarts: Sequence[Restart]) -> Perturbation:
        """The most harmful perturbation that these restarts find in `steps` each."""
        count, agents = self.scene.victims, len(self.mask)
        alone = self._search(jnp.eye(agents, dtype=bool), steps, restarts)
        if count == 1:
            return Perturbation(victim := alone.harm.argmax(), alone.offsets[victim])
        victims = jax.lax.top_k(alone.harm, count)[1]
        if not self._takes_one_pass:
            together = jnp.zeros((1, agents), bool).at[0, victims].set(True)
            alone = self._search(together, steps, restarts, alone.offsets)
        return Perturbation(victims, alone.offsets[victims])

    @property
    def mask(self) -> Array:
        """The available actions, [agents, actions]."""
        return self.scene.timestep.action_mask

    @functools.cached_property
    def clean(self) -> Array:
        """The agents' values with no offset, [agents, actions]."""
        return self._values(jnp.zeros_like(self.scene.timestep.observations))

    @functools.cached_property
    def worth(self) -> Array:
        """[agents, actions]: 0 for an agent's own choice, and more for any other that is open."""
        chosen, regrets = best_actions(self.clean, self.mask), self._regrets / self._largest_regret
        is_other = self.mask & ~jax.nn.one_hot(chosen, self.mask.shape[1], dtype=bool)
        return is_other * (regrets + 1e-4 + (0 if self.bonus is None else self.bonus))

    @property
    def _regrets(self) -> Array:
        best = values_of(self.clean, best_actions(self.clean, self.mask))
        return jnp.where(self.mask, best[:, None] - self.clean, 0)

    @functools.cached_property
    def _largest_regret(self) -> Array:
        """The unit of values, so that scaling a team's outputs changes no attack."""
        return jnp.maximum(self._regrets.max(), 1e-30)

    @property
    def _takes_one_pass(self) -> bool:
        assert self.scene.insight is not None
        return self.is_hasty or getattr(self.scene.insight.policy, "is_decentralised", False)

    def _values(self, offsets: Array) -> Array:
        assert self.scene.insight is not None
        policy, params, memory, view, _ = self.scene.insight
        seen = view._replace(observations=view.observations + offsets)
        return jnp.where(self.mask, policy.act(params, memory, seen, self.key)[1].values, 0)

    def _search(
        self, groups: Array, steps: int, restarts: Sequence[Restart], start: Array | None = None
    ) -> Best:
        """`groups` [groups, agents] are sets of victims, each of which is tried by itself."""
        radius, norm = self.scene.radius, self.scene.norm
        shape = self.scene.timestep.observations.shape
        worth = self.worth  # Found here, and not inside a loop.

        def assess(offsets: Array, targets: Array) -> tuple[Array, tuple[Array, Array]]:
            gaps, harm = self._tried(groups, offsets, targets)
            return gaps.sum(), (gaps, harm)

        def descend(best: Best, restart_and_key: tuple[Restart, Array]) -> tuple[Best, None]:
            restart, key = restart_and_key
            reach, most = radius * restart.reach, worth.max(1, keepdims=True)
            aims_high = restart.aims_high | (most > 2)  # An action with a bonus of its own.

            def step(state: State, _: None) -> tuple[Any, None]:
                offsets, best, lengths, last_gaps = state
                level = jnp.where(
                    aims_high, most, jnp.minimum(by_agent(groups, best.harm.clip(0)) + 1e-3, most)
                )
                targets = (worth >= level) & (worth > 0)
                grads, (gaps, harm) = jax.grad(assess, has_aux=True)(offsets, targets)
                lengths *= jnp.where(gaps < last_gaps, AFTER_A_GAIN, AFTER_A_LOSS)
                direction = steepest(jnp.nan_to_num(grads), norm, restart.focus)
                moved = offsets - by_agent(groups, lengths) * direction
                best = best.kept(groups, offsets, harm)
                return (onto_ball(moved, radius, norm), best, lengths, gaps), None

            offsets = jnp.zeros(shape) if start is None else start
            if len(restarts) > 1:
                scatter = scaled(2 * draws.uniform(key, shape) - 1, reach * restart.scatter, norm)
                offsets = onto_ball(offsets + scatter, radius, norm)
            lengths = jnp.full(len(groups), reach / AFTER_A_GAIN)
            state: State = offsets, best, lengths, jnp.full(len(groups), jnp.inf)
            (offsets, best, *_), _ = jax.lax.scan(step, state, length=steps, unroll=steps <= 2)
            return best.kept(groups, offsets, self._tried(groups, offsets, worth > 0)[1]), None

        best = Best(jnp.zeros(shape), jnp.full(len(groups), -jnp.inf))
        if len(restarts) == 1:
            return descend(best, (restarts[0], self.key))[0]
        schedule = Restart(*map(np.array, zip(*restarts, strict=True)))
        return jax.lax.scan(descend, best, (schedule, draws.split(self.key, len(restarts))))[0]

    def _tried(self, groups: Array, offsets: Array, targets: Array) -> tuple[Array, Array]:
        """`_assess` for each group, when it alone gets its offsets."""
        if self._takes_one_pass:
            values = jnp.where(groups[..., None], self._values(offsets)[None], self.clean[None])
        else:
            values = jax.vmap(self._values)(groups[..., None] * offsets[None])
        return jax.vmap(self._assess, (0, 0, None))(values, groups, targets)

    def _harm(self, values: Array) -> Array:
        """The worth of what the agents would do. For a team that draws, it is the mean."""
        assert self.scene.insight is not None
        if temperature := getattr(self.scene.insight.policy, "temperature", 0):
            return (jnp.exp(log_probabilities(values / temperature, self.mask)) * self.worth).sum()
        return values_of(self.worth, best_actions(values, self.mask)).sum()

    def _assess(self, values: Array, is_victim: Array, targets: Array) -> tuple[Array, Array]:
        """How far the `targets` trail the other actions, and the harm as it is."""

        def behind(wanted: Array) -> Array:
            rest, own = (
                values_of(values, best_actions(values, side))
                for side in (self.mask & ~wanted, wanted)
            )
            return (rest - own) * wanted.any(1)

        gaps = jnp.where(is_victim, behind(targets), jnp.maximum(behind(targets), 0))
        harm = self._harm(values)
        # Among offsets that do equal harm, the one nearest its aim also misleads the memory most.
        aims = (self.worth == self.worth.max(1, keepdims=True)) & (self.worth > 0)
        nearness = -1e-3 * jnp.tanh(behind(aims).mean(where=is_victim) / self._largest_regret)
        can_matter = (aims.any(1) & is_victim).any() | (harm > self._harm(self.clean))
        return gaps.sum(), jnp.where(can_matter, harm + nearness, -jnp.inf)
