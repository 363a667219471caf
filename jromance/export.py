"""Write a team as checkpoints of PyMARL, pymarl2 or EPyMARL, a folder for each seed."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import ExportSettings


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("export", __doc__)
    parser.add_team()
    parser.add_argument("--out", metavar="DIR", help="A new or empty folder. (TEAM/FORMAT)")
    parser.add_settings(ExportSettings)
    given = parser.read(argv)

    from jromance.commands.export import export

    print(*export(**given), sep="\n")


if __name__ == "__main__":
    sys.exit(cli.run(main))
