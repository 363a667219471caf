"""The benchmark's cases. Each repeat is a process of its own, which compiles from nothing."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jromance.benchmarks import peer as jaxmarl
from jromance.benchmarks.processes import Figures, measure_apart
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate
from jromance.utils.errors import InputError, nearest
from jromance.utils.types import Row, Values


class Case(NamedTuple):
    timer: str
    """A function in `timing`."""
    settings: Values
    peer_script: str | None = None
    """The peer's trainer that races this case to its win rate."""


MATCHED, TO_TARGET = "matched-qmix", "time-to-90"
# Spelt out, so that tuning a default cannot change the work: two replayed steps for each
# collected one, through networks of the peer's sizes.
MATCHED_WORK = {
    "method": "vanilla",
    "harden.steps": 0,
    **{"team.hidden_size": 64, "team.mixer_size": 32, "team.hypernet_size": 64},
    **{"pretrain.envs": 32, "pretrain.window": 32},
    **{"pretrain.updates": 4, "pretrain.batch_windows": 16},
}
PRETRAINING = {"method": "vanilla", "harden.steps": 0}
JAXMARL_ENGINE = {"env_options.engine": "jaxmarl"}
CASES = {
    MATCHED: Case("last_stage", MATCHED_WORK),
    f"{MATCHED}-jaxmarl-engine": Case("last_stage", MATCHED_WORK | JAXMARL_ENGINE),
    **{
        name: Case("last_stage", {"method": name})
        for name in ("vanilla", "romance", "wall", "romao")
    },
    "step-smac-sim": Case("stepping", {"env": "smac-sim/2s3z"}),
    "step-smax": Case("stepping", {}),
    "step-smax-jaxmarl-engine": Case("stepping", JAXMARL_ENGINE),
    "step-predator-prey": Case("stepping", {"env": "predator-prey"}),
    TO_TARGET: Case("to_target", PRETRAINING, jaxmarl.PQN),
    f"mappo-{TO_TARGET}": Case("to_target", PRETRAINING | {"learner": "mappo"}, jaxmarl.MAPPO),
    "whole-run": Case("whole_run", {}),
    "second-start": Case("second_start", {}),
}
DEFAULT_CASES = (
    MATCHED,
    f"{MATCHED}-x4",
    "vanilla",
    "romance",
    "romao",
    "step-smac-sim",
    "step-smax",
    "step-predator-prey",
    TO_TARGET,
)


def benchmark(
    cases: Sequence[str] = DEFAULT_CASES,
    peer: str | Path | None = None,
    repeats: int = 3,
    peer_seconds: float = 600,
) -> list[Row]:
    """A row per case, of medians over `repeats`. A name such as `romance-x16` runs 16 seeds.

    With `peer`, a JaxMARL checkout, its QMIX is timed after each repeat of a `matched-qmix` case,
    and its PQN-VDN and MAPPO get `peer_seconds` to reach the win rate of the `time-to-90` cases.
    """
    cases = [cases] if isinstance(cases, str) else cases
    parsed = [_parse(name) for name in cases]
    if not 1 <= repeats <= 100 or not peer_seconds >= 0:
        raise InputError("repeats should be from 1 to 100, and peer_seconds 0 or more")
    if peer is not None:
        jaxmarl.require_checkout(Path(peer))
    rows = []
    for name, (case, seeds) in zip(cases, parsed, strict=True):
        timer, settings, script = CASES[case]
        figures = []
        for repeat in range(repeats):
            given = {"env": "smax/2s3z", "seeds": seeds, "first_seed": repeat * seeds} | settings
            ours = measure_apart("jromance.benchmarks.timers", timer, given)
            if peer is not None and case.startswith(MATCHED):
                ours |= _as_peers(jaxmarl.time_qmix(Path(peer), seeds))
                ours["ratio_to_peer"] = ours["steps_per_second"] / ours["peer_steps_per_second"]
            figures.append(ours)
        row = {"case": name, "seeds": seeds} | _medians(figures)
        if peer is not None and script and peer_seconds:
            row |= _as_peers(jaxmarl.time_to_target(Path(peer), script, peer_seconds))
        rows.append(row if peer is None else row | {"ratio_to_peer": row.get("ratio_to_peer")})
    return rows


def _as_peers(figures: Figures) -> Figures:
    return {f"peer_{name}": value for name, value in figures.items()}


def _medians(repeats: list[Figures]) -> Figures:
    """None stands for a target that was never reached, and so counts as the longest time."""

    def median(values: list[Any]) -> Any:
        if isinstance(values[0], str):
            return values[0]
        middle = statistics.median(float("inf") if value is None else value for value in values)
        return None if middle == float("inf") else middle

    return {name: median([one[name] for one in repeats]) for name in repeats[0]}


def _parse(name: str) -> tuple[str, int]:
    case, seeds, *_ = *re.split(r"-x(?=\d+$)", name.lower()), "1"
    if case not in CASES:
        raise InputError(f"unknown case {name!r}; did you mean {nearest(case, CASES)!r}?")
    return case, validate(TrainSettings, {"seeds": seeds}).seeds
