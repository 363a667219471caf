"""An attack that learns: `jromance audit TEAM --attack examples.saboteur:Saboteur`."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jromance.api import LearningAttack, Returns, features, log_probabilities, values_of


class Saboteur(LearningAttack):
    """At each step it passes, or forces any legal action on one agent. An actor-critic."""

    def __init__(self, spec):
        self.spec, self.moves = spec, spec.num_agents * spec.num_actions
        # A logit for each move, one for passing, and the value.
        self.network = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(self.moves + 2)])

    def init_params(self, key, feature_size):
        return self.network.init(key, jnp.zeros(feature_size))

    def init(self, params, key):
        return jnp.int32(self.moves)  # The carry is its last choice.

    def perturb_actions(self, params, carry, scene, decision, key):
        choice = jax.random.categorical(key, self._judge(params, scene)[0])
        victim, action = jnp.divmod(choice, self.spec.num_actions)
        return choice, jnp.where(
            jnp.arange(len(decision.actions)) == victim, action, decision.actions
        )

    def loss(self, params, frames, key):
        log_policy, values = self._judge(params, frames.scene)
        outcomes = frames.outcomes._replace(reward=-frames.outcomes.reward / self.spec.return_scale)
        errors = (
            jax.lax.stop_gradient(Returns(0.99, 0.9).targets(outcomes, values, values))
            - values[:-1]
        )
        advantages = jax.lax.stop_gradient(errors / (errors.std() + 1e-8))
        chosen = values_of(log_policy[:-1], frames.attack_carry[1:])
        return (errors**2 - chosen * advantages).mean(where=outcomes.is_step)

    def _judge(self, params, scene):
        outputs = self.network.apply(params, features(scene))
        legal = scene.timestep.action_mask.reshape(*outputs.shape[:-1], -1)
        legal &= scene.budget_left[..., None] > 0
        # At first it mostly passes, or it would never reach a late step with budget left.
        passing = outputs[..., -2:-1] + jnp.log(4.0 * self.moves)
        logits = jnp.concatenate([outputs[..., :-2], passing], -1)
        mask = jnp.concatenate([legal, jnp.ones_like(legal[..., :1])], -1)
        return log_probabilities(logits, mask), outputs[..., -1]
