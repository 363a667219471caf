"""The tables of `docs/performance.md`, from the benchmark's record.

A table follows a comment such as `<!-- benchmark seconds,peak_memory_gb smoke-* export -->`, which
names its fields and its cases, or one that names a table of `OTHERS`.
`python -m experiments.speed LABEL=RUN ...` records the learning curves of those runs.
"""

import fnmatch
import json
import math
import re
import sys
from pathlib import Path

import pandas as pd

from jromance.analysis.markup import markdown_rows
from jromance.settings.resolution import resolve
from jromance.settings.schema import TrainSettings

RECORD = Path(__file__).parent / "results" / "benchmark.json"
CURVES = RECORD.with_name("learning-curves.csv")
TABLE = re.compile(r"^(<!-- benchmark (\S+)(.*) -->\n)(\|.*\n)*", re.MULTILINE)
HEADINGS = {
    "steps_per_second": "steps/s",
    "limit_steps_per_second": "limit",
    "peer_steps_per_second": "JaxMARL",
    "ratio_to_peer": "ratio",
    "in_turn_steps_per_second": "in turn",
    "compile_seconds": "compiling, s",
    "peer_compile_seconds": "JaxMARL's, s",
    "peak_memory_gb": "peak, GB",
    "estimated_memory_gb": "estimate, GB",
    "cold_seconds": "cold, s",
    "warm_seconds": "warm, s",
    "again_seconds": "again, s",
    "limit_seconds": "limit, s",
    "peer_seconds": "JaxMARL, s",
}


def rebuilt(text: str) -> str:
    return TABLE.sub(lambda found: f"{found[1]}{markdown_rows(_rows(*found.group(2, 3)))}\n", text)


def _rows(fields: str, patterns: str) -> list[list[str]]:
    if fields in OTHERS:
        return OTHERS[fields]()
    names, cases = fields.split(","), json.loads(RECORD.read_text(encoding="utf-8"))["cases"]
    chosen = [case for pattern in patterns.split() for case in fnmatch.filter(cases, pattern)]
    rows = [[f"`{case}`", *(_cell(cases[case].get(name)) for name in names)] for case in chosen]
    return [["case", *(HEADINGS.get(name, name.replace("_", " ")) for name in names)], *rows]


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 10 or isinstance(value, int) else f"{value:.1f}"


def _machine() -> list[list[str]]:
    record = json.loads(RECORD.read_text(encoding="utf-8"))
    versions, device = record["versions"], next(iter(record["cases"].values()))["device"]
    facts = [record["machine"], device, versions["python"], versions["jax"]]
    return [["machine", "device", "Python", "JAX"], facts]


def _sequential() -> list[list[str]]:
    """What a default run must do one after another, whatever the number of seeds."""
    rows = [["defaults", "steps of the games", "the team's updates", "steps of its GRU"]]
    for hardware in ("cpu", "gpu"):
        settings, counts = resolve(TrainSettings, {"hardware": hardware}, {}), [0.0, 0.0, 0.0]
        for stage in (settings.pretrain, settings.harden):
            turns = stage.team_turns + getattr(stage, "attacker_turns", 0)
            generations = math.ceil(stage.steps / (turns * stage.envs * stage.window))
            updates = generations * stage.team_turns * stage.updates
            # An update unrolls the target network, the network, and its gradient.
            own = generations * turns * stage.window, updates, 3 * updates * (stage.window + 1)
            counts = [total + count for total, count in zip(counts, own, strict=True)]
        rows.append([f"`{hardware}`", *(f"{count:,.0f}" for count in counts)])
    return rows


def _learning() -> list[list[str]]:
    """Each seed's mean wins over each quarter of a stage's log points."""
    curves = pd.read_csv(CURVES)
    points = curves.groupby(["label", "seed", "stage"], sort=False).steps
    curves["quarter"] = 4 * points.cumcount() // points.transform("size")
    curves["wins"] = 100 * curves.attacked_win_rate.fillna(curves.win_rate)
    rows = [["stage", "run", *(f"quarter {number}" for number in range(1, 5))]]
    for stage in ("pretrain", "harden"):
        for label, own in curves[curves.stage == stage].groupby("label", sort=False):
            means = own.pivot_table("wins", "seed", "quarter")
            cells = (", ".join(f"{wins:.0f}" for wins in means[part]) for part in means)
            rows.append([stage, str(label), *cells])
    return rows


OTHERS = {"machine": _machine, "sequential": _sequential, "learning": _learning}


if __name__ == "__main__":
    columns = ["label", "seed", "stage", "steps", "win_rate", "attacked_win_rate"]
    runs = (word.split("=", 1) for word in sys.argv[1:])
    tables = [pd.read_csv(Path(run, "metrics.csv")).assign(label=label) for label, run in runs]
    pd.concat(tables)[columns].to_csv(CURVES, index=False, lineterminator="\n")
