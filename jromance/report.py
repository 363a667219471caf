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
    for flag, purpose in {
        "--rows": "Only these rows, in this order.",
        "--columns": "A leading table of these attacks or threats, in this order.",
        "--maps": "Only these environments, in this order.",
    }.items():
        parser.add_argument(flag, nargs="+", action="extend", metavar="NAME[=SHOWN]", help=purpose)
    parser.add_argument(
        "--reference",
        metavar="NAME",
        help="The row that the rank-sum marks compare with. (romance, else romao, else the best)",
    )
    given = parser.read(argv)

    from jromance.commands.report import report

    cli.show_report(report(*given.pop("folders"), **given))


if __name__ == "__main__":
    sys.exit(cli.run(main))
