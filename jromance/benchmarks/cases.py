"""The benchmark's cases."""

import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jromance.benchmarks import peer as jaxmarl
from jromance.benchmarks.stepping import time_stepping
from jromance.errors import InputError, nearest
from jromance.runs import machine
from jromance.runs.program import Program
from jromance.runs.training import plan_training
from jromance.settings.presets import Values
from jromance.settings.reading import validate
from jromance.settings.schema import TrainSettings

MATCHED = "matched-qmix"
# Spelt out, so that tuning a default cannot change the work: two replayed steps for each
# collected one, through networks of the peer's sizes.
MATCHED_WORK = {
    "method": "vanilla",
    "harden.steps": 0,
    **{"team.hidden_size": 64, "team.mixer_size": 32, "team.hypernet_size": 64},
    **{"pretrain.envs": 32, "pretrain.window": 32},
    **{"pretrain.updates": 4, "pretrain.batch_windows": 16},
}
CASES: dict[str, Values] = {
    MATCHED: MATCHED_WORK,
    f"{MATCHED}-jaxmarl-engine": MATCHED_WORK | {"env_options.engine": "jaxmarl"},
    "romance": {"method": "romance"},
    "romao": {"method": "romao"},
}
STEPPING_CASES: dict[str, Values] = {
    "step-smac-sim": {"env": "smac-sim/2s3z"},
    "step-smax": {"env": "smax/2s3z"},
    "step-smax-jaxmarl-engine": {"env": "smax/2s3z", "env_options.engine": "jaxmarl"},
}
DEFAULT_CASES = (MATCHED, f"{MATCHED}-x4", "romance", "romance-x4", "romao", *STEPPING_CASES)
REPEATS = 5


def benchmark(
    cases: Sequence[str] = DEFAULT_CASES, peer: str | Path | None = None
) -> list[dict[str, Any]]:
    """A row per case. A name such as `matched-qmix-x16` runs 16 seeds as one program.

    With `peer`, a JaxMARL checkout, its QMIX is timed after each `matched-qmix` case.
    """
    cases = [cases] if isinstance(cases, str) else cases
    parsed = [_parse(name) for name in cases]
    if peer is not None:
        jaxmarl.require_checkout(Path(peer))
    rows = []
    for name, (case, seeds) in zip(cases, parsed, strict=True):
        if case in STEPPING_CASES:
            speed, compile_seconds = time_stepping(STEPPING_CASES[case], seeds, REPEATS)
        else:
            settings = CASES[case] | {"env": "smax/2s3z", "seeds": seeds}
            speed, compile_seconds = time_training(settings)
        row = {
            "case": name,
            "seeds": seeds,
            "steps_per_second": speed,
            "compile_seconds": compile_seconds,
        }
        if peer is not None:
            theirs = jaxmarl.time_qmix(Path(peer), seeds) if case.startswith(MATCHED) else {}
            row["peer_steps_per_second"] = theirs.get("steps_per_second")
            row["peer_compile_seconds"] = theirs.get("compile_seconds")
            row["ratio_to_peer"] = speed / theirs["steps_per_second"] if theirs else None
        rows.append(row | {"device": machine.device_name()})
    return rows


def time_training(settings: Values) -> tuple[float, float]:
    """The last stage's median steps per second over all seeds, and its compile time."""
    plan = plan_training(settings)
    program, params = Program([plan], -1), plan.first_params()
    started = time.perf_counter()
    state = program.init(params)
    program.compile()
    compile_seconds = time.perf_counter() - started
    speeds = []
    for index in range(1 + REPEATS):
        started = time.perf_counter()
        state, metrics = program.generation(state, index)
        # A reset takes a step of the stream, but is not a step of the game.
        steps = (program.stage.generation_steps - metrics["resets"]).sum()
        speeds.append(float(steps) / (time.perf_counter() - started))
    return statistics.median(speeds[1:]), compile_seconds


def _parse(name: str) -> tuple[str, int]:
    case, seeds, *_ = *re.split(r"-x(?=\d+$)", name.lower()), "1"
    if case not in (known := CASES | STEPPING_CASES):
        raise InputError(f"unknown case {name!r}; did you mean {nearest(case, known)!r}?")
    return case, validate(TrainSettings, {"seeds": seeds}).seeds
