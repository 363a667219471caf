"""Fit ROMAO's defense module for a team, which stays as it is."""

import json
import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import DefendSettings
from jromance.settings.values import ENV_OPTIONS
from jromance.utils.paths import user_path


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("defend", __doc__)
    parser.add_team()
    parser.add_argument("--out", metavar="DIR", help="A new or empty folder. (TEAM/defense)")
    parser.add_argument("--json", action="store_true", help="Print a row per test mode and seed.")
    parser.add_progress_flags()
    parser.add_settings(DefendSettings)
    given = parser.read(argv)
    as_json = given.pop("json", False)

    import pandas as pd

    from jromance.commands.defend import defend

    rows = defend(**given)
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    place = [
        f"--env-option={name.removeprefix(ENV_OPTIONS)}={value}"
        if name.startswith(ENV_OPTIONS)
        else f"--{name.replace('_', '-')}={value}"
        for name, value in given.items()
        if name in ("env", "last_action", "temperature") or name.startswith(ENV_OPTIONS)
    ]
    where = [user_path(given["out"])] if "out" in given else []
    command = cli.command_line(
        "evaluate", given["team"], *place, "--attack", "none", "obs-mode3", "--defense", *where
    )
    print("The detector, on steps that it was not fitted on:")
    print(pd.DataFrame(rows).round(3).to_string(index=False))
    print(f"Next, play the team behind it:\n  {command}")


if __name__ == "__main__":
    sys.exit(cli.run(main))
