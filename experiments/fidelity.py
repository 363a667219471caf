"""Rebuild the tables of docs/fidelity.md: `python -m experiments.fidelity DATA_FOLDER`."""

import functools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from experiments import recordings, replays
from jromance.attacks.base import NO_ATTACK
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent, Scores
from jromance.loading.imported import Imported, imported_opponent
from jromance_envs import make

PAGE = Path(__file__).parents[1] / "docs" / "fidelity.md"
EPISODES, BUDGET = 1024, 8
HELD_OUT = re.compile(r".*/(td4-(300|600|1000|1300)k|plain-(400|1601|2000)k)|(rarl|rap|romance)-2")
"""The scores of these teams played no part in choosing the rules."""
# Win % in the real game. The ROMANCE paper's vanilla QMIX teams, unattacked:
PAPER_CLEAN = {"3m": 98, "8m": 98, "2s3z": 93, "3s_vs_3z": 98, "MMM": 96, "1c3s5z": 89}
# Its authors' logs on 2s3z, 100 episodes for each of their attackers 0 to 3:
LOGGED = {
    "vanilla": [26, 90, 29, 25],
    "rarl-1": [64, 86, 41, 57],
    "rap-1": [75, 98, 62, 82],
    "romance-1": [90, 99, 56, 92],
    "rarl-2": [74, 96, 42, 77],
    "rap-2": [84, 96, 53, 94],
    "romance-2": [84, 91, 59, 91],
}
# Its Table 1 on 3s_vs_3z, under ten attackers of which three are in the data:
PAPER_ATTACKED = {"vanilla": 30.9, "rarl": 60.9, "rap": 65.1, "romance": 90.5}
MEASURES = ["win_rate", "mean_return", "length", "dead_allies", "dead_enemies"]


def play(
    map_name: str, folders: Sequence[Path], episodes: int, attackers: Path | None = None
) -> Scores:
    """[teams, episodes, ...], with a film of the units if there are no attackers."""
    env = make(f"smac-sim/{map_name}")
    teams = [Imported.load(folder).team(env) for folder in folders]
    agents = [{"agent": params["agent"]} for _, params in teams]
    params = jax.tree.map(lambda *leaves: np.concatenate(leaves), *agents)
    evaluator = Evaluator(env, teams[0][0].policy, range(len(folders)))
    if attackers is None:
        return evaluator.play(params, Opponent(NO_ATTACK), Limits(), episodes, "test", replays.shot)
    opponent = imported_opponent(attackers, env)
    count = opponent.attacker_set.present.size
    return evaluator.play(params, opponent, Limits(BUDGET), episodes * count, "test")


def win_rates(
    data: Path, map_name: str, attacked: bool, episodes: int = EPISODES
) -> dict[str, np.ndarray]:
    """The win % of each team from the two papers, with an entry for each attacker."""
    folders = [
        folder
        for folder in sorted((data / "teams" / map_name).iterdir())
        if folder.name.startswith(tuple(PAPER_ATTACKED))
    ]
    won = play(map_name, folders, episodes, data / "attackers" / map_name if attacked else None).won
    rates = 100 * won.reshape(len(folders), episodes, -1).mean(1)
    return {folder.name: row for folder, row in zip(folders, rates, strict=True)}


@functools.cache
def logged_teams(data: Path, episodes: int = EPISODES) -> pd.DataFrame:
    """A row for each team of logged.csv, with our figures in columns that end in "_here"."""
    frames = []
    for map_name, teams in pd.read_csv(data / "logged.csv").groupby("map", sort=False):
        scores = play(map_name, [data / team for team in teams.team], episodes)
        dead, agents = ~replays.last(scores).alive, scores.victims.shape[-1]
        deaths = dead[..., :agents].sum(-1), dead[..., agents:].sum(-1)
        ours = zip(MEASURES, (scores.won, scores.returns, scores.lengths, *deaths), strict=True)
        frames.append(teams.assign(**{f"{name}_here": one.mean(1) for name, one in ours}))
    rows = pd.concat(frames)
    rows[["win_rate", "win_rate_here"]] *= 100
    errors = (rows.win_rate_here - rows.win_rate).abs()
    return rows.assign(error=errors, is_held_out=rows.team.str.fullmatch(HELD_OUT.pattern))


def logged_errors(rates: dict[str, np.ndarray]) -> np.ndarray:
    return np.array([rates[team] - logged for team, logged in LOGGED.items()])


def by_method(rates: dict[str, np.ndarray]) -> dict[str, float]:
    return {
        method: np.mean([rates[team] for team in rates if re.fullmatch(rf"{method}(-\d+)?", team)])
        for method in PAPER_ATTACKED
    }


