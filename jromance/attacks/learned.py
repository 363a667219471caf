"""ROMANCE's sparsity-regularised attacker: a Q-network that picks a victim or passes."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Scene, force_worst_action
from jromance.networks.layers import apply, dense
from jromance.networks.policy import NO_ACTION, Decision
from jromance.settings.attackers import AttackerSettings
from jromance.utils.types import Params
from jromance_envs import Env, draws


class AttackerNetwork(nn.Module):
    hidden_size: int
    layers: int
    choices: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        for layer in range(self.layers):
            features = nn.relu(dense(features, self.hidden_size, f"hidden_{layer}"))
        return dense(features, self.choices, "head")


@dataclass(frozen=True)
class LearnedAttack(Attack):
    """Choices 0 to n - 1 name a victim and n passes. The carry is the last choice."""

    num_agents: int
    hidden_size: int = 64
    layers: int = 2
    attack_prior: float = 0.05
    temperature: float = 0.04
    smoothing: float = 0.0
    exploration: float = 0.0
    forces_one_worst = True

    @classmethod
    def for_testing(cls, num_agents: int, settings: AttackerSettings) -> "LearnedAttack":
        """With no smoothing or exploration, which would waste the budget and flatter the team."""
        network = settings.hidden_size, settings.layers
        return cls(num_agents, *network, settings.attack_prior, settings.temperature)

    @property
    def network(self) -> AttackerNetwork:
        """The Q-network, with an output for each choice."""
        return AttackerNetwork(self.hidden_size, self.layers, self.num_agents + 1)

    def init(self, params: Params, key: Array) -> Array:
        return jnp.int32(NO_ACTION)

    def perturb_actions(
        self, params: Params, carry: Array, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Array, Array]:
        choice = self.draw(self.values(params, features(scene)), key)
        choice = jnp.where(scene.budget_left > 0, choice, self.num_agents)
        return choice, force_worst_action(choice, scene, decision)

    def draw(self, values: Array, key: Array) -> Array:
        """A choice that is drawn from the policy for these Q-values."""
        log_policy = self.log_policy(values)
        gumbel = -jnp.log(-jnp.log(draws.uniform(key, log_policy.shape).clip(min=1e-37)))
        return jnp.argmax(self._explored(log_policy) + gumbel)

    def init_params(self, key: Array, feature_size: int) -> Params:
        """New weights, for features of that size."""
        return self.network.init(key, jnp.zeros(feature_size))["params"]

    def values(self, params: Params, features: Array) -> Array:
        """The Q-values [..., choices] for `features` [..., size]."""
        return apply(self.network, params, features)

    def log_policy(self, values: Array) -> Array:
        """Eq. 2, v = p_ref exp(Q / lambda) / Z, then smoothed. Log space keeps it finite."""
        log_policy = jax.nn.log_softmax(self._logits(values))
        if not self.smoothing:
            return log_policy
        kept = 1 - self.smoothing * (self.num_agents + 1)
        return jnp.log(jnp.exp(log_policy) * kept + self.smoothing)

    def soft_value(self, values: Array, has_budget: Array) -> Array:
        """Eq. 3's lambda log E_{p_ref} exp(Q / lambda). With no budget, only passing is open."""
        value = self.temperature * jax.nn.logsumexp(self._logits(values), axis=-1)
        return jnp.where(has_budget, value, values[..., -1])

    def _explored(self, log_policy: Array) -> Array:
        """Now and then, follow the reference policy, which mostly passes.

        Otherwise an attacker that has undervalued passing spends its budget at once, never sees
        a late step with budget left, and so never learns better.
        """
        if not self.exploration:
            return log_policy
        own, reference = jnp.exp(log_policy), self._prior(log_policy)
        return jnp.log(own + self.exploration * (reference - own))

    def _logits(self, values: Array) -> Array:
        return jnp.log(self._prior(values)) + values / self.temperature

    def _prior(self, like: Array) -> Array:
        prior = [self.attack_prior / self.num_agents] * self.num_agents + [1 - self.attack_prior]
        return jnp.broadcast_to(jnp.array(prior), like.shape)


def features(scene: Scene) -> Array:
    """The network's input: the state, any details of the agents, and the budget left."""
    state, details = scene.timestep.state, scene.timestep.agent_details
    parts = [state] if details is None else [state, details.reshape(*state.shape[:-1], -1)]
    return jnp.concatenate([*parts, scene.budget_share[..., None]], axis=-1)


def feature_size(env: Env) -> int:
    """The length of `features(scene)` in this game."""

    def first_features() -> Array:
        return features(Scene(env.reset(jax.random.key(0))[1], jnp.int32(0), jnp.int32(0)))

    return jax.eval_shape(first_features).size
