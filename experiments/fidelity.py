"""Rebuild the tables of docs/fidelity.md: `python -m experiments.fidelity DATA_FOLDER`."""

import re
import sys
from pathlib import Path

import jax
import numpy as np

from experiments import recordings
from jromance.attacks.base import NO_ATTACK
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.loading.imported import Imported, imported_opponent
from jromance_envs import make

PAGE = Path(__file__).parents[1] / "docs" / "fidelity.md"
EPISODES, BUDGET = 1024, 8
# Win % in the real game. The ROMANCE paper's vanilla QMIX teams, unattacked:
PAPER_CLEAN = {"3m": 98, "8m": 98, "2s3z": 93, "3s_vs_3z": 98, "MMM": 96, "1c3s5z": 89}
# Its authors' logs on 2s3z, 100 episodes for each of their attackers 0 to 3:
LOGGED = {
    "vanilla": [26, 90, 29, 25],
    "rarl-1": [64, 86, 41, 57],
    "rarl-2": [74, 96, 42, 77],
    "rap-1": [75, 98, 62, 82],
    "rap-2": [84, 96, 53, 94],
    "romance-1": [90, 99, 56, 92],
    "romance-2": [84, 91, 59, 91],
}
# Its Table 1 on 3s_vs_3z, under ten attackers of which three are in the data:
PAPER_ATTACKED = {"vanilla": 30.9, "rarl": 60.9, "rap": 65.1, "romance": 90.5}


def win_rates(
    data: Path, map_name: str, attacked: bool, episodes: int = EPISODES
) -> dict[str, np.ndarray]:
    """Each real-game team's win %, with an entry for each attacker."""
    env, folders = make(f"smac-sim/{map_name}"), sorted((data / "teams" / map_name).iterdir())
    teams = [Imported.load(folder).team(env) for folder in folders]
    agents = [{"agent": params["agent"]} for _, params in teams]
    params = jax.tree.map(lambda *leaves: np.concatenate(leaves), *agents)
    opponent, count = Opponent(NO_ATTACK), 1
    if attacked:
        opponent = imported_opponent(data / "attackers" / map_name, env)
        count = opponent.attacker_set.present.size
    evaluator = Evaluator(env, teams[0][0].policy, range(len(folders)))
    won = evaluator.play(params, opponent, Limits(BUDGET), episodes * count, "test").won
    rates = 100 * won.reshape(len(folders), episodes, count).mean(1)
    return {folder.name: row for folder, row in zip(folders, rates, strict=True)}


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
    summary = f"Mean absolute error: {abs(errors).mean():.1f} points. Bias: {errors.mean():+.1f}."
    return "\n\n".join([cells, summary, means])


def main(data: Path) -> None:
    page = PAGE.read_text()
    for build in (recorded_table, clean_table, attacked_tables):
        mark = f"<!-- {build.__name__} -->"
        before, _, after = page.split(mark)
        page = f"{before}{mark}\n{build(data)}\n{mark}{after}"
    PAGE.write_text(page)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1], "teams").is_dir():
        sys.exit("Name the folder of data from the real game; docs/fidelity.md gives its layout.")
    main(Path(sys.argv[1]))
