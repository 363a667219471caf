"""Measuring in a new process, so that no cache and no earlier peak of memory carries over."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

import psutil

from jromance.utils.errors import InputError
from jromance.utils.signals import on_hang_up, stopping_signals

Figures = dict[str, Any]
SAMPLE_SECONDS = 0.05


@stopping_signals()
def measure_apart(module: str, function: str, *arguments: Any, cache: str | None = None) -> Figures:
    """The figures of a function that `module` serves, and the peak memory of its process."""
    command = [sys.executable, "-m", module, json.dumps([function, *arguments])]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as said:
        changes = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The caller may hold most of a GPU's memory.
            "JAX_COMPILATION_CACHE_DIR": cache or f"{scratch}/cache",
            "TMPDIR": scratch,  # A process that is killed cannot remove its own files.
        }
        peak = 0
        with psutil.Popen(
            command, stdin=subprocess.PIPE, stdout=said, stderr=said, env=os.environ | changes
        ) as process:
            try:
                while process.poll() is None:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        peak = max(peak, process.memory_info().rss)
                    time.sleep(SAMPLE_SECONDS)
            finally:
                _kill(process)
        said.seek(0)
        lines = said.read().strip().splitlines()
    if not (results := [line for line in lines if line.startswith('{"')]):
        raise InputError(f"timing {function} failed: {lines[-1] if lines else 'it was killed'}")
    return {"peak_memory_gb": peak / 1e9} | json.loads(results[-1])


def serve(functions: Mapping[str, Callable[..., Figures]]) -> None:
    """The other end of `measure_apart`. It has nothing to save, so it ends with its parent."""
    on_hang_up(sys.stdin.fileno(), lambda: os._exit(1))
    name, *arguments = json.loads(sys.argv[1])
    answer(functions[name](*arguments))


def answer(figures: Figures) -> None:
    """Give the figures and end the process, whatever it is in the middle of."""
    print(f"\n{json.dumps(figures)}", flush=True)
    os._exit(0)


def seconds_since_start() -> float:
    """Imports included."""
    return time.time() - psutil.Process().create_time()


def _kill(process: psutil.Process) -> None:
    """With the processes that it has started."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for one in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.NoSuchProcess):
                one.kill()
