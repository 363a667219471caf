"""Per-seed figures of any folders, as CSV."""

import sys
from collections.abc import Sequence

from experiments.comparing import per_seed
from experiments.scheduling import Cell
from jromance import cli
from jromance.analysis import markup
from jromance.utils.paths import user_path


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser("collect", __doc__)
    parser.prog, parser.usage = "python -m experiments.collect", "%(prog)s LABEL=DIR ..."
    parser.add_argument(
        "pairs", nargs="+", metavar="LABEL=DIR", help="A row's label, and a folder."
    )
    pairs = [parser.pairs("collect", [word]).popitem() for word in parser.read(argv)["pairs"]]
    print(markup.csv(per_seed(Cell(label, user_path(folder)) for label, folder in pairs)), end="")


if __name__ == "__main__":
    sys.exit(cli.run(main))
