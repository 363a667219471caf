"""Find a frozen team's worst case, and the limits at which it breaks, with a fixed suite."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import AuditSettings


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("audit", __doc__)
    parser.add_team()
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

    run = audit(**given)
    if as_json:
        cli.show_results(run.results, run.env, as_json)
        for line in warning_lines(run.results, run.warnings):
            print(f"warning: {line}", file=sys.stderr)
        return
    place = f"{run.env}, defended" if "defense" in given else run.env
    cli.show(*audit_summary({name: run.table(name) for name in TABLES}, place))
    command = cli.command_line("report", run.path)
    print(f"Curves: {run.curves}\nNext, make tables and figures:\n  {command}")


if __name__ == "__main__":
    sys.exit(cli.run(main))
