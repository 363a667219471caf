"""The Wolfpack attack (Lee et al., 2025): one agent is struck, then those who would help it."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Scene, force_worst_actions
from jromance.attacks.learned import AttackerNetwork, features
from jromance.networks.layers import apply
from jromance.networks.policy import Decision, best_actions, innermost_params
from jromance.networks.team import Team
from jromance.utils.types import Carry, Params

FOLLOW_UP_STEPS = 3
HORIZON = 20  # A wave starts within this many steps of the last one.
TEMPERATURE = 0.5
PROBE_RATE = 5e-4


class Wave(NamedTuple):
    followers: Array
    """bool [agents]"""
    steps_left: Array
    since_start: Array


@dataclass(frozen=True)
class Wolfpack(Attack):
    """Its params are those of the damage predictor, which `methods.wall` fits to the team."""

    team: Team
    num_agents: int
    needs = ("weight gradients", "a simulator")
    multi_victim = True

    @property
    def followers(self) -> int:
        """The paper's 2, 3 and 4 for teams of 5, 8 and 10."""
        return max((self.num_agents - 1) // 2, 1)

    @property
    def predictor(self) -> AttackerNetwork:
        """The network from features to the damage of each possible wave."""
        return AttackerNetwork(64, 2, HORIZON * self.num_agents)

    def init_params(self, key: Array, feature_size: int) -> Params:
        """New weights for the predictor."""
        return self.predictor.init(key, jnp.zeros(feature_size))["params"]

    def damages(self, params: Params, features: Array) -> Array:
        """[..., steps from now, first victim]: what a wave would take off the team's value."""
        outputs = apply(self.predictor, params, features)
        return outputs.reshape(*outputs.shape[:-1], HORIZON, self.num_agents)

    def init(self, params: Params, key: Array) -> Carry:
        return Wave(jnp.zeros(self.num_agents, bool), jnp.int32(0), jnp.int32(0))

    def perturb_actions(
        self, params: Params, carry: Carry, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Carry, Array]:
        choice_key, timing_key = jax.random.split(key)
        first, followers = self.choose(scene, decision, choice_key)
        wave, victims = self.advance(params, carry, scene, first, followers, timing_key)
        return wave, force_worst_actions(victims, scene, decision)

    def advance(
        self, params: Params, wave: Wave, scene: Scene, first: Array, followers: Array, key: Array
    ) -> tuple[Wave, Array]:
        """Go on with the wave, or perhaps start one on `first`. Also gives this step's victims."""
        damages = self.damages(params, features(scene))
        is_now = jax.random.uniform(key) < start_chance(damages.max(-1), wave.since_start)
        is_running = wave.steps_left > 0
        starts = is_now & ~is_running & first.any()
        victims = jnp.where(starts, first, wave.followers & is_running)
        started = Wave(followers, jnp.int32(FOLLOW_UP_STEPS), jnp.int32(1))
        going = Wave(wave.followers, wave.steps_left - is_running, wave.since_start + 1)
        return jax.tree.map(lambda new, old: jnp.where(starts, new, old), started, going), victims

    def choose(self, scene: Scene, decision: Decision, key: Array) -> tuple[Array, Array]:
        """Masks of a random first victim and of its followers, among agents that can be forced."""
        agents = jnp.arange(self.num_agents)
        everyone = jnp.ones(self.num_agents, bool)
        can_be_forced = force_worst_actions(everyone, scene, decision) != decision.actions
        first = agents == best_actions(jax.random.uniform(key, agents.shape), can_be_forced)
        first &= can_be_forced
        others = scene.timestep.alive & ~first
        shifts = jnp.where(others, self.responses(first, scene, decision, key), -1)
        ahead = (shifts[None] > shifts[:, None]) | (
            (shifts[None] == shifts[:, None]) & (agents[None] < agents[:, None])
        )
        return first, others & (ahead.sum(1) < self.followers)

    def responses(self, first: Array, scene: Scene, decision: Decision, key: Array) -> Array:
        """How far each agent's policy moves, as a KL, when the team learns to offset the strike."""
        assert scene.insight is not None
        policy, params, memory, view, _ = scene.insight
        params, forced = (
            innermost_params(policy, params),
            force_worst_actions(first, scene, decision),
        )

        def values(weights: Params) -> Array:
            return self.team.policy.act(weights, memory, view, key)[1].values

        before, pull_back = jax.vjp(values, params)
        aim = self.team_value(scene, before, decision.actions)
        value_grads = jax.grad(lambda now: (self.team_value(scene, now, forced) - aim) ** 2)(before)
        (grads,) = pull_back(value_grads)
        # The first step of a fresh Adam.
        moved = jax.tree.map(
            lambda old, g: old - PROBE_RATE * g / (jnp.abs(g) + 1e-8), params, grads
        )
        old, new = _log_policy(before), _log_policy(values(moved))
        # The added terms sum to 0. They keep a small KL from drowning in rounding.
        return (jnp.exp(old) * (old - new + jnp.expm1(new - old))).sum(-1)

    def team_value(self, scene: Scene, values: Array, actions: Array) -> Array:
        """Q_tot, as if no attacker were about."""
        assert scene.insight is not None
        params = innermost_params(*scene.insight[:2])
        return self.team.team_value(params, values, actions, scene.timestep)


def start_chance(damages: Array, since_start: Array) -> Array:
    """The present's share of a softmax over the steps that are left until a wave is due."""
    is_open = jnp.arange(HORIZON) < jnp.maximum(HORIZON - since_start, 1)
    return jax.nn.softmax(damages / TEMPERATURE, where=is_open)[0]


def _log_policy(values: Array) -> Array:
    centred = values - values.mean(-1, keepdims=True)
    return jax.nn.log_softmax(centred / (centred.std(-1, keepdims=True) + 1e-8))
