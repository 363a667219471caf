"""Measure steps per second and compile time."""

import json
import sys
from collections.abc import Sequence

from jromance import cli


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser("benchmark", __doc__)
    parser.add_argument(
        "--case",
        dest="cases",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="matched-qmix, matched-qmix-jaxmarl-engine, romance, romao, step-smac-sim, "
        "step-smax or step-smax-jaxmarl-engine; a suffix such as -x16 sets the seeds.",
    )
    parser.add_argument(
        "--peer", metavar="DIR", help="A JaxMARL checkout to time on the same work."
    )
    parser.add_argument("--json", action="store_true", help="Print a row per case.")
    given = parser.read(argv)
    as_json = given.pop("json", False)

    import pandas as pd

    from jromance.api import benchmark

    rows = benchmark(**given)
    table = pd.DataFrame(rows).round(2).to_string(index=False, na_rep="")
    print(json.dumps(rows, indent=2) if as_json else table)


if __name__ == "__main__":
    sys.exit(cli.run(main))
