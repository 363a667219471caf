"""Make the zoo: `python -m experiments.zoo [NAME ...]` trains what it lacks, and audits its teams.

The work is kept in `runs/zoo`, and resumes.
"""

import contextlib
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from experiments.comparing import per_seed
from experiments.scheduling import Cell
from jromance import cli
from jromance.__main__ import dispatch
from jromance.analysis import markup
from jromance.storage.folder import CONFIG, MANIFEST, RESULT
from jromance.utils.cores import usable_cores
from jromance.utils.errors import InputError, nearest
from jromance.utils.paths import ZOO

RECORD = Path(__file__).resolve().parent / "results" / "zoo.csv"
TEAMS = {
    "smac-sim/2s3z": ("vanilla", "romance", "romao", "league"),
}
CORE_MINUTES = 28
"""What a default audit gets on two cores."""
RANKED_BY = ("worst-any", "breaking-any", "breaking-obs")
COMMAND = "command.txt"
KEPT = (MANIFEST, CONFIG, "metrics.csv", "results.json")


def recipes() -> dict[str, list[str]]:
    """By name in the zoo, the commands that make it. The last one writes it."""
    found = {}
    for env, methods in TEAMS.items():
        for method in methods:
            found[f"{env}/{method}"] = [f"train --env {env} --method {method} --out {env}/{method}"]
        found[f"{env}/attackers"] = [
            f"train --env {env} --method vanilla --harden.steps 0 --first-seed 1000 --seeds 2 "
            f"--out {env}/targets",
            f"audit {env}/targets --kind actions --search.steps 2097152 --minutes 0 "
            f"--out {env}/attackers",
        ]
    return found


def admit(name: str, commands: list[str]) -> None:
    """Run the commands, and copy their result into the zoo, less its episodes and pictures."""
    for command in commands:
        dispatch(shlex.split(command))
    shutil.copytree(Path(name, RESULT), ZOO / name / RESULT)
    for mark in (ZOO / name / RESULT).glob("commit_success.txt"):
        mark.write_text("Saved\n")  # Orbax needs the file, and writes this machine's path in it.
    for file in KEPT:
        shutil.copy(Path(name, file), ZOO / name)
    lines = "".join(f"jromance {command}\n" for command in commands)
    (ZOO / name / COMMAND).write_text(lines, encoding="utf-8")


def record(name: str) -> None:
    """Audit a team, and put its rows in the leaderboard's record."""
    env, _, method = name.rpartition("/")
    minutes = f"{CORE_MINUTES / usable_cores():g}"
    dispatch(["audit", f"zoo:{name}", "--minutes", minutes, "--out", f"{name}-audit"])
    rows = per_seed([Cell(method, Path(f"{name}-audit"))])
    if RECORD.exists():
        others = pd.read_csv(RECORD, dtype={"env_version": str, "suite": str})
        rows = pd.concat([others[(others.env != env) | (others.team != method)], rows])
    RECORD.write_text(markup.csv(ranked(rows)), encoding="utf-8")


def ranked(rows: pd.DataFrame) -> pd.DataFrame:
    """In each game, the best team first: by its worst case on actions, then its breaking limits."""
    scores = rows.assign(score=rows.breaks_at.fillna(rows.win_rate).fillna(rows.mean_return))
    teams = scores.pivot_table("score", ["env", "team"], "attack").reset_index()
    order = teams.sort_values(["env", *RANKED_BY], ascending=[True, *[False] * len(RANKED_BY)])
    return order[["env", "team"]].merge(rows)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser("zoo", __doc__)
    parser.prog, parser.usage = "python -m experiments.zoo", "%(prog)s [NAME ...] [options]"
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="Such as smac-sim/2s3z/league. (all)"
    )
    parser.add_argument("--no-audit", action="store_true", help="Only train.")
    given, known = parser.read(argv), recipes()
    for name in set(names := given.get("names") or known) - known.keys():
        raise InputError(f"the zoo has no recipe for {name}; did you mean {nearest(name, known)}?")
    (work := Path("runs", "zoo")).mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(work):
        for name in names:
            if not (ZOO / name / COMMAND).exists():
                admit(name, known[name])
            if not name.endswith("/attackers") and "no_audit" not in given:
                record(name)


if __name__ == "__main__":
    sys.exit(cli.run(main))
