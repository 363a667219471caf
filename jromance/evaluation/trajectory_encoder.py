"""ROMAO's trajectory encoder: a transformer that learns to predict an episode's last state."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.learners.optimizer import Optimizer, TrainState
from jromance.networks.layers import apply, dense
from jromance.utils.types import Params

WIDTH, HEADS, MOST_TOKENS = 32, 2, 64
BATCH, LEARNING_RATE = 16, 2e-3


class Trajectories(NamedTuple):
    """Episodes, along any leading axes."""

    states: Array
    """[..., max_steps, state_size], before each step."""
    next_states: Array
    lengths: Array


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, states: Array, length: Array) -> tuple[Array, Array]:
        """One episode's embedding, and the last state that it predicts."""
        times = jnp.arange(0, len(states), math.ceil(len(states) / MOST_TOKENS))
        is_step = times < length
        clock = self.param("clock", nn.initializers.normal(0.1), (len(times), WIDTH))
        tokens = dense(states[times], WIDTH, "state") + clock
        attention = nn.MultiHeadDotProductAttention(HEADS)
        tokens += attention(nn.LayerNorm()(tokens), mask=is_step[None, None])
        tokens += dense(nn.gelu(dense(nn.LayerNorm()(tokens), 2 * WIDTH, "wide")), WIDTH, "narrow")
        embedding = tokens.mean(0, where=is_step[:, None])
        return embedding, dense(
            nn.relu(dense(embedding, 4 * WIDTH, "decoder")), states.shape[1], "last"
        )


def embed(lessons: Trajectories, subjects: Trajectories, key: Array, updates: int) -> Array:
    """Train an encoder on `lessons` [episodes], and embed `subjects` [attackers, episodes]."""
    encoder, optimizer = Encoder(), Optimizer("adam", max_grad_norm=10.0)
    init_key, key = jax.random.split(key)
    ends = lessons.next_states[jnp.arange(len(lessons.lengths)), lessons.lengths - 1]

    def encode(params: Params, states: Array, lengths: Array) -> tuple[Array, Array]:
        return jax.vmap(lambda *one: apply(encoder, params, *one))(states, lengths)

    def loss(params: Params, rows: Array) -> Array:
        return (
            (encode(params, lessons.states[rows], lessons.lengths[rows])[1] - ends[rows]) ** 2
        ).mean()

    def update(trainee: TrainState, rows: Array) -> tuple[TrainState, None]:
        return optimizer.step(trainee, jax.grad(loss)(trainee.params, rows), LEARNING_RATE), None

    params = encoder.init(init_key, lessons.states[0], lessons.lengths[0])["params"]
    batches = jax.random.randint(key, (updates, BATCH), 0, len(ends))
    trainee, _ = jax.lax.scan(update, optimizer.init(params), batches)
    return jax.lax.map(lambda own: encode(trainee.params, own.states, own.lengths)[0], subjects)
