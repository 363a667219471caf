"""Turn runs, audits and saved evaluations into tables, figures and one HTML page."""

import sys
from collections.abc import Sequence

from jromance import cli


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("report", __doc__)
    parser.usage = "%(prog)s DIR [DIR ...] [options]"
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="A run folder, or a folder of them."
    )
    parser.add_argument("--out", metavar="DIR", help="New, empty or an earlier report. (report)")
    parser.add_argument(
        "--reference",
        metavar="NAME",
        help="The row that the rank-sum marks compare with. (romance, else romao, else the best)",
    )
    given = parser.read(argv)

    from jromance.commands.report import report

    page = report(*given.pop("folders"), **given)
    print((page.parent / "tables.md").read_text(encoding="utf-8"))
    print(f"Page: {page}\nBeside it: tables.md, tables.tex, tables.csv and figures/")


if __name__ == "__main__":
    sys.exit(cli.run(main))
