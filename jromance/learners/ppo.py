"""Recurrent PPO (Schulman et al., 2017) with a central critic, MAPPO, or one for each agent."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.learners.base import Clock, Learner
from jromance.learners.batch import Batch
from jromance.learners.optimizer import TrainState
from jromance.networks.layers import apply, dense
from jromance.networks.policy import log_probabilities, values_of
from jromance.utils.devices import take_rows
from jromance.utils.sharing import seed_by_seed, summed_shares
from jromance.utils.types import Metrics, Params
from jromance_envs import TimeStep

ADVANTAGE_SCALE = 1e-3
"""For Wolfpack: the share of a good return that one nat of log-probability stands for."""


class Critic(nn.Module):
    """Two dense layers and a value, in units of a good episode's return."""

    size: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for layer in range(2):
            inputs = nn.relu(dense(inputs, self.size, f"hidden_{layer}"))
        return dense(inputs, 1, "head")[..., 0]


class Targets(NamedTuple):
    """[steps, windows, critics], where MAPPO has one critic and IPPO one for each agent."""

    values: Array
    advantages: Array


@dataclass(frozen=True)
class Ppo(Learner):
    """The agents' outputs are logits. Its params are {"agent": ..., "critic": ...}."""

    def critic_inputs(self, observations: Array, state: Array, budget_share: Array) -> Array:
        """[..., critics, size]: what each critic sees."""
        raise NotImplementedError

    def init_params(self, key: Array) -> Params:
        (agent_key, critic_key), spec = jax.random.split(key), self.setup.spec
        observations = jnp.zeros((spec.num_agents, spec.observation_size))
        inputs = self.critic_inputs(observations, jnp.zeros(spec.state_size), jnp.float32(0))
        critic = self._critic.init(critic_key, inputs)["params"]
        return {"agent": self.policy.init_params(agent_key), "critic": critic}

    def update(
        self, state: TrainState, batch: Batch, key: Array, clock: Clock
    ) -> tuple[TrainState, Metrics]:
        ppo, batch, rate = self.setup.settings.ppo, self._as_shown(batch), self.learning_rate(clock)
        targets, (order_key, key) = self.targets(state.params, batch), jax.random.split(key)
        orders = jax.vmap(lambda key: jax.random.permutation(key, batch.actions.shape[1]))(
            jax.random.split(order_key, ppo.epochs)
        ).reshape(ppo.epochs * ppo.minibatches, -1)

        def step(state: TrainState, drawn: tuple[Array, Array]) -> tuple[TrainState, Any]:
            windows, key = drawn
            whole = batch.take(windows)

            def objective(params: Params, own: Array) -> tuple[Array, Array]:
                part, aims = batch.take(own), take_rows(targets, np.s_[:, own])
                weight = _count(_choices(part)) / _count(_choices(whole))
                surrogate, entropy = self.surrogate(params, part, aims.advantages)
                errors = self._values(params, part)[:-1] - aims.values
                loss = part.mean(errors**2) + self.penalty(params, part, key)
                gain = surrogate + ppo.entropy_weight * entropy
                return loss * (part.steps / whole.steps) - weight * gain, weight * entropy

            gradient = jax.value_and_grad(objective, has_aux=True)
            terms, grads = seed_by_seed(
                lambda: summed_shares(functools.partial(gradient, state.params), windows)
            )
            return self.optimizer.step(state, grads, rate), terms

        keys = jax.random.split(key, len(orders))
        state, (losses, entropies) = jax.lax.scan(step, state, (orders, keys))
        metrics = {"team_loss": losses.mean(), "entropy": entropies.mean()}
        return state, metrics | {"updates": jnp.int32(len(orders))}

    def targets(self, params: Params, batch: Batch) -> Targets:
        """TD(lambda) returns, and GAE's advantages with mean 0 and deviation 1."""
        values = self._values(params, batch)
        outcomes = batch.outcomes.for_each(values.shape[-1])
        outcomes = outcomes._replace(reward=outcomes.reward / self.setup.spec.return_scale)
        returns = self.returns.targets(outcomes, values, values)
        advantages = returns - values[:-1]
        advantages -= batch.mean(advantages)
        return Targets(returns, advantages / (jnp.sqrt(batch.mean(advantages**2)) + 1e-8))

    def surrogate(self, params: Params, batch: Batch, advantages: Array) -> tuple[Array, Array]:
        """The mean of min(r A, clip(r) A), and the policy's mean entropy.

        The ratio r is that of the action that an agent chose, even where another was forced. Only
        the chosen one was drawn from the policy, and the attacker is part of the world. Dropping
        forced steps would be biased too, since an attacker's move depends on the agent's.
        """
        assert batch.preferences is not None
        mask, clip = batch.views.action_mask[:-1], self.setup.settings.ppo.clip
        new = log_probabilities(batch.outputs(self.policy, params)[:-1], mask)
        old = log_probabilities(batch.preferences, mask)
        counts = _choices(batch)
        ratios = jnp.exp(jnp.where(counts, values_of(new - old, batch.actions), 0))
        gains = jnp.minimum(ratios * advantages, ratios.clip(1 - clip, 1 + clip) * advantages)
        entropies = -(jnp.exp(new) * new * mask).sum(-1)
        total = _count(counts)
        return (gains * counts).sum() / total, (entropies * counts).sum() / total

    def team_value(self, params: Params, values: Array, actions: Array, step: TimeStep) -> Array:
        """V(s) plus the actions' log-probabilities, which a soft policy makes an advantage."""
        inputs = self.critic_inputs(step.observations, step.state, jnp.float32(0))
        value = apply(self._critic, params["critic"], inputs).mean()
        advantage = values_of(log_probabilities(values, step.action_mask), actions).sum()
        return self.setup.spec.return_scale * (value + ADVANTAGE_SCALE * advantage)

    @property
    def batch_windows(self) -> int:
        return self.setup.stage.envs // self.setup.settings.ppo.minibatches

    @property
    def _critic(self) -> Critic:
        return Critic(self.setup.settings.team.critic_size)

    def _values(self, params: Params, batch: Batch) -> Array:
        inputs = self.critic_inputs(batch.views.observations, batch.state, batch.budget_share)
        return apply(self._critic, params["critic"], inputs)


class Mappo(Ppo):
    """MAPPO (Yu et al., 2022): one critic sees the global state and the budget that is left."""

    def critic_inputs(self, observations: Array, state: Array, budget_share: Array) -> Array:
        return jnp.concatenate([state, budget_share[..., None]], -1)[..., None, :]


class Ippo(Ppo):
    """IPPO (de Witt et al., 2020): each agent's critic sees its observation and its number."""

    def critic_inputs(self, observations: Array, state: Array, budget_share: Array) -> Array:
        agents = self.setup.spec.num_agents
        identities = jnp.broadcast_to(jnp.eye(agents), (*observations.shape[:-1], agents))
        return jnp.concatenate([observations, identities], -1)


def _choices(batch: Batch) -> Array:
    """Where an agent had a choice. At a reset, the old preferences belong to no step."""
    return batch.outcomes.is_step[..., None] & (batch.views.action_mask[:-1].sum(-1) > 1)


def _count(marks: Array) -> Array:
    return jnp.maximum(marks.sum(), 1)
