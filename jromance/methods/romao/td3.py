"""TD3 (Fujimoto et al., 2018) on the attacker's latent action."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.hybrid import HybridAttack, Perceptron
from jromance.learners.optimizer import Optimizer, TrainState
from jromance.learners.returns import Returns
from jromance.networks.layers import apply
from jromance.rollout import Outcomes
from jromance.settings.attackers import ObsAttackerSettings
from jromance.utils.types import Params

TARGET_NOISE, NOISE_CLIP, ACTOR_DELAY = 0.1, 0.5, 2
OPTIMIZER = Optimizer("adam", max_grad_norm=10.0)


class Transitions(NamedTuple):
    """[time, windows, ...]"""

    features: Array
    latents: Array
    """At all frames but the last."""
    outcomes: Outcomes


class Td3State(NamedTuple):
    actor: TrainState
    critics: TrainState
    """Two, as rows."""


@dataclass(frozen=True)
class Td3:
    attack: HybridAttack
    settings: ObsAttackerSettings
    returns: Returns

    @property
    def critic(self) -> Perceptron:
        """The network from features and a latent to a value."""
        return Perceptron(self.settings.hidden_size, 1)

    def init(self, key: Array, feature_size: int) -> Td3State:
        """An untrained actor and two critics."""
        keys, inputs = jax.random.split(key, 3), jnp.zeros(feature_size + self.attack.latent_size)
        actor = self.attack.actor.init(keys[0], jnp.zeros(feature_size))["params"]
        critics = jax.vmap(lambda key: self.critic.init(key, inputs)["params"])(keys[1:])
        return Td3State(OPTIMIZER.init(actor), OPTIMIZER.init(critics))

    def update(
        self, state: Td3State, batch: Transitions, key: Array, index: Array
    ) -> tuple[Td3State, Array]:
        """One critic step and, at every second `index`, an actor step. Gives the critics' loss."""
        rate, target_rate = self.settings.learning_rate, self.settings.target_rate
        loss, grads = jax.value_and_grad(self.critic_loss)(state.critics.params, state, batch, key)
        state = state._replace(critics=OPTIMIZER.step(state.critics, grads, rate))

        def with_actor_step() -> Td3State:
            grads = jax.grad(self.actor_loss)(state.actor.params, state.critics.params, batch)
            actor = OPTIMIZER.step(state.actor, grads, rate)
            return Td3State(actor.move_target(target_rate), state.critics.move_target(target_rate))

        is_due = index % ACTOR_DELAY == ACTOR_DELAY - 1
        return jax.lax.cond(is_due, with_actor_step, lambda: state), loss

    def critic_loss(
        self, critics: Params, state: Td3State, batch: Transitions, key: Array
    ) -> Array:
        """The critics' squared errors against the lesser of their targets' values."""
        latents = self.attack.latent(state.actor.target_params, batch.features)
        noise = TARGET_NOISE * jax.random.normal(key, latents.shape)
        latents = (latents + noise.clip(-NOISE_CLIP, NOISE_CLIP)).clip(-1, 1)
        values = self._values(state.critics.target_params, batch.features, latents).min(0)
        predictions = self._values(critics, batch.features[:-1], batch.latents)
        losses = jax.vmap(self.returns.loss, (None, 0, None, None))
        return losses(batch.outcomes, predictions, values, values).sum()

    def actor_loss(self, actor: Params, critics: Params, batch: Transitions) -> Array:
        """The first critic's value, negated, plus a cost on saturating tanh."""
        drives = apply(self.attack.actor, actor, batch.features)
        first = jax.tree.map(lambda rows: rows[:1], critics)
        values = self._values(first, batch.features, jnp.tanh(drives))
        # An actor deep in tanh's flat ends could not follow the team from turn to turn.
        return -values.mean() + self.settings.saturation_cost * (drives**2).mean()

    def _values(self, critics: Params, features: Array, latents: Array) -> Array:
        inputs = jnp.concatenate([features, latents], -1)
        return jax.vmap(lambda critic: apply(self.critic, critic, inputs)[..., 0])(critics)
