"""What it takes to play as a team."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jromance.utils.errors import UnplayableError
from jromance.utils.types import Memory, Params
from jromance_envs import draws

NO_ACTION = -1


class View(NamedTuple):
    """All that a policy may know at one step, with a row per agent."""

    observations: Array
    """float [agents, observation_size]"""
    action_mask: Array
    """bool [agents, actions]"""
    last_chosen: Array
    """NO_ACTION at an episode's start."""
    last_executed: Array
    """Differs from `last_chosen` after an attack."""
    visible: Array | None = None
    """[agents, agents]: whose messages each agent can hear. Replays leave it out."""


class Decision(NamedTuple):
    """What a policy does at one step."""

    actions: Array
    """int [agents]"""
    preferences: Array | None = None
    """float [agents, actions]: Q-values or logits; higher is better. A script may have none."""

    @property
    def values(self) -> Array:
        """The preferences, for an attack that cannot do without them."""
        if self.preferences is None:
            raise UnplayableError(
                "it needs Q-values or logits, and the policy gives no preferences"
            )
        return self.preferences


class Policy(Protocol):
    def init(self) -> Memory:
        """The memory at an episode's start."""

    def act(
        self, params: Params, memory: Memory, view: View, key: Array
    ) -> tuple[Memory, Decision]:
        """The next memory, and the team's decision."""


@dataclass(frozen=True)
class Wrapper:
    """A policy around another. Its params are (that policy's, its own)."""

    policy: Policy

    def init(self) -> Memory:
        """The inner policy's first memory."""
        return self.policy.init()

    @property
    def temperature(self) -> float:
        """That at which the inner policy draws its actions, or 0."""
        return getattr(self.policy, "temperature", 0.0)


def innermost_params(policy: Policy, params: Params) -> Params:
    """The params of the policy inside any wrappers."""
    return innermost_params(policy.policy, params[0]) if isinstance(policy, Wrapper) else params


@dataclass(frozen=True)
class Exploring(Wrapper):
    """Epsilon-greedy play. Its own param is epsilon."""

    def act(
        self, params: Params, memory: Memory, view: View, key: Array
    ) -> tuple[Memory, Decision]:
        """The inner policy's decision, where each agent acts at random with chance epsilon."""
        policy_params, epsilon = params
        policy_key, noise_key = draws.split(key)
        memory, decision = self.policy.act(policy_params, memory, view, policy_key)
        agents, actions = view.action_mask.shape
        noise = draws.uniform(noise_key, (agents, 1 + actions))
        uniform_actions = best_actions(noise[:, 1:], view.action_mask)
        explored = jnp.where(noise[:, 0] < epsilon, uniform_actions, decision.actions)
        return memory, decision._replace(actions=explored)


@dataclass(frozen=True)
class Sampling(Wrapper):
    """Play that draws from the softmax of the preferences. It has no params of its own."""

    def act(
        self, params: Params, memory: Memory, view: View, key: Array
    ) -> tuple[Memory, Decision]:
        """The inner policy's preferences, with actions that are drawn from them."""
        policy_key, noise_key = draws.split(key)
        memory, decision = self.policy.act(params[0], memory, view, policy_key)
        drawn = drawn_actions(decision.values, view.action_mask, noise_key)
        return memory, decision._replace(actions=drawn)


def log_probabilities(preferences: Array, action_mask: Array) -> Array:
    """The log-softmax over the available actions. The others get a finite, very low number."""
    return jax.nn.log_softmax(jnp.where(action_mask, preferences, -1e9))


def best_actions(preferences: Array, action_mask: Array) -> Array:
    """The most preferred of the available actions."""
    # Clipping keeps an available action of preference -inf ahead of the masked ones.
    lowest = jnp.finfo(preferences.dtype).min
    return jnp.argmax(jnp.where(action_mask, preferences.clip(min=lowest), -jnp.inf), axis=-1)


def drawn_actions(preferences: Array, action_mask: Array, key: Array) -> Array:
    """Draws from the softmax over the available actions, by the Gumbel trick."""
    uniform = draws.uniform(key, action_mask.shape).clip(min=1e-37)
    return best_actions(preferences - jnp.log(-jnp.log(uniform)), action_mask)


def values_of(preferences: Array, actions: Array) -> Array:
    """Each action's entry, or 0 for NO_ACTION. Unlike a gather, it has a cheap gradient."""
    return (preferences * jax.nn.one_hot(actions, preferences.shape[-1])).sum(-1)
