"""Folders that were saved under rules which the game has since replaced."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest

from games import TINY, Bridge
from helpers import DATA, contents, copy_of, edit_json, stop_after
from jromance.analysis.terminal import results_table
from jromance.api import InputError, evaluate, report, train
from jromance.loading.defense import Record
from jromance.loading.environments import make_env
from jromance.settings.schema import DefendSettings
from jromance.storage import checkpoints
from jromance.storage.folder import open_folder
from jromance.training import groups
from jromance.training.compiled_stage import CompiledStage
from jromance.training.team_plan import plan_training

OLD = DATA / "format-2-custom"


def test_an_old_run_is_played_under_the_new_rules_and_kept_apart(tmp_path, caplog):
    before = contents(OLD)
    rows = evaluate(OLD, "none", episodes=2, out=tmp_path / "new")
    assert "made under version 1 of the rules of smac-sim/custom. This is version 2" in caplog.text
    assert (rows[0]["env_version"], contents(OLD)) == ("2", before)
    title = str(results_table(rows, rows.env).title)
    assert title == "smac-sim/custom (version 2; this map is not checked against StarCraft II)"

    page = report(OLD, tmp_path / "new", out=tmp_path / "report")
    for name in ("tables.md", "tables.tex", "tables.csv", "seeds.csv", "index.html"):
        text = (page.parent / name).read_text(encoding="utf-8")
        assert "smac-sim/custom (version 1)" in text and "smac-sim/custom (version 2)" in text
        assert "not checked against StarCraft II" in text and "was far from StarCraft II" in text

    edit_json(tmp_path / "new/run.json", lambda run: run["env_spec"].update(version="1"))
    with pytest.raises(InputError, match="version is '1' there and '2' here"):
        evaluate(OLD, "none", episodes=2, out=tmp_path / "new")


def test_a_finished_run_is_left_as_it_is_and_its_heirs_are_marked(tmp_path, caplog):
    run = copy_of(OLD.name, tmp_path)
    before = contents(run)
    train(config=run / "config.toml", out=run, quiet=True)
    assert "has the results of version 1" in caplog.text
    assert contents(run) == before
    assert plan_training({"init": str(run)}).lineage["start's version"] == "1"


@pytest.fixture
def new_rules(monkeypatch):
    """Call it to give the tiny game a second version."""

    def change():
        monkeypatch.setattr(Bridge, "former_versions", ("1",), raising=False)
        monkeypatch.setattr(Bridge, "spec", dataclasses.replace(Bridge().spec, version="2"))

    return change


def test_an_interrupted_run_restarts_its_games_once_and_keeps_the_rest(
    tmp_path, monkeypatch, new_rules, caplog
):
    def run_until(steps):
        with monkeypatch.context() as patch, pytest.raises(SystemError):
            stop_after(patch, steps)
            train(out=tmp_path, checkpoint_seconds=0, quiet=True, **TINY)

    def restart(program, state, original=CompiledStage.restart):
        restarts.append(jax.tree.map(np.array, state := original(program, state)))
        return state

    restarts = []
    monkeypatch.setattr(CompiledStage, "restart", restart)
    run_until(1536)
    saved = checkpoints.load(checkpoints.latest(tmp_path / "checkpoints"))
    new_rules()
    run_until(2048)
    assert "began under version 1 of the rules of games:Bridge. Its games restart" in caplog.text
    run = train(out=tmp_path, quiet=True, **TINY)

    (state,) = restarts
    assert (saved["state.games.frame.chosen"] >= 0).any() and (state.games.frame.chosen < 0).all()
    np.testing.assert_array_equal(
        state.coach.trainee.params["agent"]["gru_bias"], saved["team.agent.gru_bias"]
    )
    manifest = open_folder(run).manifest
    assert (manifest.game.version, manifest.lineage) == ("2", {"start's version": "1"})
    assert run.results[0]["env_version"] == "2"


def test_a_group_that_finished_under_the_old_rules_is_set_aside(tiny_run, tmp_path, new_rules):
    group = shutil.copytree(tiny_run, tmp_path / "0")
    groups.set_aside_if_outdated(group, plan_training(TINY).manifest())
    assert group.exists()
    new_rules()
    groups.set_aside_if_outdated(group, plan_training(TINY).manifest())
    assert [path.name for path in tmp_path.iterdir()] == ["0-version-1"]


def test_a_defense_of_an_earlier_format_was_fitted_under_the_former_rules():
    settings = DefendSettings(env="smac-sim/3m")
    record = Record(format_version=2, team_digest="", settings=settings, detection=[])
    today = make_env({"env": "smac-sim/3m"}, {"env": None}).game
    assert today.succeeds(record.game(today))
