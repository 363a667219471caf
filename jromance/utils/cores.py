"""The CPU's cores as JAX devices. This does not import JAX."""

import math
import os

from jromance.utils import cgroups

DEVICES = "JAX_NUM_CPU_DEVICES"
COUNTED = "JROMANCE_COUNTED_CORES"  # It tells our own count from a user's choice.

JOBS = "JROMANCE_JOBS_AT_ONCE"


def jobs_at_once() -> int:
    """How many processes share the host's cores and memory, this one included."""
    return int(os.environ.get(JOBS, 1))


def usable_cores() -> int:
    """The cores that this process may use, within any container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cpu_limit()))


def use_every_core() -> None:
    """Let seeds run side by side on a CPU. It takes effect only before JAX is imported."""
    if not has_chosen_devices():
        os.environ[DEVICES] = os.environ[COUNTED] = str(usable_cores())


def has_chosen_devices() -> bool:
    """Whether the environment says how many CPU devices there are to be."""
    return DEVICES in os.environ or "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")


def recount_cores() -> None:
    """A job on a cluster inherits the login node's count, and needs its own."""
    if COUNTED in os.environ and os.environ[COUNTED] == os.environ.get(DEVICES):
        del os.environ[DEVICES]
        use_every_core()
