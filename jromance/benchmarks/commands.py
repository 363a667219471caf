"""The benchmark's cases that are whole commands, and what they are run on."""

import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

from jromance.benchmarks.processes import Figures, measure_apart
from jromance.evaluation.suite import CHANGED_GAMES, MEMBERS
from jromance.settings.parts import LEARNERS, METHODS

TIMER = "jromance.benchmarks.command_timer"


class Command(NamedTuple):
    """A command line without its `--out`. It may name `INPUTS` and `{seeds}` in braces."""

    line: str
    again: str = ""
    """Flags that are added when it is called a second time. They should need no compiling."""


SMOKE, BUDGET, RADIUS = "train --preset smoke --seeds {seeds}", "--budget 3", "--radius 3"
PLAIN = "--method vanilla --harden.steps 0 --seeds {seeds}"
LARGE = "--env smax/27m_vs_30m"


def _sweep(runs: int) -> str:
    rates = ",".join(f"{run + 1}e-4" for run in range(runs))
    runs_of = f"--preset smoke --env smac-sim/3m {PLAIN}"
    return f"sweep --audit none {runs_of} --vary pretrain.learning_rate={rates}"


def _other_limit(kind: str) -> str:
    return BUDGET if kind == "actions" else RADIUS


def _evaluate(attack: str, kind: str) -> Command:
    episodes = " --episodes 32 --effort 1" * attack.startswith(("planner", "pgd", "black"))
    other = "" if "traitor" in attack else _other_limit(kind)
    return Command(f"evaluate {{team}} --attack {attack}{episodes}", other)


INPUTS = {
    "team": f"train --env smac-sim/2s3z {PLAIN} --pretrain.steps 786432",
    "large_team": f"train --preset smoke {LARGE} {PLAIN}",
    "few_runs": _sweep(5),
    "many_runs": _sweep(50),
}
COMMANDS = {
    **{
        f"smoke-{name}": Command(f"{SMOKE} --method {name}", _other_limit(spec.kind))
        for name, spec in METHODS.items()
        if name != "fixed"
    },
    **{
        f"smoke-{name}": Command(f"{SMOKE} --learner {name}", BUDGET)
        for name in LEARNERS
        if name != "qmix"
    },
    "smoke-3m": Command(f"{SMOKE} --env smac-sim/3m", BUDGET),
    "smoke-27m": Command(f"{SMOKE} {LARGE}", BUDGET),
    "smoke-predator-prey": Command(f"{SMOKE} --env predator-prey", BUDGET),
    **{
        f"evaluate-{name}": Command(f"evaluate {{team}} --attack {name}")
        for name in ("none", *CHANGED_GAMES)
    },
    **{f"evaluate-{name}": _evaluate(name, kind) for kind in MEMBERS for name in MEMBERS[kind]},
    "evaluate-long": Command("evaluate {team} --attack random --episodes 10240", BUDGET),
    "evaluate-27m": Command("evaluate {large_team} --attack random", BUDGET),
    "audit-smoke": Command("audit {team} --preset smoke", f"{BUDGET} {RADIUS}"),
    "audit-quick": Command("audit {team} --quick", f"{BUDGET} {RADIUS}"),
    "defend": Command("defend {team}"),
    "sweep": Command(_sweep(5), BUDGET),
    "report-5": Command("report {few_runs}"),
    "report-50": Command("report {many_runs}"),
    "replay": Command("replay {team} --attack random", BUDGET),
    "export": Command("export {team}"),
}


def time_command(command: Command, seeds: int, inputs: Path) -> Figures:
    """With an empty cache, then with a full one, then again in that process.

    What it needs of `INPUTS` is made in the folder `inputs`, unless it is there.
    """
    places = {name: inputs / f"{name}-{seeds}" for name in INPUTS}
    for name, path in places.items():
        if f"{{{name}}}" in command.line and not path.exists():
            measure_apart(TIMER, "once", _words(INPUTS[name], path, seeds=seeds))
    with tempfile.TemporaryDirectory() as scratch:
        suffix = ".gif" if command.line.startswith("replay") else ""
        cold, warm, again = (
            _words(line, Path(scratch, f"{number}{suffix}"), seeds=seeds, **places)
            for number, line in enumerate([command.line, command.line, " ".join(command)])
        )
        first = measure_apart(TIMER, "once", cold, cache=f"{scratch}/cache")
        second = measure_apart(TIMER, "twice", warm, again, cache=f"{scratch}/cache")
    seconds = {"cold_seconds": first.pop("seconds"), "warm_seconds": second.pop("seconds")}
    return seconds | second | first


def _words(line: str, out: Path, **values: object) -> list[str]:
    return [*(word.format(**values) for word in shlex.split(line)), "--out", str(out)]
