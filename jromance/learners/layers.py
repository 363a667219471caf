"""Dense layers that start as PyTorch's do, which the papers' settings assume."""

from typing import Any

import flax.linen as nn
import jax
from jax import Array


def uniform(fan_in: int) -> nn.initializers.Initializer:
    bound = fan_in**-0.5
    return lambda key, shape, dtype=float: jax.random.uniform(key, shape, dtype, -bound, bound)


def apply(module: nn.Module, params: Any, *inputs: Any) -> Any:
    return module.apply({"params": params}, *inputs)


def dense(inputs: Array, size: int, name: str) -> Array:
    """A layer of the enclosing compact module."""
    init = uniform(inputs.shape[-1])
    return nn.Dense(size, kernel_init=init, bias_init=init, name=name)(inputs)
