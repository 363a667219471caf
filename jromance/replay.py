"""Draw an episode, with each victim's chosen and forced actions. Teams stand side by side."""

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
    parser.add_argument(
        "--out", metavar="FILE", help="A .gif, an .mp4, or a .png for a strip. (a .gif in runs/)"
    )
    parser.add_argument(
        "--steps", nargs="+", type=int, metavar="N", help="The steps in a strip, counted from 1."
    )
    parser.add_settings(ReplaySettings)
    given = parser.read(argv)

    from jromance.commands.replay import replay

    print(replay(*given.pop("sides"), **given))


if __name__ == "__main__":
    sys.exit(cli.run(main))
