"""Find a frozen team's worst case, and the limits at which it breaks, with a fixed suite."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jromance import cli
from jromance.settings.schema import AuditSettings


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("audit", __doc__)
    parser.add_teams()
    parser.add_attacks("Further attacks to test, as in `evaluate`.")
    parser.add_argument("--quick", action="store_true", help="About two minutes: --preset quick.")
    parser.add_defense()
    parser.add_argument("--json", action="store_true", help="Print a row per attack and seed.")
    parser.add_run_flags()
    parser.add_settings(AuditSettings)
    given = parser.read(argv)
    as_json = given.pop("json", False)

    from jromance.analysis.terminal import audit_summary, warning_lines
    from jromance.commands.audit import audit
    from jromance.storage.results import TABLES

    found = audit(**given)
    runs, rows = found if isinstance(found, list) else [found], []
    for run in runs:
        name = f"{run.label or run.path}, " * (runs is found or bool(run.label))
        if as_json:
            facts = {"source": str(run.path), "env": run.env} if runs is found else {}
            rows += [row | facts for row in run.results]
            for line in warning_lines(run.results, run.warnings):
                print(f"warning: {name}{line}", file=sys.stderr)
        else:
            place = name + run.env + ", defended" * ("defense" in given)
            cli.show(*audit_summary({table: run.table(table) for table in TABLES}, place))
            print(f"Curves: {run.curves}")
    if as_json:
        cli.show_results(rows, runs[0].env, as_json)
    else:
        root = Path(os.path.commonpath(runs))
        print(f"Next, make tables and figures:\n  {cli.command_line('report', root)}")


if __name__ == "__main__":
    sys.exit(cli.run(main))
