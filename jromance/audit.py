"""Train fresh attackers against a frozen team. The environment and limits default to its own."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import AuditSettings


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser("audit", __doc__)
    parser.add_team()
    parser.add_argument("--json", action="store_true", help="Print a row per attack and seed.")
    parser.add_run_flags()
    parser.add_settings(AuditSettings)
    given = parser.read(argv)
    as_json = given.pop("json", False)

    from jromance.api import audit

    run = audit(**given)
    cli.show_results(run.results, run.env, as_json)
    if not as_json:
        command = cli.command_line("evaluate", "TEAM", "--attack", run.path)
        print(
            f"Curves: {run.curves}\nNext, test another team against these attackers:\n  {command}"
        )


if __name__ == "__main__":
    sys.exit(cli.run(main))
