"""Run the papers' experiments, skipping finished work, and report each beside the paper."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from experiments import romance, romao
from jromance import cli
from jromance.training.cluster.shares import sparing_gpus
from jromance.utils.errors import InputError, nearest
from jromance.utils.paths import user_path

EXPERIMENTS = romance.EXPERIMENTS | romao.EXPERIMENTS


@sparing_gpus()
def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser("experiments", __doc__)
    parser.prog, parser.usage = "python -m experiments", "%(prog)s NAME [NAME ...] [options]"
    parser.add_argument(
        "names", nargs="+", metavar="NAME", help=f"all, or any of {', '.join(EXPERIMENTS)}."
    )
    parser.add_argument(
        "--family",
        type=str.lower,
        choices=("smac-sim", "smax"),
        help="Where battles are played. (smac-sim)",
    )
    parser.add_argument(
        "--maps",
        nargs="+",
        metavar="MAP",
        help="Only these; or a whole environment's name, to play that.",
    )
    parser.add_argument("--teams", nargs="+", metavar="LABEL", help="Only these rows, such as rap.")
    parser.add_argument("--seeds", metavar="N", help="Teams for each row. (5)")
    parser.add_argument("--preset", metavar="default|paper|smoke", help="As in `train`. (default)")
    parser.add_argument(
        "--authors",
        type=user_path,
        metavar="DIR",
        help="The ROMANCE authors' attackers, in a folder for each map.",
    )
    parser.add_argument("--out", metavar="DIR", help="Where all runs and reports go. (runs/papers)")
    parser.add_argument("--dry-run", action="store_true", help="Say what it would cost, and stop.")
    parser.add_cluster_flags()
    given = parser.read(argv)
    names = [name.lower() for name in given.pop("names")]
    for name in set(names) - {"all", *EXPERIMENTS}:
        raise InputError(
            f"unknown experiment {name!r}; did you mean {nearest(name, EXPERIMENTS)!r}?"
        )

    from experiments.running import reproduce

    chosen: dict[str, Any] = {
        name: EXPERIMENTS[name] for name in (EXPERIMENTS if "all" in names else names)
    }
    reproduce(chosen, user_path(given.pop("out", Path("runs", "papers"))), **given)


if __name__ == "__main__":
    sys.exit(cli.run(main))
