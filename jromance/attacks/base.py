"""The attack interface, and the move that all of ROMANCE's attackers make."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.norms import Norm
from jromance.networks.policy import Decision, Policy, View, best_actions
from jromance.utils.types import Carry, Memory, Params, State
from jromance_envs import TimeStep

REFERENCE_RETURN = 20.0
"""SMAC's return, which the papers' temperatures and weights assume. At another scale they
silently switch an attacker off, so its rewards and values are always brought to this one."""


def usable_scale(declared: float, largest_returns: np.ndarray) -> np.ndarray:
    """The declared return of a good episode, unless it is over twice the largest that was seen."""
    is_too_large = (largest_returns > 0) & (2 * largest_returns < declared)
    return np.where(is_too_large, largest_returns, declared).astype(np.float32)


Need = Literal["observation gradients", "weight gradients", "a simulator"]
Threat = Literal["paper's actions", "any actions", "observations", "traitor", "changed game"]


class Insight(NamedTuple):
    """What a white-box attacker knows beyond the game: the team, just before it decides."""

    policy: Policy
    """The team's, with any defense."""
    params: Params
    """That policy's."""
    memory: Memory
    """That policy's, before this step."""
    view: View
    """What it is about to see."""
    imagine: Callable[["Attack", Any, Any, Array], Any]
    """`imagine(attack, params, steps, key)` plays on from here in a copy of the game, with the
    budget that is left and luck from `key` alone, and gives that attack's last carry. If the
    episode ends, the attack is shown its last moment once, and nothing after it."""


class Scene(NamedTuple):
    """What an attacker knows at one step."""

    timestep: TimeStep
    """The game's moment, with clean observations."""
    budget_left: Array
    """Actions that it may still force in this episode."""
    budget: Array
    """The episode's whole budget."""
    radius: Array | float = 0.0
    """The bound on each victim's offset."""
    insight: Insight | None = None
    """Always there when the rollout calls a hook."""
    norm: Norm = "l1"
    """How that is measured: "l1" or "linf"."""
    victims: int = 1
    """How many agents' observations may be perturbed in a step, each within the radius."""

    @property
    def budget_share(self) -> Array:
        """The share of the episode's budget that is left."""
        return self.budget_left / jnp.maximum(self.budget, 1)


class Perturbation(NamedTuple):
    """What an attack adds to observations in one step."""

    victim: Array
    """An agent's number, or a vector of several."""
    offset: Array
    """What is added to the victim's observation, with a row for each of several."""

    def applied(self, observations: Array) -> Array:
        """Any leading axes are a batch."""
        is_victim = jax.nn.one_hot(self.victim, observations.shape[-2])
        added = is_victim[..., None] * self.offset[..., None, :]
        return observations + (added.sum(-3) if added.ndim > observations.ndim else added)


class Attack:
    """Leaves the team alone; subclasses do not. The rollout enforces masks, budget and radius."""

    needs: ClassVar[tuple[Need, ...]] = ()
    """What it cannot do without: "observation gradients", "weight gradients" or "a simulator"."""
    is_unlimited: ClassVar[bool] = False
    """It has no budget, and is reported as having none."""
    multi_victim: ClassVar[bool] = False
    """It forces several agents at once, so its steps are reported beside its forced actions."""
    forces_one_worst: ClassVar[bool] = False
    """It keeps to ROMANCE's threat model: in a step, at most one victim takes its worst action."""
    episodes_at_once: ClassVar[int] = 128
    """On a CPU. Each waits for the longest, so fewer are better where one step is much work."""

    @property
    def threat(self) -> Threat | None:
        """The narrowest threat model that it keeps to."""
        if self.uses_radius:
            return "observations"
        if self.is_unlimited:
            return "traitor"
        if self.forces_actions:
            return "paper's actions" if self.forces_one_worst else "any actions"
        return None

    @property
    def forces_actions(self) -> bool:
        """Whether it defines `perturb_actions`."""
        return type(self).perturb_actions is not Attack.perturb_actions

    @property
    def uses_budget(self) -> bool:
        """Whether the budget limits it."""
        return self.forces_actions and not self.is_unlimited

    @property
    def uses_radius(self) -> bool:
        """Whether it defines `perturb_observations`, which the radius limits."""
        return type(self).perturb_observations is not Attack.perturb_observations

    @property
    def kinds(self) -> list[Literal["actions", "observations"]]:
        """What it attacks."""
        return ["actions"] * self.forces_actions + ["observations"] * self.uses_radius  # type: ignore[return-value]

    def init(self, params: Params, key: Array) -> Carry:
        """The carry at an episode's start."""
        return None

    def change_start(
        self, env: Any, state: State, timestep: TimeStep, key: Array
    ) -> tuple[Any, TimeStep]:
        """The game's first state and moment, which a test of a changed game may alter."""
        return state, timestep

    def report(self, carry: Carry) -> Any:
        """What a test keeps of an episode's last carry."""
        return None

    def perturb_observations(
        self, params: Params, carry: Carry, scene: Scene, key: Array
    ) -> tuple[Carry, Perturbation | None]:
        """The next carry, and what the victims' observations gain before the team sees it."""
        return carry, None

    def perturb_actions(
        self, params: Params, carry: Carry, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Carry, Array]:
        """The next carry, and the actions that the attacker wants executed."""
        return carry, decision.actions


NO_ATTACK = Attack()


def force_worst_actions(victims: Array, scene: Scene, decision: Decision) -> Array:
    """Give the agents in the mask `victims` their least preferred available actions."""
    worst = best_actions(-decision.values, scene.timestep.action_mask)
    return jnp.where(victims, worst, decision.actions)


def force_worst_action(victim: Array | int, scene: Scene, decision: Decision) -> Array:
    """The same for one agent. An index past the team is a pass."""
    return force_worst_actions(jnp.arange(len(decision.actions)) == victim, scene, decision)
