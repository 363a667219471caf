"""Several teams, limits and sets of attackers in one command, and their labels."""

import json
import shutil

import pandas as pd
import pytest

from games import TINY, Ordered
from helpers import contents, copy_of
from jromance import cli
from jromance.__main__ import dispatch
from jromance.api import InputError, audit, evaluate, export, report, sweep, train
from jromance.cli.labels import read_labels
from jromance.loading.several import Lineup
from jromance.storage.folder import open_folder
from reports import read


def command(*words):
    return cli.run(dispatch, [str(word) for word in words])


@pytest.fixture
def grid(tiny_run, tmp_path):
    """Two teams with attackers, and a run that is unfinished."""
    shutil.copytree(tiny_run, tmp_path / "grid" / "new")
    copy_of("format-2", tmp_path / "grid", "old")
    copy_of("format-2-unfinished", tmp_path / "grid")
    return tmp_path / "grid"


def test_several_budgets_give_the_rows_of_each_alone(tiny_run, tmp_path, capsys):
    words = "--attack", "none", "random", "--episodes", 16, "--json", "--out", tmp_path / "test"
    assert command("evaluate", "--budget", 0, 2, "1e0", tiny_run.path, *words) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row["budget"] for row in rows[::2]] == [None, 0, 2, 1]
    assert rows[4:6] == evaluate(tiny_run, "random", budget=2, episodes=16)
    text = read(report(tmp_path / "test", out=tmp_path / "out"))
    assert "| none | random (budget 0) | random (budget 1) | random (budget 2) |" in text
    (data,) = (tmp_path / "out").glob("figures/*budget.csv")
    assert sorted(pd.read_csv(data).budget) == [0, 1, 2]


def test_a_folder_of_runs_is_tested_into_a_cross_play_matrix(grid, tmp_path, caplog, tables_only):
    given = {"episodes": 16, "budget": 1, "out": tmp_path / "tests"}
    rows = evaluate(grid, ["none", grid], **given)
    assert "format-2-unfinished is unfinished" in caplog.text
    assert {(row["source"], row["attack"]) for row in rows} == {
        (str(grid / team), str(attack))
        for team in ("new", "old")
        for attack in ("none", grid / "new", grid / "old")
    }
    before = contents(tmp_path / "tests")
    assert evaluate(grid, ["none", grid], **given) == rows
    assert contents(tmp_path / "tests") == before
    assert {name.split("/")[0] for name in before} == {"new", "old"}
    cells = pd.read_csv(report(tmp_path / "tests", out=tmp_path / "out").parent / "tables.csv")
    matrix = cells[cells.table == "Cross-play, win %"]
    assert (len(matrix), set(matrix.attack)) == (4, set(matrix.method))
    assert "No attack, win %" in set(cells.table)


def test_one_label_does_not_pool_two_methods(tmp_path):
    teams = [copy_of(name, tmp_path) for name in ("format-2", "format-2-romao")]
    rows = evaluate(teams, "none", label="Ours", episodes=16)
    assert {row["label"] for row in rows} == {"Ours (romance)", "Ours (romao)"}


def test_a_folder_may_hold_runs_and_checkpoints_with_their_steps(grid):
    for seed in export(grid / "new", grid.parent / "exported"):
        shutil.copytree(seed / "0", grid / seed.name / "2000")
    names = [one.team.name for one in Lineup.of(grid, (), None).entries]
    assert names == ["new", "old", "seed-0", "seed-1"]
    assert Lineup.of(grid / "seed-0", (), None).is_single


def test_a_finished_test_takes_a_new_label_for_its_attack(tiny_run, tmp_path, tables_only):
    given, label = {"episodes": 16, "out": tmp_path / "test"}, "a name longer than a path " * 3
    evaluate(tiny_run, other := copy_of("format-2", tmp_path), **given)
    assert evaluate(tiny_run, other, label={other: label}, **given)[0]["attack"] == label.strip()
    assert label in read(report(tmp_path / "test", out=tmp_path / "out"))


