"""The tables of `docs/performance.md`, from the benchmark's record.

A table follows a comment such as `<!-- benchmark seconds,peak_memory_gb smoke-* export -->`, which
names its fields and its cases. `<!-- benchmark machine -->` gives where they were measured.
"""

import fnmatch
import json
import re
from pathlib import Path

from jromance.analysis.markup import markdown_rows

RECORD = Path(__file__).parent / "results" / "benchmark.json"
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
    record = json.loads(RECORD.read_text(encoding="utf-8"))
    if fields == "machine":
        versions = record["versions"]
        return [
            ["machine", "Python", "JAX"],
            [record["machine"], versions["python"], versions["jax"]],
        ]
    names, cases = fields.split(","), record["cases"]
    chosen = [case for pattern in patterns.split() for case in fnmatch.filter(cases, pattern)]
    rows = [[f"`{case}`", *(_cell(cases[case].get(name)) for name in names)] for case in chosen]
    return [["case", *(HEADINGS.get(name, name.replace("_", " ")) for name in names)], *rows]


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 10 or isinstance(value, int) else f"{value:.1f}"
