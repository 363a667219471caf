"""Train a run for each combination of settings, audit them and report, here or on Slurm."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.cli.vary import read_vary
from jromance.settings.schema import TrainSettings
from jromance.utils.types import Values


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
    parser.add_argument(
        "--audit",
        type=str.lower,
        choices=("default", "quick", "smoke", "none"),
        help="The audits' preset; none only trains. (default, or smoke for smoke runs)",
    )
    parser.add_argument(
        "--audit-option",
        action="append",
        metavar="NAME=VALUE",
        help="A setting of the audits, such as kind=actions or minutes=5.",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="Say what time and memory it needs, and stop."
    )
    parser.add_label()
    parser.add_cluster_flags()
    parser.add_run_flags("The folder that holds the runs.", required=True)
    parser.add_settings(TrainSettings)
    given = parser.read(argv)
    vary = read_vary(given.pop("vary"))
    audit: Values = parser.pairs("--audit-option", given.pop("audit_option", ()))
    audit |= {"preset": given.pop("audit")} if "audit" in given else {}
    if (only_trains := audit.get("preset") == "none") and len(audit) > 1:
        parser.error("--audit-option has no effect with --audit none")

    from jromance.analysis.page import PAGE
    from jromance.commands.sweep import REPORT, sweep

    runs = sweep(vary, audit=not only_trains and audit, **given)
    if runs and only_trains:
        print(*(run.path for run in runs), sep="\n")
        print(f"Next, audit them:\n  {cli.command_line('audit', runs[0].path.parent)}")
    elif runs:
        cli.show_report(runs[0].path.parent / REPORT / PAGE)


if __name__ == "__main__":
    sys.exit(cli.run(main))