def test_checkpoints_under_one_label_are_its_seeds(tiny_run, tmp_path, capsys, tables_only):
    export(tiny_run, tmp_path / "theirs")
    words = (
        "--env",
        TINY["env"],
        "--attack",
        "random",
        tiny_run.path,
        "--budget",
        1,
        "--episodes",
        16,
    )
    labels = "--label", "QMIX", "--label", f"{tiny_run.path}=unseen"
    assert command("evaluate", tmp_path / "theirs", *words, *labels, "--out", tmp_path / "t") == 0
    printed = capsys.readouterr().out
    assert (printed.count("QMIX, games:Bridge"), "over 2 seeds" in printed) == (1, True)
    cells = pd.read_csv(report(tmp_path / "t", out=tmp_path / "out").parent / "tables.csv")
    assert cells[["method", "attack", "seeds"]].drop_duplicates().to_numpy().tolist() == [
        ["QMIX", "random", 2],
        ["QMIX", "unseen", 2],
    ]


def test_a_runs_label_follows_its_team_and_its_attackers(tiny_run, tmp_path, tables_only):
    run = train(out=shutil.copytree(tiny_run, tmp_path / "run"), label="Ours", quiet=True, **TINY)
    assert {row["label"] for row in run.results} == {"Ours"}
    assert evaluate(run, run, episodes=16, out=tmp_path / "test")[0]["attack"] == "Ours"
    assert "| Ours | 2 |" in read(report(tmp_path / "test", out=tmp_path / "out"))
    with pytest.raises(InputError, match="neither a team nor an attack"):
        evaluate(run, "random", label={"randon": "x"})


def test_a_label_may_hold_an_equals_sign():
    assert read_labels(["w/o div, K=4"], ["runs/a"], []) == {"runs/a": "w/o div, K=4"}
    words = ["lr=3", "runs/b=c=d", "runs/a=1=A"]
    assert read_labels(words, ["runs/a=1", "runs/a"], ["runs/b/"]) == {
        "runs/a=1": "A",
        "runs/a": "lr=3",
        "runs/b/": "c=d",
    }


def test_teams_meet_the_same_limits_and_keep_their_folders_apart(tiny_run, tmp_path):
    copies = [shutil.copytree(tiny_run, tmp_path / name / "team") for name in "ab"]
    alike, unlike = Lineup.of(copies, (), None), Lineup.of([copies[0], Ordered], (), None)
    assert [one.usual_limits.budget for one in alike.load({})] == [1, 1]
    assert [one.usual_limits.budget for one in unlike.load({"env": TINY["env"]})] == [8, 8]
    assert [one.name for one in alike.folders(tmp_path)] == ["a-team", "b-team"]


def test_a_dry_run_gives_time_and_memory_and_writes_nothing(tmp_path, capsys):
    assert sweep({"method": ["romance", "vanilla"]}, out=tmp_path / "x", dry_run=True, **TINY) == []
    lines = capsys.readouterr().out.splitlines()
    assert all("Time: about" in line and "Memory: about" in line for line in lines[:4])
    assert lines[-1].startswith("0 of 6 jobs are finished.")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_several_limits_are_audited_each_in_its_kind(grid, tmp_path):
    given = {"preset": "smoke", "quiet": True, "out": tmp_path / "audits"}
    audits = audit(grid / "new", budget=[0, 2], radius=[1, 3], **given)
    assert [one.path.name for one in audits] == ["budget=0,radius=1", "budget=2", "radius=3"]
    assert [{(row["budget"], row["radius"]) for row in one.results} for one in audits[1:]] == [
        {(None, None), (2, None)},
        {(None, None), (None, 3)},
    ]
    assert "paper's actions (budget 2)" in read(report(tmp_path / "audits", out=tmp_path / "out"))


@pytest.mark.slow
def test_a_sweep_ends_with_tables_at_equal_limits_and_can_grow(tmp_path, capsys):
    given = TINY | {"budget": None, "audit": {"kind": "actions"}, "out": tmp_path, "quiet": True}
    sweep({"budget": [1, 2]}, **given)
    before = contents(tmp_path / "audits")
    sweep({"budget": [1, 2, 3]}, **given)
    assert before.items() < contents(tmp_path / "audits").items()
    cells = pd.read_csv(tmp_path / "report" / "tables.csv")
    worst = cells[(cells.table == "Worst case, win %") & (cells.attack == "paper's actions")]
    assert worst.limit.tolist() == ["budget 8"] * 3
    # In so small a game two audits can find the very same attackers, which are then one column.
    crossed = map(open_folder, tmp_path.glob("cross-play/budget=1/*"))
    columns = {one.manifest.attacks for one in crossed}
    assert (cells.table == "Cross-play, win %").sum() == 3 * len(columns) > 3
