"""Sweeps, groups of seeds, and several devices."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

from games import TINY, TINY_FLAGS
from helpers import contents
from jromance.api import DivergedError, InputError, Run, audit, sweep, train
from jromance.commands.sweep_points import points_of
from jromance.loading.saved import Saved
from jromance.settings.resolution import in_effect
from jromance.settings.sweeps import SWEEPABLE
from jromance.storage.folder import open_folder
from jromance.training import groups, memory
from jromance.training.compiled_stage import CompiledStage
from jromance.training.loop import TrainLoop
from jromance.training.team_plan import plan_training
from jromance.utils.devices import Spread


def assert_alike(one, other):
    """Equal but for the rounding of another batch."""
    theirs = Saved.load(other).arrays
    for name, values in Saved.load(one).arrays.items():
        np.testing.assert_allclose(values, theirs[name], atol=2e-4, err_msg=name)
    for read in (
        lambda run: pd.DataFrame(run.results),
        lambda run: run.episodes,
        lambda run: run.metrics,
    ):
        pd.testing.assert_frame_equal(read(one), read(other), atol=1e-3, rtol=1e-2)


def footprint(**given):
    plan = plan_training(given)
    return memory.Footprint.of(
        [CompiledStage([plan], index) for index in range(len(plan.stages))], plan.env
    )


def room_for_one_seed():
    needs = footprint(**TINY)
    return (needs.on_host(1) + needs.on_host(2)) / 2e9


def crash_after_a_save(monkeypatch, when):
    save = TrainLoop._save

    def crash(loop, program, state, steps):
        save(loop, program, state, steps)
        if when(loop, steps):
            raise SystemError

    monkeypatch.setattr(TrainLoop, "_save", crash)


def test_a_swept_run_equals_that_run_alone(tiny_run, tmp_path):
    given = TINY | {"budget": None}
    vary = {"budget": [1, 3], "harden": {"learning_rate": [1e-3]}}
    one, three = sweep(vary, audit=False, out=tmp_path, quiet=True, **given)
    assert one.path.name == "budget=1,harden.learning_rate=0.001"
    assert_alike(one, tiny_run)
    assert max(row["max_spent"] for row in three.results) == 3
    assert not np.allclose(
        *(Saved.load(run).arrays["team.agent.head.kernel"] for run in (one, three))
    )
    before = contents(tmp_path)
    assert sweep(vary, audit=False, out=tmp_path, quiet=True, **given) == [one, three]
    with pytest.raises(InputError, match="holds another run"):
        sweep(vary, audit=False, out=tmp_path, discount=0.5, **given)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_nan_stops_only_its_own_run(tiny_run, tmp_path, monkeypatch):
    save = TrainLoop._save

    def poison_the_second_run(loop, program, state, steps):
        save(loop, program, state, steps)
        if len(loop.books) == 2:
            head = state.coach.trainee.target_params["agent"]["head"]
            head["bias"] = head["bias"].at[3].set(np.nan)

    monkeypatch.setattr(TrainLoop, "_save", poison_the_second_run)
    with pytest.raises(DivergedError, match=r"seed 1 gave a NaN.*budget=3"):
        sweep(
            {"budget": [1, 3]},
            audit=False,
            out=tmp_path,
            checkpoint_seconds=0,
            quiet=True,
            **TINY | {"budget": None},
        )
    assert_alike(Run(tmp_path / "budget=1", "games:Bridge"), tiny_run)


@pytest.mark.parametrize("method", ["romance", "romao", "wall"])
def test_every_sweepable_number_can_be_traced(method):
    first = plan_training({"env": "games:Scramble", "method": method, "preset": "smoke"})
    used = in_effect(first.settings)
    halves = {name: type(used[name])(used[name] / 2 or 0.1) for name in SWEEPABLE if name in used}
    plans = [first, plan_training(used | halves)]
    for index in range(2):
        program = CompiledStage(plans, index)
        assert program._swept.keys() == {*halves, "budget", "radius", *["return_scale"] * index}
        step = jax.vmap(program._pure.generation, (0, 0, 0, None))
        _, metrics = jax.eval_shape(step, program.shapes, program._keys, program._swept, 0)
        assert metrics["finite"].shape == (2,)


def test_a_run_leaves_out_what_only_others_use(tmp_path):
    vary = {"method": ["RAP", "romance"], "archive.size": [3, "4.0"]}
    names = [folder.name for folder in points_of(vary, None, {}, tmp_path)]
    assert names == ["method=rap", "method=romance,archive.size=3", "method=romance,archive.size=4"]


@pytest.mark.slow
def test_seeds_that_do_not_fit_run_in_groups_to_the_same_end(tiny_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        crash_after_a_save(patch, lambda loop, steps: loop.books[0].plan.seeds == [1])
        train(out=tmp_path, memory=room_for_one_seed(), quiet=True, **TINY)
    assert list(groups.split(open_folder(tmp_path), 8).values()) == [[0], [1]]
    assert_alike(train(out=tmp_path, quiet=True, **TINY), tiny_run)
    assert contents(tmp_path).keys() >= {"attackers.json", "curves.png"}
    assert not (tmp_path / "groups").exists()


@pytest.mark.slow
def test_an_audit_runs_in_groups_too(tiny_run, tmp_path, monkeypatch):
    given = {"attacks": tiny_run, "kind": "actions", "preset": "smoke", "quiet": True}
    together = audit(tiny_run, out=tmp_path / "together", **given)
    monkeypatch.setattr(memory.Footprint, "most_rows", lambda _: 1)
    assert_alike(audit(tiny_run, out=tmp_path / "apart", **given), together)


def test_the_estimate_follows_the_replay_and_five_default_seeds_fit_a_small_gpu():
    usual, half = (
        footprint(method="vanilla"),
        footprint(
            method="vanilla", **{"pretrain.replay_windows": 2048, "harden.replay_windows": 2048}
        ),
    )
    # A window is 33 frames, each with 5 observations of 127 floats and a state of 101.
    assert usual.state - half.state == pytest.approx(2048 * 33 * (5 * 127 + 101) * 4, rel=0.06)
    assert footprint(seeds=5).on_device(5) < 0.75 * 16e9


@pytest.mark.parametrize(
    ("rows", "used", "each"), [(1, 1, 1), (4, 4, 1), (5, 3, 2), (7, 4, 2), (9, 3, 3)]
)
def test_no_more_devices_are_used_than_help(rows, used, each, monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: list("abcd"))
    spread = Spread.over_devices(rows, None)
    assert (len(spread.devices), spread.rows_each) == (used, each)


@pytest.mark.slow
def test_uneven_seeds_on_several_devices_resume_on_another_number(tiny_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        crash_after_a_save(patch, lambda loop, steps: steps == 1536)
        train(out=tmp_path, checkpoint_seconds=0, quiet=True, **TINY | {"seeds": 3})
    command = [
        sys.executable,
        "-m",
        "jromance.train",
        *TINY_FLAGS,
        "--seeds",
        "3",
        "--out",
        tmp_path,
    ]
    done = subprocess.run(
        command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, capture_output=True, text=True
    )
    assert "Resuming from step 1,536" in done.stderr
    assert done.returncode == 0, done.stderr
    pair = Saved.load(tiny_run).arrays
    for name, values in Saved.load(tmp_path).arrays.items():
        assert len(values) == (1 if name == "steps" else 3)
        np.testing.assert_allclose(values[:2], pair[name], atol=2e-4, err_msg=name)
    assert {row["seed"] for row in json.loads((tmp_path / "results.json").read_text())} == {0, 1, 2}


def test_compiled_programs_are_kept_by_default(tmp_path):
    environment = {name: one for name, one in os.environ.items() if not name.startswith("JAX_")}
    code = (
        "import jax; from jromance.utils.jit import jit; jax.jit(lambda: 0)();"
        "program = jit(lambda x: x + 1);"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); program(1)"
    )
    homes = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment | homes, check=True)
    assert list(tmp_path.rglob("jromance/*cache"))
