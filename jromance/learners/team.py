"""A Q-learning team's networks and their loss."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.learners.returns import Returns
from jromance.networks.agents import GreedyAgents
from jromance.networks.layers import apply
from jromance.networks.mixers import MIXERS, Mixer, MixerInput
from jromance.networks.policy import Policy, View, best_actions, values_of
from jromance.rollout import Outcomes
from jromance.settings.stages import TeamSettings
from jromance_envs import EnvSpec


class Experience(NamedTuple):
    """What the team learns from: [time, windows, ...]."""

    views: View
    outcomes: Outcomes
    state: Array
    budget_share: Array


@dataclass(frozen=True)
class Team:
    spec: EnvSpec
    learner: str
    settings: TeamSettings

    @property
    def policy(self) -> GreedyAgents:
        return GreedyAgents(self.spec, self.settings)

    @property
    def mixer(self) -> Mixer:
        return MIXERS[self.learner](self.settings)

    def init_params(self, key: Array) -> Any:
        agent_key, mixer_key = jax.random.split(key)
        values = jnp.zeros((self.spec.num_agents, self.spec.num_actions))
        actions, state = values.argmax(-1), jnp.zeros(self.spec.state_size)
        inputs = MixerInput(values, actions, values == 0, state, jnp.float32(0))
        return {
            "agent": self.policy.init_params(agent_key),
            "mixer": self.mixer.init(mixer_key, inputs).get("params", {}),
        }

    def mix(self, params: Any, inputs: MixerInput) -> Array:
        """Q_tot."""
        return apply(self.mixer, params["mixer"], inputs)

    def loss(
        self, params: Any, target_params: Any, memory: Array, batch: Experience, returns: Returns
    ) -> Array:
        """Eq. 9 with double Q-learning, from the agents' `memory` at each window's start."""
        views, done = batch.views, batch.outcomes.done
        values = self.policy.replay(params, memory, views, done)
        target_values = self.policy.replay(target_params, memory, views, done)

        def mix(params: Any, values: Array, actions: Array) -> Array:
            inputs = MixerInput(values, actions, views.action_mask, batch.state, batch.budget_share)
            return self.mix(params, inputs)

        # The chosen action, not the forced one: to the team, the attacker is part of the world.
        chosen = jnp.roll(views.last_chosen, -1, axis=0)
        predictions = mix(params, values, chosen)[:-1]
        bootstraps = mix(target_params, target_values, best_actions(values, views.action_mask))
        return returns.loss(batch.outcomes, predictions, bootstraps, bootstraps)


@dataclass(frozen=True, eq=False)
class OwnTeam:
    """A user's policy, which can be attacked but not trained. Its value is its agents' sum."""

    policy: Policy

    def init_params(self, key: Array) -> Any:
        return getattr(self.policy, "params", None)

    def mix(self, params: Any, inputs: MixerInput) -> Array:
        return values_of(inputs.values, inputs.actions).sum(-1)


AnyTeam = Team | OwnTeam
