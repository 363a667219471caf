"""jit, with a cache on disk and the compiler options that suit many small operations."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

# On the CPU, XLA hands small reductions to a library that is up to 20 times slower at them, and
# its highest optimisation level doubles the compile time for no gain here.
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
CACHE_BYTES = 2 * 10**9


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, with this project's cache and compiler options."""
    _open_cache()
    return jax.jit(function, compiler_options=_compiler_options(), **options)


@functools.cache
def _open_cache() -> None:
    """Keep compiled programs between runs, unless the user has set up JAX's cache already."""
    # A full disk or a cut entry costs a compilation and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jromance"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()  # JAX decides once whether there is one.


@functools.cache
def _compiler_options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    try:
        jax.jit(lambda: 0, compiler_options=CPU_OPTIONS)()
    except jax.errors.JaxRuntimeError:  # Options come and go between JAX releases.
        return {}
    return CPU_OPTIONS
