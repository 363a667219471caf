"""HyAR (Li et al., 2021): a latent space for the hybrid action (victim, perturbation).

A latent is [e, u] in [-1, 1]. The embedding e names the victim, and u is the VAE's z, rescaled by
the latent space constraint. The VAE works on a `shape` in place of the perturbation: a vector
with a mean square of 1, whose signed powers are the perturbation's entries. Dense and
one-entry perturbations are then equally large to its loss, which keeps it from ignoring z.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.layers import apply, dense
from jromance.settings.attackers import HyarSettings
from jromance.utils.types import Params

SHARPNESS = 6  # At 2, the decoder's small errors in other entries take most of the radius.
CENTRAL_SHARE = 96
LEAST_GAP = 1.0
RELABEL_NOISE, NOISE_CLIP = 0.1, 0.5


class Moves(NamedTuple):
    """Hybrid actions, where they were taken, and what followed. Leading axes are a batch."""

    features: Array
    victims: Array
    shapes: Array
    changes: Array
    """The next features minus these."""
    is_step: Array
    """False where no step of the game followed."""


def to_direction(shapes: Array) -> Array:
    """The perturbation of L1 norm 1 that a shape stands for."""
    peaks = jnp.maximum(jnp.abs(shapes).max(-1, keepdims=True), 1e-12)
    weights = (shapes / peaks) ** SHARPNESS
    return jnp.sign(shapes) * weights / jnp.maximum(weights.sum(-1, keepdims=True), 1)


def to_shape(directions: Array) -> Array:
    """The shapes that stand for these directions of an offset."""
    return standardised(jnp.sign(directions) * jnp.abs(directions) ** (1 / SHARPNESS))


def standardised(shapes: Array) -> Array:
    """`shapes`, each scaled to a root mean square of 1."""
    return shapes / jnp.maximum(jnp.sqrt((shapes**2).mean(-1, keepdims=True)), 1e-12)


class Trunk(nn.Module):
    """Joins a vector to the features and the victim's embedding, by an element-wise product."""

    settings: HyarSettings

    @nn.compact
    def __call__(self, features: Array, embeddings: Array, vectors: Array) -> Array:
        size = self.settings.hidden_size
        condition = dense(jnp.concatenate([features, embeddings], -1), size, "condition")
        hidden = nn.relu(condition) * nn.relu(dense(vectors, size, "vector"))
        for layer in range(self.settings.layers):
            hidden = nn.relu(dense(hidden, size, f"hidden_{layer}"))
        return hidden


class Encoder(nn.Module):
    settings: HyarSettings

    @nn.compact
    def __call__(self, features: Array, embeddings: Array, shapes: Array) -> tuple[Array, Array]:
        """The mean and log standard deviation of z."""
        hidden = Trunk(self.settings, name="trunk")(features, embeddings, shapes)
        size = self.settings.latent_size
        return dense(hidden, size, "mean"), dense(hidden, size, "log_deviation").clip(-4, 15)


class Decoder(nn.Module):
    settings: HyarSettings
    shape_size: int

    @nn.compact
    def __call__(self, features: Array, embeddings: Array, codes: Array) -> tuple[Array, Array]:
        """The shape, and from the dynamics head the change of features."""
        hidden = Trunk(self.settings, name="trunk")(features, embeddings, codes)
        deeper = nn.relu(dense(hidden, self.settings.hidden_size, "dynamics_hidden"))
        return dense(hidden, self.shape_size, "shape"), dense(deeper, features.shape[-1], "change")


