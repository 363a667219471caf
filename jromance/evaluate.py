"""Play a team under given attacks."""

import sys
from collections.abc import Sequence

from jromance import cli
from jromance.settings.schema import EvaluateSettings


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser("evaluate", __doc__)
    parser.add_team()
    parser.add_argument(
        "--attack",
        dest="attacks",
        nargs="+",
        action="extend",
        metavar="A",
        help="none, random, obs-mode1, obs-mode2, obs-mode3, a run or audit with attackers, or "
        "attackers' .th files. (none, and the fixed attacks of the run's kind)",
    )
    parser.add_argument(
        "--defense",
        nargs="?",
        const=True,
        metavar="DIR",
        help="Play behind the defense that `defend` fitted. (TEAM/defense)",
    )
    parser.add_argument("--json", action="store_true", help="Print a row per attack and seed.")
    parser.add_settings(EvaluateSettings)
    given = parser.read(argv)
    as_json = given.pop("json", False)

    from jromance.runs.evaluating import evaluate_with_env

    env, rows = evaluate_with_env(**given)
    cli.show_results(rows, f"{env}, defended" if "defense" in given else env, as_json)


if __name__ == "__main__":
    sys.exit(cli.run(main))
