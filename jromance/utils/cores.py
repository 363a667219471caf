"""The CPU's cores as JAX devices. This does not import JAX."""

import math
import os

from jromance.utils import cgroups

DEVICES = "JAX_NUM_CPU_DEVICES"
COUNTED = "JROMANCE_COUNTED_CORES"  # It tells our own count from a user's choice.


def usable_cores() -> int:
    """The cores that this process may use, within any container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.cpu_limit()))


def use_every_core() -> None:
    """Let seeds run side by side on a CPU. It takes effect only before JAX is imported."""
    is_chosen = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not is_chosen and DEVICES not in os.environ:
        os.environ[DEVICES] = os.environ[COUNTED] = str(usable_cores())


def recount_cores() -> None:
    """A job on a cluster inherits the login node's count, and needs its own."""
    if COUNTED in os.environ and os.environ[COUNTED] == os.environ.get(DEVICES):
        del os.environ[DEVICES]
        use_every_core()
