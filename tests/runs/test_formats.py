"""Folders that earlier releases wrote."""

import json
import shutil
from pathlib import Path

import pytest

from jromance.api import InputError, audit, evaluate, report, train

DATA = Path(__file__).parents[1] / "data"
TEAM = DATA / "format-1"


def saved_rows(name):
    return json.loads((DATA / name / "results.json").read_text())


def test_a_run_of_format_1_gives_its_table_again():
    saved = [row for row in saved_rows("format-1") if row["team"] == "after"]
    rows = evaluate(TEAM, ["none", "random", TEAM], episodes=saved[0]["episodes"])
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
    tables = (report(list(DATA.glob("format-1*")), out=tmp_path).parent / "tables.md").read_text(encoding="utf-8")
    assert "fresh (budget 1)" in tables
    assert "fresh-obs (radius 3)" in tables
    assert "| format-1-audit" not in tables
    assert "format-1-unfinished is unfinished" in tables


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
