"""What a run is made on: packages, devices and memory."""

import ctypes
import dataclasses
import os
import platform
from importlib import metadata
from typing import Any

import jax
import psutil

from jromance.cores import usable_cores
from jromance.runs.identity import host_versions
from jromance_envs import Env

PACKAGES = ("jromance", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "jaxmarl", "numpy")


def device_name() -> str:
    device, count = jax.local_devices()[0], jax.local_device_count()
    if device.platform == "cpu":
        return f"CPU ({usable_cores()} of {psutil.cpu_count()} cores, {platform.machine()})"
    return f"{device.platform.upper()} ({f'{count} x ' if count > 1 else ''}{device.device_kind})"


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in PACKAGES
    }


def provenance(env: Env) -> dict[str, Any]:
    """These fields of a manifest."""
    return {
        "env_spec": dataclasses.asdict(env.spec),
        "hosts": host_versions(env),
        "device": device_name(),
        "versions": versions(),
    }


def host_memory() -> int:
    """In bytes: the machine's, or the share that Slurm has granted."""
    granted = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) * 2**20
    return granted or psutil.virtual_memory().total


def release_memory() -> None:
    """Compiling and saving leave glibc holding up to a gigabyte that is no longer used."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