def table(*rows: list[object]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def maps_table(data: Path) -> str:
    def error(teams: pd.DataFrame) -> str:
        return f"{teams.error.mean():.1f} ({len(teams)})" if len(teams) else ""

    rows = []
    for map_name, teams in logged_teams(data).groupby("map", sort=False):
        means, held = teams.mean(numeric_only=True), teams.is_held_out
        lengths = f"{means.length_here / means.length - 1:+.0%}"
        deaths = (f"{means[f'{name}_here']:.1f} / {means[name]:.1f}" for name in MEASURES[3:])
        errors = error(teams[~held]), error(teams[held]), error(teams)
        rows.append([map_name, *errors, lengths, *deaths])
    headings = "error, tuned on", "error, held out", "error, all", "length"
    return table(["map", *headings, "agents dead", "enemies dead"], *rows)


def teams_table(data: Path) -> str:
    forms = dict(zip(MEASURES[:3], (".0f", ".1f", ".0f"), strict=True))
    rows = [
        [
            team.team.removeprefix("teams/"),
            "held out" if team.is_held_out else "tuned on",
            *(
                f"{team[f'{name}_here']:{form}} / {team[name]:{form}}"
                for name, form in forms.items()
            ),
        ]
        for _, team in logged_teams(data).iterrows()
    ]
    return table(["team", "", "win %", "return", "length"], *rows)


def deaths_table(data: Path) -> str:
    rows = []
    for map_name, team in replays.PLAYERS.items():
        scores = play(map_name, [data / "teams" / map_name / team], EPISODES)
        both = replays.simulated(scores), replays.recorded(data, map_name)
        for is_agent, side in ((True, "agents"), (False, "enemies")):
            cells = zip(
                *(replays.summary(one[one.is_agent == is_agent]) for one in both), strict=True
            )
            rows.append([map_name, side, *map(" / ".join, cells)])
    return table(["map", "deaths of", "step: quartiles", "x", "distance from y = 16"], *rows)


def recorded_table(data: Path) -> str:
    recorded = recordings.load(data)
    codes, replay = recordings.encoding_errors(recorded), recordings.replay_errors(recorded)
    return table(
        ["check", "result"],
        ["recorded positions", f"{codes['positions']:,}"],
        ["... with an observation off by over 0.0001", codes["observations_differ"]],
        ["... with another action mask", codes["masks_differ"]],
        ["largest error in a state", f"{codes['state_error']:.0e}"],
        ["largest error in a reward", f"{codes['reward_error']:.0e}"],
        ["replayed episodes", f"{replay['episodes']:,}"],
        ["mean hit-point error of an agent", f"{replay['agent_error']:.2f}"],
        ["mean hit-point error of an enemy", f"{replay['enemy_error']:.2f}"],
        [
            "the enemy's hit points, simulated / recorded",
            f"{replay['enemy_total']:.1f} / {replay['real_enemy_total']:.1f}",
        ],
        ["an agent's mean position error after one step", f"{replay['position_error']:.3f}"],
    )


def clean_table(data: Path) -> str:
    rows = []
    for map_name, paper in PAPER_CLEAN.items():
        rates = np.array(list(win_rates(data, map_name, attacked=False).values()))
        rows.append([map_name, len(rates), f"{rates.mean():.1f}", f"{rates.min():.1f}", paper])
    return table(["map", "teams", "mean", "worst team", "the paper's vanilla"], *rows)


def attacked_tables(data: Path) -> str:
    rates, kiting = (win_rates(data, name, True, EPISODES // 2) for name in ("2s3z", "3s_vs_3z"))
    errors, logged = logged_errors(rates), {team: np.array(row) for team, row in LOGGED.items()}
    held = np.array([bool(HELD_OUT.fullmatch(team)) for team in LOGGED])
    cells = table(
        ["2s3z team", *(f"attacker {number}" for number in range(4))],
        *(
            [team, *(f"{ours:.0f} / {real}" for ours, real in zip(rates[team], row, strict=True))]
            for team, row in LOGGED.items()
        ),
    )
    columns = by_method(rates), by_method(logged), by_method(kiting), PAPER_ATTACKED
    means = table(
        ["method", "2s3z, simulated", "2s3z, logs", "3s_vs_3z, simulated", "3s_vs_3z, paper"],
        *([method, *(f"{column[method]:.1f}" for column in columns)] for method in PAPER_ATTACKED),
    )
    summary = (
        f"The mean error is {abs(errors).mean():.1f} points, with a bias of {errors.mean():+.1f}: "
        f"{abs(errors[~held]).mean():.1f} on the first four teams, which were tuned on, and "
        f"{abs(errors[held]).mean():.1f} on the last three."
    )
    return "\n\n".join([cells, summary, means])


def main(data: Path) -> None:
    page = PAGE.read_text()
    tables = maps_table, teams_table, attacked_tables, clean_table, deaths_table, recorded_table
    for build in tables:
        mark = f"<!-- {build.__name__} -->"
        before, _, after = page.split(mark)
        page = f"{before}{mark}\n{build(data)}\n{mark}{after}"
    PAGE.write_text(page)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "teams").is_dir():
        sys.exit("Name the folder of data from the real game; docs/fidelity.md gives its layout.")
    main(Path(sys.argv[1]))
