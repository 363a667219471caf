"""`jromance COMMAND`, which is the same as `python -m jromance.COMMAND`."""

import importlib
import sys
from collections.abc import Sequence

from jromance import cli
from jromance.utils.errors import InputError, nearest

COMMANDS = {
    "train": "pre-train a team, then harden it",
    "sweep": "train, audit and report a grid of runs",
    "evaluate": "play teams under given attacks",
    "audit": "find a frozen team's worst case",
    "report": "make tables, figures and a page",
    "replay": "draw an episode as a clip or a strip of frames",
    "defend": "fit the defense module for a team",
    "export": "write a team as PyMARL checkpoints",
    "benchmark": "measure speed and memory",
}


def dispatch(argv: Sequence[str] | None) -> None:
    """Run the command that the first word names."""
    name, *rest = argv or ["--help"]
    if name in ("-h", "--help"):
        print("usage: jromance COMMAND [options]\n")
        print("\n".join(f"  {command:11}{purpose}" for command, purpose in COMMANDS.items()))
    elif name in COMMANDS:
        importlib.import_module(f"jromance.{name}").main(rest)
    else:
        raise InputError(f"unknown command {name!r}; did you mean {nearest(name, COMMANDS)!r}?")


def main() -> int:
    """The exit status of the command on the command line."""
    sys.path.append("")  # Find a user's environment in the working folder, as `python -m` does.
    return cli.run(dispatch, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
