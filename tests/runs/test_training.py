import json
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

from games import TINY
from helpers import assert_same_run, contents
from jromance.api import DivergedError, InputError, evaluate, train
from jromance.loading.saved import Saved
from jromance.settings.parts import METHODS
from jromance.storage import checkpoints
from jromance.training.loop import TrainLoop


def test_a_finished_run_keeps_only_what_is_needed(tiny_run):
    names = {path.name for path in tiny_run.path.iterdir()} - {".lock"}
    assert names == {
        "run.json",
        "config.toml",
        "metrics.csv",
        "results.json",
        "curves.png",
        "episodes.csv",
        "attackers.json",
        "result",
    }
    assert {name.split(".")[0] for name in Saved.load(tiny_run).arrays} == {
        "team",
        "attackers",
        "steps",
    }
    manifest = json.loads((tiny_run.path / "run.json").read_text())
    assert manifest["format_version"] == 3
    assert {"jax", "jromance", "jaxmarl"} <= manifest["versions"].keys()
    assert tomllib.loads((tiny_run.path / "config.toml").read_text())["harden"]["steps"] == 2048


def test_metrics_have_a_row_per_seed_and_log_point(tiny_run):
    metrics = tiny_run.metrics
    assert metrics.steps.tolist() == [512, 512, 1024, 1024, 2048, 2048, 3072, 3072]
    assert metrics.seed.tolist() == [0, 1] * 4
    assert metrics.attacked_win_rate.notna().tolist() == [False] * 4 + [True] * 4


def test_the_closing_table_compares_before_and_after(tiny_run):
    cells = {(row["team"], row["attack"], row["seed"]) for row in tiny_run.results}
    assert len(cells) == 2 * 4 * 2
    assert {cell[1] for cell in cells} == {"none", "random", "planner", "own"}
    assert {row["attack"] for row in tiny_run.results if "trained_against" in row} == {"own"}


def test_its_config_gives_an_identical_run(tiny_run, tmp_path):
    assert_same_run(train(config=tiny_run.path / "config.toml", out=tmp_path, quiet=True), tiny_run)


def test_a_seed_alone_matches_that_seed_in_a_batch(tiny_run, tmp_path):
    alone = train(out=tmp_path, quiet=True, **TINY | {"seeds": 1, "first_seed": 1})
    together = Saved.load(tiny_run).arrays
    for name, values in Saved.load(alone).arrays.items():
        np.testing.assert_allclose(values[0], together[name][-1], atol=2e-4, err_msg=name)
    assert not np.allclose(*together["team.agent.head.kernel"], atol=1e-2)


