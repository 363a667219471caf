"""What a run is made on: packages, devices and memory."""

import ctypes
import math
import os
import platform
import re
from importlib import metadata
from pathlib import Path

import jax
import psutil

from jromance.utils import cgroups
from jromance.utils.cores import usable_cores

PACKAGES = ("jromance", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "jaxmarl", "numpy")


def device_name() -> str:
    """The devices, in the words that a run records."""
    device, count = jax.local_devices()[0], jax.local_device_count()
    if device.platform == "cpu":
        return f"CPU ({usable_cores()} of {psutil.cpu_count()} cores, {platform.machine()})"
    return f"{device.platform.upper()} ({f'{count} x ' if count > 1 else ''}{device.device_kind})"


def host_name() -> str:
    """The processor's model and its usable cores. This starts no accelerator."""
    listed = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    model = re.search(r"model name\s*: (.*)", listed)
    width = ", with AVX-512" * ("avx512f" in listed)
    return f"{usable_cores()} cores of {model[1] if model else platform.machine()}{width}"


def peak_device_memory() -> int | None:
    """The most bytes that any accelerator has held for this process. A CPU keeps no count."""
    peaks = ((one.memory_stats() or {}).get("peak_bytes_in_use", 0) for one in jax.local_devices())
    return max(peaks) or None


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that results depend on."""
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in PACKAGES
    }


def host_memory() -> int:
    """In bytes: the least of the machine's, a container's limit and what Slurm has granted."""
    return int(min(psutil.virtual_memory().total, cgroups.memory_limit(), _granted_by_slurm()))


def _granted_by_slurm() -> float:
    """Slurm counts in MiB, and 0 means all that the node has."""

    def number(name: str) -> int:
        text = os.environ.get(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    granted = (
        number("MEM_PER_NODE")
        or number("MEM_PER_CPU") * (number("CPUS_ON_NODE") or usable_cores())
        or number("MEM_PER_GPU") * (number("GPUS_ON_NODE") or jax.local_device_count())
    )
    return granted * 2**20 or math.inf


def release_memory() -> None:
    """Compiling and saving leave glibc holding up to a gigabyte that is no longer used."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
