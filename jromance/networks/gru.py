"""PyMARL's agent: a GRU in PyTorch's form, whose inputs are projected outside the time loop."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.networks.base import Network
from jromance.networks.layers import apply, dense, uniform, weight_grads
from jromance.settings.stages import TeamSettings
from jromance.utils.types import Params
from jromance_envs import EnvSpec


@dataclass(frozen=True)
class GruNetwork(Network):
    """A dense layer, a GRU and a dense head."""

    spec: EnvSpec
    settings: TeamSettings

    def init_params(self, key: Array, inputs: Array) -> Params:
        return self._layers.init(key, self.initial_state()[None], inputs[None])["params"]

    def initial_state(self) -> Array:
        return jnp.zeros(self.settings.hidden_size)

    def step(self, params: Params, state: Array, inputs: Array) -> tuple[Array, Array]:
        states, outputs = self.step_rows(params, state[None], inputs[None])
        return states[0], outputs[0]

    def step_rows(self, params: Params, states: Array, inputs: Array) -> tuple[Array, Array]:
        return apply(self._layers, params, states, inputs)

    def unroll(self, params: Params, states: Array, inputs: Array, done: Array) -> Array:
        return apply(self._layers, params, states, inputs, 1.0 - done[..., None])[1]

    @property
    def _layers(self) -> "_Layers":
        return _Layers(self.settings.hidden_size, self.spec.num_actions)


class _Layers(nn.Module):
    hidden_size: int
    num_actions: int

    @nn.compact
    def __call__(
        self, hidden: Array, inputs: Array, keep: Array | None = None
    ) -> tuple[Array, Array]:
        """The GRU's and the head's outputs: of one step or, given `keep`, of a sequence."""
        size = self.hidden_size
        projected = dense(nn.relu(dense(inputs, size, "encoder")), 3 * size, "gru_input")
        kernel = self.param("gru_kernel", uniform(size), (size, 3 * size))
        bias = self.param("gru_bias", uniform(size), (3 * size,))
        if keep is None:
            outputs, _ = cell(kernel, bias, hidden, projected)
        else:
            outputs = unroll(kernel, bias, hidden, projected, keep)
        return outputs, dense(outputs, self.num_actions, "head")


class Gates(NamedTuple):
    reset: Array
    update: Array
    candidate: Array
    recalled: Array
    """The hidden state's share of the candidate, before the reset gate."""


def cell(kernel: Array, bias: Array, hidden: Array, projected: Array) -> tuple[Array, Gates]:
    """One step from `hidden` [rows, size] and `projected` [rows, 3 * size]."""
    input_reset, input_update, input_candidate = jnp.split(projected, 3, axis=-1)
    hidden_reset, hidden_update, recalled = jnp.split(hidden @ kernel + bias[None], 3, axis=-1)
    reset = _sigmoid(input_reset + hidden_reset)
    update = _sigmoid(input_update + hidden_update)
    candidate = jnp.tanh(input_candidate + reset * recalled)
    return candidate + update * (hidden - candidate), Gates(reset, update, candidate, recalled)


@jax.custom_vjp
def unroll(kernel: Array, bias: Array, hidden: Array, projected: Array, keep: Array) -> Array:
    """Every step's output. Where `keep` [time, rows, 1] is 0, the next step starts afresh."""
    return _forward(kernel, bias, hidden, projected, keep)[0]


def _forward(
    kernel: Array, bias: Array, hidden: Array, projected: Array, keep: Array
) -> tuple[Array, Any]:
    def step(hidden: Array, inputs: tuple[Array, Array]) -> tuple[Array, Any]:
        output, gates = cell(kernel, bias, hidden, inputs[0])
        return output * inputs[1], (output, hidden, gates)

    outputs, hiddens, gates = jax.lax.scan(step, hidden, (projected, keep))[1]
    return outputs, (kernel, hiddens, gates, keep)


def _backward(saved: Any, output_grads: Array) -> tuple[Array | None, ...]:
    """Unlike autodiff, this saves five arrays a step and forms the weights' gradient once."""
    kernel, hiddens, all_gates, keep = saved
    transposed = kernel.T

    def step(next_grad: Array, inputs: Any) -> tuple[Array, Any]:
        output_grad, hidden, (reset, update, candidate, recalled), keep = inputs
        grad = output_grad + next_grad * keep
        candidate_grad = grad * (1 - update) * (1 - candidate**2)
        reset_grad = candidate_grad * recalled * reset * (1 - reset)
        update_grad = grad * (hidden - candidate) * update * (1 - update)
        recurrent = jnp.concatenate([reset_grad, update_grad, candidate_grad * reset], axis=-1)
        return grad * update + recurrent @ transposed, (recurrent, candidate_grad)

    hidden_grad, (recurrent, candidate) = jax.lax.scan(
        step, jnp.zeros_like(hiddens[0]), (output_grads, hiddens, all_gates, keep), reverse=True
    )
    projected_grad = jnp.concatenate([recurrent[..., : -len(kernel)], candidate], axis=-1)
    return *weight_grads(hiddens, recurrent), hidden_grad, projected_grad, None


unroll.defvjp(_forward, _backward)


def _sigmoid(logits: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * logits) + 0.5  # Cheaper on the CPU than exp and a division.