def test_init_continues_exactly_where_pre_training_ends(tiny_run, tmp_path):
    start = train(out=tmp_path / "start", method="vanilla", harden={"steps": 0}, quiet=True, **TINY)
    hardened = train(init=start, out=tmp_path / "hardened", preset="smoke", budget=1, quiet=True)
    np.testing.assert_equal(Saved.load(hardened).arrays, Saved.load(tiny_run).arrays)
    assert hardened.results == tiny_run.results
    # The same command still finds its run once the start has moved, or gone.
    moved = shutil.move(start, tmp_path / "moved")
    for init in (moved, start):
        assert train(init=init, out=hardened, preset="smoke", budget=1, quiet=True) == hardened
    with pytest.raises(InputError, match="not start from the same team"):
        train(init=tiny_run, out=hardened, preset="smoke", budget=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": "vdn"}, "has learner qmix, not vdn"),
        ({"team": {"hidden_size": 32}}, "has team.hidden_size 64, not 32"),
        ({"env": "predator-prey"}, "num_agents is 2 there and 8 here"),
        ({"seeds": 3}, "seed 2 has no team"),
        ({"pretrain": {"steps": 5}}, "did you mean harden.steps"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(tiny_run, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        train(init=tiny_run, out=tmp_path / "new", **changes)
    assert not (tmp_path / "new").exists()


def test_a_finished_run_is_left_alone(tiny_run):
    before = contents(tiny_run.path)
    assert train(out=tiny_run.path, quiet=True, **TINY) == tiny_run
    with pytest.raises(InputError, match="budget is 1 there and 2 here"):
        train(out=tiny_run.path, **TINY | {"budget": 2})
    assert contents(tiny_run.path) == before


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    for out in (tmp_path, tmp_path / "config.toml"):
        with pytest.raises(InputError, match="not a run folder"):
            train(out=out, **TINY)
    assert contents(tmp_path) == {"config.toml": b"mine"}


def test_a_run_too_large_for_the_device_is_refused(tmp_path):
    huge = {"replay_windows": 1e6, "window": 4096}
    with pytest.raises(InputError, match=r"one seed needs about.*lower pretrain.replay_windows"):
        train(out=tmp_path, env="games:Bridge", method="vanilla", pretrain=huge)
    assert not list(tmp_path.iterdir())


def test_a_crash_between_checkpoints_repeats_no_rows(tiny_run, tmp_path, monkeypatch):
    save = TrainLoop._save

    def crash_at_2048(loop, program, state, steps):
        if steps == 2048:  # Just logged, and half saved.
            (loop.books[0].folder.checkpoints / "2048.orbax-checkpoint-tmp").mkdir()
            raise SystemError
        save(loop, program, state, steps)

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(TrainLoop, "_save", crash_at_2048)
        train(out=tmp_path / "run", checkpoint_seconds=0, quiet=True, **TINY)
    assert pd.read_csv(tmp_path / "run" / "metrics.csv").steps.max() == 2048
    with pytest.raises(InputError, match=r"unfinished.*checkpoints/1536"):
        evaluate(tmp_path / "run")
    (tmp_path / "run" / "metrics.csv").write_text("saved;by;a;spreadsheet")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert_same_run(train(out=moved, quiet=True, **TINY), tiny_run)


def test_a_nan_names_the_seed_and_step_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    save = TrainLoop._save

    def poison_seed_1(loop, program, state, steps):
        save(loop, program, state, steps)
        head = state.coach.trainee.target_params["agent"]["head"]
        head["bias"] = head["bias"].at[1].set(np.nan)

    monkeypatch.setattr(TrainLoop, "_save", poison_seed_1)
    with pytest.raises(DivergedError, match=r"seed 1 gave a NaN.* step 512.*checkpoints/256"):
        train(out=tmp_path, checkpoint_seconds=0, quiet=True, **TINY)
    kept = checkpoints.latest(tmp_path / "checkpoints")
    assert all(np.isfinite(values).all() for values in checkpoints.load(kept).values())
    assert len(evaluate(kept, "none", episodes=2)) == 2


# The slow ones are trained by other default tests, or share their code with those that are.
@pytest.mark.parametrize(
    "method",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("league", "rap", "wall")))
        for name in sorted(METHODS.keys() - {"romance", "fixed"})
    ],
)
def test_every_method_runs_to_its_end(tmp_path, method):
    limit = {"budget": None} if METHODS[method].kind == "observations" else {}
    run = train(out=tmp_path, method=method, quiet=True, **TINY | limit)
    has_attackers = method in ("rarl", "rap", "one-agent", "romao")
    assert ("own" in {row["attack"] for row in run.results}) == has_attackers
    assert len(run.episodes) == sum(row["episodes"] for row in run.results)
    if has_attackers:
        assert len(evaluate(run, run, episodes=4)) == 2


@pytest.mark.slow
def test_log_points_can_test_unseen_attackers(tiny_run, tmp_path):
    run = train(out=tmp_path, method="vanilla", log={"attack": tiny_run}, quiet=True, **TINY)
    assert run.metrics.unseen_return.notna().all()
    assert (run.metrics.unseen_return != run.metrics.mean_return).any()


def test_tensorboard_gets_the_metrics(tmp_path):
    pytest.importorskip("tensorboardX")
    train(out=tmp_path, track=["tensorboard"], quiet=True, **TINY)
    assert b"attacked_win_rate/seed_1" in next((tmp_path / "tensorboard").iterdir()).read_bytes()


@pytest.mark.slow
def test_wandb_gets_the_metrics(tmp_path, monkeypatch):
    pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    train(out=tmp_path, track=["wandb"], quiet=True, **TINY)
    assert b"attacked_win_rate/seed_1" in next(tmp_path.rglob("*.wandb")).read_bytes()
