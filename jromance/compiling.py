"""jit, with the compiler options that suit many small operations."""

import functools
from collections.abc import Callable
from typing import Any

import jax

# On the CPU, XLA hands small reductions to a library that is up to 20 times slower at them, and
# its highest optimisation level doubles the compile time for no gain here.
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_backend_optimization_level": 1,
}


def jit(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(function, compiler_options=_compiler_options(), **options)


@functools.cache
def _compiler_options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda: 0, compiler_options=CPU_OPTIONS)()
    except jax.errors.JaxRuntimeError:  # Options come and go between JAX releases.
        return {}
    return CPU_OPTIONS
