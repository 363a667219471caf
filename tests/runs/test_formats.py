"""Folders that earlier releases wrote."""

import functools
import json
import shutil
from pathlib import Path

import pytest

from helpers import contents, copy_of
from jromance.api import InputError, Run, audit, defend, evaluate, report, train
from jromance.loading.team import LoadedTeam

DATA = Path(__file__).parents[1] / "data"
TEAM = DATA / "format-1"


def saved_rows(name):
    return json.loads((DATA / name / "results.json").read_text())


@pytest.mark.parametrize(
    ("name", "fixed"),
    [("format-1", ["random"]), ("format-2", ["random"]), ("format-2-romao", ["obs-mode3"])],
)
def test_a_run_gives_its_table_again(name, fixed):
    tested = ("none", *fixed, "own")
    saved = [row for row in saved_rows(name) if row["team"] == "after" and row["attack"] in tested]
    rows = evaluate(DATA / name, ["none", *fixed, DATA / name], episodes=saved[0]["episodes"])
    assert [row["mean_return"] for row in rows] == pytest.approx(
        [row["mean_return"] for row in saved]
    )


@pytest.mark.parametrize(
    ("name", "limit"), [("format-1-audit", "budget"), ("format-1-audit-obs", "radius")]
)
def test_an_audit_of_format_1_plays_and_its_config_still_finds_it(name, limit, tmp_path):
    folder = shutil.copytree(DATA / name, tmp_path / name)
    assert 0 < evaluate(TEAM, folder, episodes=64, **{limit: 1})[0]["max_spent"] <= 1
    same = {"config": folder / "config.toml", "out": folder, "quiet": True}
    assert audit(TEAM, **same).results == saved_rows(name)
    with pytest.raises(InputError, match=r"search.steps is 1024 there and 2048 here"):
        audit(TEAM, search={"steps": 2048}, **same)


def test_a_report_knows_whose_audit_of_format_1_it_is(tmp_path):
    tables = (report(list(DATA.glob("format-1*")), out=tmp_path).parent / "tables.md").read_text(
        encoding="utf-8"
    )
    assert "fresh (budget 1)" in tables
    assert "fresh-obs (radius 3)" in tables
    assert "| format-1-audit" not in tables
    assert "format-1-unfinished is unfinished" in tables


def test_every_folder_of_format_2_is_reported_and_left_as_it_was(tmp_path):
    before = contents(DATA)
    page = report([file.parent for file in DATA.glob("format-2*/run.json")], out=tmp_path)
    tables = (page.parent / "tables.md").read_text(encoding="utf-8")
    for expected in ("fresh (budget 1)", "fresh-obs (radius 3)", "| romao", "## smac-sim/custom"):
        assert expected in tables
    assert contents(DATA) == before


def test_the_defenses_of_format_2_open_and_their_commands_find_them():
    small = {"steps": 256, "envs": 4, "hidden_size": 4, "batch_size": 8}
    policy = "examples.echo:Echo", DATA / "format-2-policy-defense", {"env": "examples.relay:Relay"}
    for team, folder, env in ((DATA / "format-2", DATA / "format-2/defense", {}), policy):
        assert evaluate(team, "none", folder, episodes=2, **env)[0]["defense"]
    saved = json.loads((DATA / "format-2/defense/defense.json").read_text())["detection"]
    assert defend(DATA / "format-2", **small) == saved
    with pytest.raises(InputError, match="another defense"):  # It cannot say whose scores it has.
        defend(*policy[:2], **small, **policy[2])


def test_a_custom_map_of_format_2_is_still_the_game_that_its_team_learned(tmp_path):
    assert not LoadedTeam.load(DATA / "format-2-custom", {}).env.map.enemy_bits_reversed
    run = copy_of("format-2-custom", tmp_path)
    assert train(config=run / "config.toml", out=run, quiet=True).results == saved_rows(run.name)


def test_an_unfinished_run_of_format_2_resumes_by_its_own_command(tmp_path):
    sizes = {
        "team": {"hidden_size": 4, "mixer_size": 2, "hypernet_size": 2},
        "attacker": {"hidden_size": 4},
    }
    folder = copy_of("format-2-unfinished", tmp_path)
    run = train(
        env="games:Bridge", preset="smoke", seeds=2, budget=1, out=folder, quiet=True, **sizes
    )
    whole = Run(DATA / "format-2", "")
    assert run.metrics.steps.tolist() == whole.metrics.steps.tolist()
    assert run.metrics.team_loss.tolist() == pytest.approx(
        whole.metrics.team_loss.tolist(), rel=1e-3
    )
    assert run.metrics.episodes.isna().all()  # Those before the stop were never counted.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("audit", functools.partial(audit, DATA / "format-2")),
        (
            "policy",
            functools.partial(audit, "examples.echo:Echo", attacks="examples.ambush:Ambush"),
        ),
        ("simulator", train),
    ],
)
def test_the_other_unfinished_folders_of_format_2_resume(name, command, tmp_path, capsys):
    folder = copy_of(f"format-2-{name}-unfinished", tmp_path)
    assert command(config=folder / "config.toml", out=folder).results
    assert "Resuming from step" in capsys.readouterr().err


@pytest.mark.slow
def test_an_unfinished_run_of_format_1_resumes(tmp_path):
    folder = shutil.copytree(DATA / "format-1-unfinished", tmp_path / "run")
    before = (folder / "metrics.csv").read_text().splitlines()
    run = train(config=folder / "config.toml", out=folder, quiet=True)
    assert run.metrics.steps.tolist() == [512, 1024, 2048, 3072]
    after = (folder / "metrics.csv").read_text().splitlines()
    assert all(new.startswith(old) for old, new in zip(before, after, strict=False))


@pytest.mark.slow
def test_an_unfinished_audit_of_format_1_resumes(tmp_path):
    folder = shutil.copytree(DATA / "format-1-audit-unfinished", tmp_path / "audit")
    found = audit(TEAM, config=folder / "config.toml", out=folder, quiet=True)
    assert found.metrics.steps.tolist() == [512, 512, 1024, 1024]
    assert found.results[-1]["search_steps"] == 1024
