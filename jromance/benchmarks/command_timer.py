"""Timing a whole command as a user meets it. JAX is not imported before the clock has started."""

import importlib
import runpy
import sys
import time
from pathlib import Path

from jromance.benchmarks.processes import Figures, seconds_since_start, serve
from jromance.utils.cores import use_every_core


def once(words: list[str]) -> Figures:
    """From the process's start to the command's end."""
    sys.argv[1:] = words
    try:
        runpy.run_module("jromance", run_name="__main__")
    except SystemExit as ended:
        if ended.code:
            raise
    return {"seconds": seconds_since_start()}


def twice(words: list[str], again: list[str]) -> Figures:
    """The same, and then `again` in that process, as a script or a notebook would call it."""
    use_every_core()
    importlib.import_module(f"jromance.commands.{words[0]}")
    figures, compiled = {"import_seconds": seconds_since_start()} | once(words), []

    import jax

    def note(event: str, duration_secs: float, **details: str | int) -> None:
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    started = time.perf_counter()
    once(again)
    figures |= {"again_seconds": time.perf_counter() - started, "new_compiles": len(compiled)}
    return figures | _bare(Path(words[-1]), figures["import_seconds"])


def _bare(out: Path, import_seconds: float) -> Figures:
    """The time that the imports and the recorded steps take, with no network and no look-ahead."""
    from jromance.benchmarks.timers import stepping
    from jromance.storage.folder import MANIFEST, open_folder
    from jromance.storage.results import Run
    from jromance.utils.machine import device_name

    folders = [open_folder(path.parent) for path in out.rglob(MANIFEST)]
    steps, speed = 0, 1.0
    for folder in folders:
        steps += int(Run.of(folder).episodes.length.sum())
        if folder.manifest.kind != "evaluation":
            steps += int(Run.of(folder).metrics.groupby(["seed"]).steps.max().sum())
    if steps:
        speed = stepping({"env": folders[0].manifest.settings["env"], "seeds": 1})[
            "steps_per_second"
        ]
    return {"limit_seconds": import_seconds + steps / speed, "device": device_name()}


if __name__ == "__main__":
    serve({"once": once, "twice": twice})
