"""jit, with a cache on disk and the compiler options that suit many small operations."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

CPU_OPTIONS: dict[str, Any] = {
    # XLA hands small reductions to a library that is up to 20 times slower at them.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # The highest level doubles the compile time for no gain here.
    "xla_backend_optimization_level": 1,
    # It is 256 by default, even where the processor has AVX-512.
    "xla_cpu_prefer_vector_width": 512,
    # This order hands fewer tiny kernels from thread to thread.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
HASTE = {"xla_backend_optimization_level": 0}
"""Quicker to compile and five times slower to run: for programs that hardly compute."""
CACHE_BYTES = 2 * 10**9


def jit(function: Callable[..., Any], is_hasty: bool = False, **options: Any) -> Any:
    """`jax.jit`, with this project's cache and compiler options."""
    open_cache()
    return jax.jit(function, compiler_options=_compiler_options(is_hasty), **options)


@functools.cache
def open_cache() -> None:
    """Keep compiled programs between runs, in the user's own JAX cache if there is one."""
    # A full disk or a cut entry costs a compilation and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jromance"))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        compilation_cache.reset_cache()  # JAX decides once whether there is one.
    # JAX's default keeps only what took a second, and a run has dozens of quicker programs.
    if jax.config.values["jax_persistent_cache_min_compile_time_secs"] == 1:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def cache_folder() -> Path | None:
    """That of JAX's cache, unless it is switched off or remote."""
    open_cache()
    values = jax.config.values
    folder = values["jax_enable_compilation_cache"] and values["jax_compilation_cache_dir"]
    return Path(folder) if folder and "://" not in str(folder) else None


@functools.cache
def _compiler_options(is_hasty: bool) -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    wanted = CPU_OPTIONS | (HASTE if is_hasty else {})
    if _are_known(wanted):
        return wanted
    return {name: value for name, value in wanted.items() if _are_known({name: value})}


def _are_known(options: dict[str, Any]) -> bool:
    """Options come and go between JAX releases."""
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
