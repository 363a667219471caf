"""Draw an episode as a GIF, with each attack's victim marked. Teams stand side by side."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import ReplaySettings


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("replay", __doc__)
    parser.usage = "%(prog)s TEAM [TEAM ...] [options]"
    parser.add_argument("sides", nargs="+", metavar="TEAM", help=cli.TEAM_HELP)
    parser.add_argument("--attack", metavar="A", help=f"{cli.ATTACK_HELP} (none)")
    parser.add_argument("--out", metavar="FILE.gif", help="A new file under runs/ if not given.")
    parser.add_settings(ReplaySettings)
    given = parser.read(argv)

    from jromance.commands.replay import replay

    print(replay(*given.pop("sides"), **given))


if __name__ == "__main__":
    sys.exit(cli.run(main))
