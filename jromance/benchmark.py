"""Measure steps per second, compile time and peak memory."""

import json
import sys
from collections.abc import Sequence

from jromance import cli
from jromance.benchmarks.cases import CASES, GROUPS, benchmark
from jromance.benchmarks.commands import COMMANDS


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("benchmark", __doc__)
    parser.add_argument(
        "--case",
        dest="cases",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"{', '.join([*CASES, *COMMANDS])}; or the group {' or '.join(GROUPS)}. "
        "A suffix such as -x16 sets the seeds.",
    )
    parser.add_argument("--repeats", type=int, metavar="N", help="Processes for each case. (3)")
    parser.add_argument(
        "--peer", metavar="DIR", help="A JaxMARL checkout to time on the same work."
    )
    parser.add_argument(
        "--peer-seconds", type=float, metavar="N", help="What it gets in mappo-time-to-90. (600)"
    )
    parser.add_argument("--record", metavar="FILE", help="A JSON file that keeps the rows.")
    parser.add_argument("--json", action="store_true", help="Print a row per case.")
    given = parser.read(argv)
    as_json = given.pop("json", False)
    rows = benchmark(**given)
    print(json.dumps(rows, indent=2) if as_json else "\n\n".join(map(_lines, rows)))


def _lines(row: dict[str, object]) -> str:
    return "\n".join(
        f"{name:26}{value:,.2f}" if isinstance(value, float) else f"{name:26}{value}"
        for name, value in row.items()
    )


if __name__ == "__main__":
    sys.exit(cli.run(main))
