"""Sharing this machine's memory and GPUs among the jobs that run at once."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence

from jromance.utils.cores import JOBS, jobs_at_once

VISIBLE = "CUDA_VISIBLE_DEVICES"
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
FRACTION, OLD_FRACTION = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
JAX_FRACTION = 0.75  # Of a GPU's memory, unless one of those is set.


def shares(count: int) -> list[dict[str, str]]:
    """The environment variables that give each of `count` jobs its part."""
    gpus, common = _visible_gpus(), {JOBS: str(count * jobs_at_once()), PREALLOCATE: "false"}
    return [common | _gpu_share(gpus, index, count) for index in range(count)]


@contextlib.contextmanager
def sparing_gpus() -> Iterator[None]:
    """If JAX starts in here, it takes a GPU's memory only as needed, and leaves it to the jobs."""
    previous = os.environ.get(PREALLOCATE)
    os.environ[PREALLOCATE] = "false"
    try:
        yield
    finally:
        del os.environ[PREALLOCATE]
        if previous is not None:
            os.environ[PREALLOCATE] = previous


def _gpu_share(gpus: Sequence[str], index: int, count: int) -> dict[str, str]:
    if not gpus:
        return {}
    if count <= len(gpus):
        return {VISIBLE: ",".join(gpus[index::count])}
    gpu = index % len(gpus)
    sharers = len(range(gpu, count, len(gpus)))
    name = OLD_FRACTION if os.environ.get(OLD_FRACTION) else FRACTION  # JAX refuses to have both.
    return {VISIBLE: gpus[gpu], name: f"{float(os.environ.get(name) or JAX_FRACTION) / sharers:g}"}


def _visible_gpus() -> list[str]:
    if VISIBLE in os.environ:
        # CUDA reads the list up to the first entry that names no device, such as -1.
        names = (name.strip() for name in os.environ[VISIBLE].split(","))
        return list(itertools.takewhile(lambda name: name[:1].isalnum(), names))
    import jax

    with sparing_gpus():
        return [str(one.local_hardware_id) for one in jax.local_devices() if one.platform == "gpu"]
