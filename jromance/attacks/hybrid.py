"""ROMAO's attacker: an actor that picks a latent, which decodes to a victim and a perturbation."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.hyar import Hyar, standardised, to_direction
from jromance.attacks.learned import features
from jromance.networks.layers import apply, dense
from jromance.settings.schema import RunSettings
from jromance.utils.types import Carry, Params
from jromance_envs import EnvSpec


def perturbation(victim: Array, shape: Array, scene: Scene) -> Perturbation:
    """A decoded move, at the full radius. The attacker has one victim, however many are allowed."""
    direction = to_direction(shape) if scene.norm == "l1" else (2 * standardised(shape)).clip(-1, 1)
    return Perturbation(victim, scene.radius * direction)


class Perceptron(nn.Module):
    hidden_size: int
    output_size: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        for layer in range(2):
            inputs = nn.relu(dense(inputs, self.hidden_size, f"hidden_{layer}"))
        return dense(inputs, self.output_size, "head")


@dataclass(frozen=True)
class HybridAttack(Attack):
    """Params: "actor" and "hyar". Without HyAR, the latent is the shape and agent 0 the victim."""

    hidden_size: int
    observation_size: int
    hyar: Hyar | None

    @classmethod
    def from_settings(
        cls, spec: EnvSpec, settings: RunSettings, is_hybrid: bool = True
    ) -> "HybridAttack":
        """The attack of a run. Unless it `is_hybrid`, it has no HyAR and one fixed victim."""
        hyar = Hyar(spec.num_agents, spec.observation_size, settings.hyar)
        hidden_size = settings.obs_attacker.hidden_size
        return cls(hidden_size, spec.observation_size, hyar if is_hybrid else None)

    @property
    def latent_size(self) -> int:
        """The entries of the actor's output."""
        return self.hyar.latent_size if self.hyar else self.observation_size

    @property
    def actor(self) -> Perceptron:
        """The network from features to a latent."""
        return Perceptron(self.hidden_size, self.latent_size)

    def init_params(self, key: Array, feature_size: int) -> Params:
        """New weights, for features of that size."""
        actor = self.actor.init(key, jnp.zeros(feature_size))["params"]
        return self.join(actor, self.hyar and self.hyar.init_params(key, feature_size))

    def join(self, actor: Params, hyar: Params) -> Params:
        """The attack's params, from those of an actor and of HyAR."""
        return {"actor": actor, "hyar": self.hyar.for_play(hyar) if self.hyar else None}

    def perturb_observations(
        self, params: Params, carry: Carry, scene: Scene, key: Array
    ) -> tuple[Carry, Perturbation]:
        inputs = features(scene)
        victim, shape = self.decode(params, inputs, self.latent(params["actor"], inputs))
        return carry, perturbation(victim, shape, scene)

    def latent(self, actor: Params, features: Array) -> Array:
        """The actor's latent action, from -1 to 1."""
        return jax.nn.tanh(apply(self.actor, actor, features))

    def decode(self, params: Params, features: Array, latent: Array) -> tuple[Array, Array]:
        """The victim, and the shape of the offset, that a latent stands for."""
        if self.hyar is None:
            return jnp.int32(0), latent
        return self.hyar.decode(params["hyar"], features, latent)
