"""Dense layers that start as PyTorch's do, which the papers' settings assume."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jromance.utils.types import Params


def uniform(fan_in: int) -> nn.initializers.Initializer:
    """PyTorch's initializer: uniform within 1 over the root of `fan_in`."""
    bound = fan_in**-0.5
    return lambda key, shape, dtype=float: jax.random.uniform(key, shape, dtype, -bound, bound)


def apply(module: nn.Module, params: Params, *inputs: Any) -> Any:
    """The module's outputs with these params."""
    return module.apply({"params": params}, *inputs)


class Dense(nn.Module):
    size: int

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        init = uniform(inputs.shape[-1])
        kernel = self.param("kernel", init, (inputs.shape[-1], self.size))
        return affine(inputs, kernel, self.param("bias", init, (self.size,)))


def dense(inputs: Array, size: int, name: str) -> Array:
    """A layer of the enclosing compact module."""
    return Dense(size, name=name)(inputs)


@jax.custom_vjp
def affine(inputs: Array, kernel: Array, bias: Array) -> Array:
    """`inputs @ kernel + bias`, with a gradient in the form that XLA runs fastest on a CPU."""
    return (_as_rows(inputs) @ kernel + bias[None]).reshape(*inputs.shape[:-1], -1)


def weight_grads(inputs: Array, output_grads: Array) -> tuple[Array, Array]:
    """Those of an affine map's kernel and bias."""
    # The barrier keeps the arithmetic that makes them out of a transposing loop, which is slow.
    inputs, grads = jax.lax.optimization_barrier((_as_rows(inputs), _as_rows(output_grads)))
    # A sum over rows takes ten times as long as the same product with ones.
    return jnp.einsum("ri,ro->io", inputs, grads), jnp.ones(len(grads), grads.dtype) @ grads


def _backward(saved: tuple[Array, Array], grads: Array) -> tuple[Array, ...]:
    inputs, kernel = saved
    return (_as_rows(grads) @ kernel.T).reshape(inputs.shape), *weight_grads(inputs, grads)


affine.defvjp(
    lambda inputs, kernel, bias: (affine(inputs, kernel, bias), (inputs, kernel)), _backward
)


def _as_rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])
