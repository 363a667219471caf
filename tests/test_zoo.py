"""The teams and attackers that ship with the package."""

import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from experiments.zoo import COMMAND, RANKED_BY, ranked, recipes
from helpers import contents
from jromance.api import InputError, Run, defend, evaluate, export, report, sweep, train
from jromance.loading.team import LoadedTeam
from jromance.storage.folder import folders_in
from jromance.training.team_plan import plan_training
from jromance.utils.paths import ZOO, as_text, user_path
from jromance_envs import make

GAME = "zoo:smac-sim/2s3z"


def test_each_entry_was_made_by_its_command_under_todays_rules():
    entries = {one.path.relative_to(ZOO).as_posix(): one for one in folders_in(ZOO)}
    assert entries.keys() == recipes().keys()
    for name, folder in entries.items():
        lines = (folder.path / COMMAND).read_text().splitlines()
        assert lines == [f"jromance {command}" for command in recipes()[name]]
        env, _, method = name.rpartition("/")
        assert folder.manifest.game.version == make(env).spec.version
        assert folder.manifest.settings.get("method", "attackers") == method
        assert shlex.split(lines[-1])[-1] == name
        assert not any(b"/runs/" in content for content in contents(folder.path).values())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in recipes() if "attackers" not in name])
def test_a_team_has_todays_defaults_and_scores_as_it_did(name):
    team, (env, _, method) = LoadedTeam.load(f"zoo:{name}", {}), name.rpartition("/")
    today = plan_training({"env": env, "method": method, "hardware": "cpu"}).manifest()
    assert team.source.values == today.settings
    (then,) = (
        row
        for row in Run.of(team.source.folder).results
        if (row["team"], row["attack"]) == ("after", "none")
    )
    (now,) = evaluate(f"zoo:{name}", "none")
    assert now["mean_return"] == pytest.approx(then["mean_return"], abs=0.3)


def test_a_name_works_as_a_team_as_attackers_and_as_a_start():
    before = contents(ZOO)
    rows = evaluate(f"{GAME}/vanilla", f"{GAME}/attackers", episodes=32)
    assert (rows[0]["attack"], rows[0]["max_spent"]) == (f"{GAME}/attackers", 8)
    assert rows[0]["win_rate"] < 0.8
    plan = plan_training({"init": f"{GAME}/VANILLA/", "method": "rap", "preset": "smoke"})
    assert plan.settings.init == f"{GAME}/vanilla"
    assert contents(ZOO) == before


def test_the_leaderboard_ranks_by_the_worst_case_and_then_by_the_breaking_budget():
    rows = pd.DataFrame(
        {"env": "a", "team": team, "attack": attack, "mean_return": 1.0}
        | {"win_rate" if attack == "worst-any" else "breaks_at": score}
        for team, scores in {"x": (0, 1, 9), "y": (0, 2, 1), "z": (0.1, 1, 1)}.items()
        for attack, score in zip(RANKED_BY, scores, strict=True)
    )
    assert list(ranked(rows).team.unique()) == ["z", "y", "x"]


def test_the_zoo_can_be_reported(tmp_path, tables_only):
    page = report(GAME, out=tmp_path).read_text(encoding="utf-8")
    assert f"{GAME}/league" in page
    assert str(ZOO) not in page


def test_nothing_is_written_into_the_zoo():
    team = f"{GAME}/vanilla"
    for write in (
        lambda: export(team),
        lambda: defend(team),
        lambda: evaluate(team, "none", out=team),
        lambda: train(env="games:Bridge", preset="smoke", out=GAME),
        lambda: sweep({"budget": [1]}, out=GAME),
        lambda: report(team, out=GAME),
    ):
        with pytest.raises(InputError, match="is in the zoo, which is only read"):
            write()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{GAME}/leage", f"{GAME} has attackers, league"),
        ("zoo:league", "its names read zoo:ENV/METHOD"),
        (f"{GAME}/../../..", "the zoo has no"),
    ],
)
def test_an_unknown_name_gets_the_known_ones(name, message):
    with pytest.raises(InputError, match=message):
        evaluate(name)


def test_a_name_is_its_own_text():
    assert as_text(user_path(f"{GAME}/league")) == f"{GAME}/league"


@pytest.mark.slow
def test_the_wheel_holds_the_whole_zoo_within_15_mb(tmp_path):
    root = Path(__file__).parents[1]
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", root]
    subprocess.run(command, cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {f"jromance/zoo/{name}" for name in contents(ZOO)} <= set(archive.namelist())
    assert sum(map(len, contents(ZOO).values())) < 15e6
