"""The benchmark's cases. Each repeat is a process of its own, which compiles from nothing."""

import re
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jromance.benchmarks import peer as jaxmarl
from jromance.benchmarks.commands import COMMANDS, time_command
from jromance.benchmarks.processes import Figures, measure_apart
from jromance.benchmarks.record import Record
from jromance.settings.parts import in_section
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate
from jromance.utils.errors import InputError, nearest
from jromance.utils.paths import PathLike, user_path
from jromance.utils.types import Row, Values


class Case(NamedTuple):
    timer: str
    """A function in `timers`."""
    settings: Values
    peer: Callable[[Path, int], Figures] | None = None
    """What times the peer on the same work, given its checkout and the seeds."""


PRETRAINING = {"method": "vanilla", "harden.steps": 0}
# The sizes are spelt out, so that tuning a default cannot change the work. On any hardware, the
# defaults replay two steps for each one played, as the peer does; a test holds them to that.
MATCHED_QMIX = PRETRAINING | in_section("team", hidden_size=64, mixer_size=32, hypernet_size=64)
# The peer's critic is a GRU for each agent. Ours is dense, and as wide as gives as many products.
MATCHED_MAPPO = PRETRAINING | {
    **{"learner": "mappo", "team.hidden_size": 128, "team.critic_size": 800},
    **in_section("pretrain", envs=128, window=128, team_turns=1),
    **in_section("ppo", epochs=4, minibatches=4),
}
JAXMARL_ENGINE = {"env_options.engine": "jaxmarl"}
RACE = "mappo-time-to-90"
CASES = {
    "matched-qmix": Case("last_stage", MATCHED_QMIX, jaxmarl.time_qmix),
    "matched-qmix-jaxmarl-engine": Case(
        "last_stage", MATCHED_QMIX | JAXMARL_ENGINE, jaxmarl.time_qmix
    ),
    "matched-mappo": Case("last_stage", MATCHED_MAPPO, jaxmarl.time_mappo),
    **{
        name: Case("last_stage", {"method": name})
        for name in ("vanilla", "romance", "wall", "romao")
    },
    "step-smac-sim": Case("stepping", {"env": "smac-sim/2s3z"}),
    "step-smax": Case("stepping", {}),
    "step-smax-27m": Case("stepping", {"env": "smax/27m_vs_30m"}),
    "step-smax-jaxmarl-engine": Case("stepping", JAXMARL_ENGINE),
    "step-predator-prey": Case("stepping", {"env": "predator-prey"}),
    "time-to-90": Case("to_target", PRETRAINING),
    RACE: Case("to_target", PRETRAINING | {"learner": "mappo"}),
    "whole-run": Case("whole_run", {}),
    "tenth-run": Case("whole_run", {"pretrain.steps": 147_456, "harden.steps": 425_984}),
    "second-start": Case("second_start", {}),
}
GROUPS = {"commands": tuple(COMMANDS), "gpu": ("matched-qmix-x16", "whole-run-x5")}
DEFAULT_CASES = (
    "matched-qmix",
    "matched-qmix-x4",
    "vanilla",
    "romance",
    "romao",
    "step-smac-sim",
    "step-smax",
    "step-predator-prey",
    "time-to-90",
)


def benchmark(
    cases: Sequence[str] = DEFAULT_CASES,
    peer: PathLike | None = None,
    repeats: int = 3,
    peer_seconds: float = 600,
    record: PathLike | None = None,
) -> list[Row]:
    """A row per case, of medians over `repeats`. A name such as `romance-x16` runs 16 seeds.

    With `peer`, a JaxMARL checkout, its trainer is timed after each repeat of a `matched` case,
    and its MAPPO gets `peer_seconds` to reach the win rate of `mappo-time-to-90`. `record` is a
    JSON file that gains each row as soon as it is measured.
    """
    cases = [cases] if isinstance(cases, str) else cases
    names = [name for given in cases for name in GROUPS.get(given.lower(), [given])]
    parsed = [_parse(name) for name in names]
    if not 1 <= repeats <= 100 or not peer_seconds >= 0:
        raise InputError("repeats should be from 1 to 100, and peer_seconds 0 or more")
    checkout = None if peer is None else user_path(peer)
    if checkout:
        jaxmarl.require_checkout(checkout)
    kept, rows = None if record is None else Record(user_path(record)), []
    with tempfile.TemporaryDirectory() as inputs:
        for name, (case, seeds) in zip(names, parsed, strict=True):
            figures = [
                time_command(COMMANDS[case], seeds, Path(inputs))
                if case in COMMANDS
                else _measure(CASES[case], seeds, repeat, checkout)
                for repeat in range(repeats)
            ]
            row = {"case": name, "seeds": seeds, "repeats": repeats} | _medians(figures)
            if checkout and case == RACE and peer_seconds:
                row |= _as_peers(jaxmarl.time_to_target(checkout, peer_seconds))
            rows.append(row | {"ratio_to_peer": row.get("ratio_to_peer")} if checkout else row)
            if kept:
                kept.add(row)
    return rows


def _measure(case: Case, seeds: int, repeat: int, checkout: Path | None) -> Figures:
    given = {"env": "smax/2s3z", "seeds": seeds, "first_seed": repeat * seeds} | case.settings
    ours = measure_apart("jromance.benchmarks.timers", case.timer, given)
    if checkout and case.peer:
        ours |= _as_peers(case.peer(checkout, seeds))
        ours["ratio_to_peer"] = ours["steps_per_second"] / ours["peer_steps_per_second"]
    return ours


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
    if case not in CASES and case not in COMMANDS:
        known = [*CASES, *COMMANDS, *GROUPS]
        raise InputError(f"unknown case {name!r}; did you mean {nearest(case, known)!r}?")
    return case, validate(TrainSettings, {"seeds": seeds}).seeds
