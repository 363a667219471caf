"""Play teams under given attacks."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import EvaluateSettings
from jromance.utils.types import Row


def main(argv: Sequence[str] | None = None) -> None:
    """Read the command line, run the command and print its results."""
    parser = cli.Parser("evaluate", __doc__)
    parser.add_teams()
    parser.add_attacks(
        f"{cli.ATTACK_HELP} (none, and a few of the run's kind: random, strong, its own)"
    )
    parser.add_argument(
        "--out", metavar="DIR", help="Keep the rows and episodes there, for `report`."
    )
    parser.add_defense()
    parser.add_argument("--json", action="store_true", help="Print a row per attack and seed.")
    parser.add_settings(EvaluateSettings)
    given = parser.read(argv)
    as_json = given.pop("json", False)

    from jromance.commands.evaluate import evaluate

    rows = evaluate(**given)
    tables: dict[str, list[Row]] = {}
    for row in rows:
        says_defended = "defense" in given and "source" not in row
        words = [row.get("label"), row.get("env", rows.env), "defended" * says_defended]
        tables.setdefault("" if as_json else ", ".join(filter(None, words)), []).append(row)
    for title, own in tables.items():
        cli.show_results(own, title, as_json)


if __name__ == "__main__":
    sys.exit(cli.run(main))
