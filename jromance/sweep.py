"""Train a run for each combination of settings, here or on a Slurm cluster."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.cli.vary import read_vary
from jromance.settings.schema import TrainSettings


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("sweep", __doc__)
    parser.add_argument(
        "--vary",
        action="append",
        required=True,
        metavar="NAME=A,B",
        help="A setting and its values. Put quotes round a value that holds a comma.",
    )
    parser.add_cluster_flags()
    parser.add_run_flags("The folder that holds the runs.", required=True)
    parser.add_settings(TrainSettings)
    given = parser.read(argv)
    vary = read_vary(given.pop("vary"))

    from jromance.commands.sweep import sweep

    runs = sweep(vary, **given)
    print(*(run.path for run in runs), sep="\n")
    print(f"Next, compare them:\n  {cli.command_line('report', given['out'])}")


if __name__ == "__main__":
    sys.exit(cli.run(main))
