"""What a run is made on: packages, devices and memory."""

import ctypes
import platform
from importlib import metadata
from typing import Any

import jax
import psutil

from jromance.errors import InputError

PACKAGES = ("jromance", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "jaxmarl", "numpy")


def device_name() -> str:
    device = jax.devices()[0]
    if device.platform == "cpu":
        return f"CPU ({psutil.cpu_count()} cores, {platform.machine()})"
    return f"{device.platform.upper()} ({device.device_kind})"


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in PACKAGES
    }


def release_memory() -> None:
    """Compiling and saving leave glibc holding up to a gigabyte that is no longer used."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def require_room(state: Any, stage: str) -> None:
    """Refuse a stage whose state alone, given as shapes, outgrows the device."""
    needed = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    room = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", psutil.virtual_memory().total)
    if needed > room:
        raise InputError(
            f"the {stage} stage needs over {needed / 1e9:.1f} GB and the device has "
            f"{room / 1e9:.1f} GB; use fewer seeds or lower replay_windows"
        )
