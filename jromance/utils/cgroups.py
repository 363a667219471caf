"""The limits that Linux's control groups put on this process, as a container's do."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

PROCESS = Path("/proc/self")


def memory_limit() -> float:
    """In bytes, or infinity."""

    def second_version(group: Path) -> float:
        return float((group / "memory.max").read_text())

    def first_version(group: Path) -> float:
        return float((group / "memory.limit_in_bytes").read_text())

    def inherited(group: Path) -> float:
        """The first version also tells of groups above those that a container can see."""
        words = (group / "memory.stat").read_text().split()
        return float(words[words.index("hierarchical_memory_limit") + 1])

    return _least("memory", second_version, first_version, inherited)


def cpu_limit() -> float:
    """In cores, or infinity."""

    def second_version(group: Path) -> float:
        quota, period = (group / "cpu.max").read_text().split()
        return int(quota) / int(period)

    def first_version(group: Path) -> float:
        quota, period = (group / f"cpu.cfs_{name}_us" for name in ("quota", "period"))
        return int(quota.read_text()) / int(period.read_text())

    return _least("cpu", second_version, first_version)


def _least(controller: str, *readers: Callable[[Path], float]) -> float:
    """No limit is written as no file, as `max` or as -1."""
    limits = [math.inf]
    for group in _groups(controller):
        for read in readers:
            with contextlib.suppress(OSError, ValueError):
                limits.append(read(group))
    return min(limit for limit in limits if limit > 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, whose limits all apply."""
    own = {
        name: Path(path)
        for _, names, path in (line.split(":", 2) for line in _lines("cgroup"))
        for name in names.split(",")
    }
    for line in _lines("mountinfo"):
        _, _, _, root, mount, *_, kind, _, options = map(_unescaped, line.split(" "))
        is_ours = kind == "cgroup" and controller in options.split(",")
        if (is_ours or kind == "cgroup2") and (group := own.get(controller if is_ours else "")):
            # A container may have only its own part of the tree mounted.
            below = group.relative_to(root) if group.is_relative_to(root) else Path()
            yield from (Path(mount, part) for part in (below, *below.parents))


def _lines(name: str) -> list[str]:
    try:
        return [os.fsdecode(line) for line in (PROCESS / name).read_bytes().splitlines()]
    except OSError:  # Only Linux has these files.
        return []


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
