"""Pre-train a team, then harden it. Defaults shown are for smax/2s3z."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import TrainSettings


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("train", __doc__)
    parser.add_label()
    parser.add_run_flags()
    parser.add_settings(TrainSettings)
    given = parser.read(argv)

    from jromance.commands.train import train

    run = train(**given)
    cli.show_results(run.results, run.env)
    print(f"Curves: {run.curves}")
    print(f"Next, find out how robust this team is:\n  {cli.command_line('audit', run.path)}")


if __name__ == "__main__":
    sys.exit(cli.run(main))