@dataclass(frozen=True)
class Hyar:
    """Params: "table", "encoder" and "decoder" learn; `calibrate` sets the rest."""

    num_agents: int
    observation_size: int
    settings: HyarSettings

    @property
    def latent_size(self) -> int:
        """The entries of a latent: the victim's embedding, then the offset's code."""
        return self.settings.embedding_size + self.settings.latent_size

    def init_params(self, key: Array, feature_size: int) -> Params:
        """New weights for the embeddings, the encoder and the decoder."""
        settings, keys = self.settings, jax.random.split(key, 3)
        shape = (self.num_agents, settings.embedding_size)
        condition = jnp.zeros(feature_size), jnp.zeros(settings.embedding_size)
        codes, shapes = jnp.zeros(settings.latent_size), jnp.zeros(self.observation_size)
        return {
            "table": jax.random.uniform(keys[0], shape, minval=-1, maxval=1),
            "encoder": Encoder(settings).init(keys[1], *condition, shapes)["params"],
            "decoder": self._decoder.init(keys[2], *condition, codes)["params"],
            "bounds": jnp.stack([codes - 1, codes + 1]),
            "dynamics_error": jnp.float32(0),
        }

    def for_play(self, params: Params) -> Params:
        """The params that `decode` needs."""
        return {name: params[name] for name in ("table", "decoder", "bounds")}

    def decode(self, params: Params, features: Array, latents: Array) -> tuple[Array, Array]:
        """The victim and the shape."""
        embeddings, units = jnp.split(latents, [self.settings.embedding_size], axis=-1)
        victims = self._nearest(params, embeddings)
        return victims, self._decode(params, features, victims, self._codes(params, units))[0]

    def encode(self, params: Params, moves: Moves, key: Array) -> Array:
        """Latents for `moves`, with the noise that HyAR gives a relabelled one."""
        embedding_key, code_key = jax.random.split(key)
        rows = self._rows(params, moves.victims)
        noise = (RELABEL_NOISE * jax.random.normal(embedding_key, rows.shape)).clip(
            -NOISE_CLIP, NOISE_CLIP
        )
        codes = self._sample(params, moves, code_key)[0]
        low, high = (jnp.broadcast_to(bound, codes.shape) for bound in params["bounds"])
        units = (2 * codes - high - low) / jnp.maximum(high - low, 1e-6)
        return jnp.concatenate([rows + noise, units], -1).clip(-1, 1)

    def loss(self, params: Params, moves: Moves, key: Array) -> Array:
        """Reconstruction, KL and dynamics, each a mean over entries as in HyAR's code."""
        codes, means, log_deviations = self._sample(params, moves, key)
        shapes, changes = self._decode(params, moves.features, moves.victims, codes)
        divergence = (means**2 + jnp.exp(2 * log_deviations) - 1) / 2 - log_deviations
        losses = (
            2 * ((shapes - moves.shapes) ** 2).mean(-1)
            + self.settings.kl_weight * divergence.mean(-1)
            + self.settings.dynamics_weight * ((changes - moves.changes) ** 2).mean(-1)
        )
        return _mean(losses, moves.is_step) + self._crowding(params)

    def calibrate(self, params: Params, moves: Moves, key: Array) -> Any:
        """The latent space constraint: u spans the central 96% of the codes of real moves."""
        codes = self._sample(params, moves, key)[0]
        tail = (100 - CENTRAL_SHARE) / 2
        real = jnp.where(moves.is_step[:, None], codes, jnp.nan)
        bounds = jnp.nanpercentile(real, jnp.array([tail, 100 - tail]), axis=0)
        error = _mean(self._dynamics_errors(params, moves, codes), moves.is_step)
        return params | {"bounds": jnp.nan_to_num(bounds), "dynamics_error": error}

    def correct(
        self, params: Params, moves: Moves, latents: Array, is_unlabelled: Array, key: Array
    ) -> Array:
        """Representation shift correction: relabel each part that no longer means its move."""
        size = self.settings.embedding_size
        embeddings, units = jnp.split(latents, [size], axis=-1)
        errors = self._dynamics_errors(params, moves, self._codes(params, units))
        is_stale = jnp.where(
            jnp.broadcast_to(jnp.arange(self.latent_size) < size, latents.shape),
            (self._nearest(params, embeddings) != moves.victims)[..., None],
            (errors > self.settings.relabel_factor * params["dynamics_error"])[..., None],
        )
        relabelled = self.encode(params, moves, key)
        return jnp.where(is_stale | is_unlabelled[..., None], relabelled, latents)

    @property
    def _decoder(self) -> Decoder:
        return Decoder(self.settings, self.observation_size)

    def _rows(self, params: Params, victims: Array) -> Array:
        return jax.nn.one_hot(victims, self.num_agents) @ jnp.tanh(params["table"])

    def _crowding(self, params: Params) -> Array:
        """Where the victim hardly shows in the next state, nothing else keeps the rows apart."""
        rows = jnp.tanh(params["table"])
        squared_gaps = ((rows[:, None] - rows[None]) ** 2).sum(-1)
        return jnp.triu(nn.relu(LEAST_GAP**2 - squared_gaps), 1).sum()

    def _nearest(self, params: Params, embeddings: Array) -> Array:
        rows = jnp.tanh(params["table"])
        scores = 2 * embeddings @ rows.T
        return jnp.argmax(scores - jnp.broadcast_to((rows**2).sum(-1), scores.shape), axis=-1)

    def _codes(self, params: Params, units: Array) -> Array:
        low, high = (jnp.broadcast_to(bound, units.shape) for bound in params["bounds"])
        return (high + low + units * (high - low)) / 2

    def _sample(self, params: Params, moves: Moves, key: Array) -> tuple[Array, Array, Array]:
        inputs = moves.features, self._rows(params, moves.victims), moves.shapes
        means, log_deviations = apply(Encoder(self.settings), params["encoder"], *inputs)
        noise = jax.random.normal(key, means.shape)
        return means + jnp.exp(log_deviations) * noise, means, log_deviations

    def _decode(
        self, params: Params, features: Array, victims: Array, codes: Array
    ) -> tuple[Array, Array]:
        return apply(self._decoder, params["decoder"], features, self._rows(params, victims), codes)

    def _dynamics_errors(self, params: Params, moves: Moves, codes: Array) -> Array:
        changes = self._decode(params, moves.features, moves.victims, codes)[1]
        return ((changes - moves.changes) ** 2).mean(-1)


def _mean(values: Array, counts: Array) -> Array:
    return jnp.where(counts, values, 0).sum() / jnp.maximum(counts.sum(), 1)
