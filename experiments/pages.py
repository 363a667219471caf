"""Rebuild the tables in the docs from `experiments/results`: `python -m experiments.pages`.

A table follows a comment such as `<!-- romao-table-1 smac-sim/3m -->`, which names its file and
environment, and perhaps the attacks to show, in order.
"""

import re
from pathlib import Path

import pandas as pd

from experiments import speed
from experiments.__main__ import EXPERIMENTS
from experiments.comparing import beside_the_papers
from jromance.analysis.markup import markdown_rows

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "experiments" / "results"
PAGES = (
    ROOT / "README.md",
    *(ROOT / "docs" / f"{name}.md" for name in ("results", "league", "zoo", "performance")),
)
TABLE = re.compile(r"^(<!-- (?!benchmark )(\S+) (\S+)(.*) -->\n)(\|.*\n)*", re.MULTILINE)


def rebuilt(text: str) -> str:
    def table(found: re.Match[str]) -> str:
        comment, name, env, attacks = found[1], found[2], found[3], found[4].split()
        rows = pd.read_csv(RESULTS / f"{name}.csv", dtype={"env_version": str})
        rows = rows[rows.env == env]
        rows = pd.concat([rows[rows.attack == attack] for attack in attacks] or [rows])
        return f"{comment}{markdown_rows(beside_the_papers(rows, EXPERIMENTS.get(name)))}\n"

    return speed.rebuilt(TABLE.sub(table, text))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rebuilt(page.read_text(encoding="utf-8")), encoding="utf-8")
