"""One seed on two cores, and states in blocks. Devices are counted once in a process."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from helpers import assert_same_run, stop_after
from jromance.api import train
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent
from jromance.settings.presets import SMOKE
from jromance.settings.resolution import usable
from jromance.settings.schema import TrainSettings
from jromance.settings.values import known_to
from jromance.training.compiled_stage import CompiledStage
from jromance.training.memory import Footprint
from jromance.training.team_plan import plan_training
from jromance.utils import devices
from jromance.utils.arrays import state_from_arrays, state_to_arrays, without_keys
from jromance.utils.devices import Spread, slice_rows, take_rows

# Those of a smoke run, which itself is never shared.
SIZES = known_to(TrainSettings, SMOKE)
SMALL = usable(TrainSettings, SIZES)


def on_two_devices(function, *words):
    code = f"from runs.test_sharing import {function.__name__} as f; f(*{words})"
    changes = {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | changes, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def compare_shared_with_whole(method, learner):
    given = {"env": "smac-sim/3m", "method": method, "learner": learner} | SIZES
    plan, ends = plan_training(usable(TrainSettings, given)), []
    assert CompiledStage([plan_training({"env": "games:Bridge"})], -1).spread.shares == 1
    for shares in (2, 1):
        program = CompiledStage([plan], -1, has_room=shares == 2)
        assert program.spread.shares == shares
        program.compile()
        state, metrics = program.generation(program.init(plan.first_params()), 0)
        for leaf in jax.tree.leaves(without_keys(state)):
            first, *others = (np.asarray(shard.data) for shard in leaf.addressable_shards)
            assert all(np.array_equal(first, other) for other in others)
        ends.append((program.spread.fetch(without_keys(state)), metrics))
    for shared, whole in zip(*map(jax.tree.leaves, ends), strict=True):
        np.testing.assert_allclose(shared, whole, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "learner"),
    [
        ("random", "vdn"),
        pytest.param("romance", "qmix", marks=pytest.mark.slow),
        pytest.param("romao", "ippo", marks=pytest.mark.slow),
        pytest.param("wall", "mappo", marks=pytest.mark.slow),
    ],
)
def test_sharing_a_seed_changes_only_the_rounding(method, learner):
    on_two_devices(compare_shared_with_whole, method, learner)


@pytest.mark.parametrize(
    ("method", "learner"),
    [("random", "vdn"), pytest.param("romance", "mappo", marks=pytest.mark.slow)],
)
def test_seeds_in_turn_equal_seeds_together(method, learner, monkeypatch):
    given = {"env": "smac-sim/3m", "method": method, "learner": learner, "seeds": 2} | SIZES
    plan, ends = plan_training(usable(TrainSettings, given)), []
    for in_turn in (True, False):
        monkeypatch.setattr(devices, "is_all_ours", lambda work, in_turn=in_turn: in_turn)
        program = CompiledStage([plan], -1)
        program.compile()
        state, metrics = program.generation(program.init(plan.first_params()), 0)
        ends.append((without_keys(state), metrics))
    for one, other in zip(*map(jax.tree.leaves, ends), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-4)


def test_seeds_that_are_tested_in_turn_each_get_their_own_result():
    plan = plan_training({"env": "smac-sim/3m", "seeds": 3})
    teams, attack = plan.first_params(), Opponent(FIXED_ATTACKS["random"])

    def returns(seeds):
        evaluator = Evaluator(plan.env, plan.team.policy, seeds, is_brief=True)
        return evaluator.play(
            take_rows(teams, np.array(seeds)), attack, Limits(4), 8, "test"
        ).returns

    together = returns([0, 1, 2])
    assert len({tuple(row) for row in together}) > 1
    np.testing.assert_allclose(
        together, np.vstack([returns([seed]) for seed in range(3)]), atol=1e-4
    )


def resume_shared(folder):
    given = {"env": "smac-sim/3m", "checkpoint_seconds": 0, "quiet": True} | SMALL
    whole = train(out=f"{folder}/whole", **given)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemError):
        stop_after(patch, 1536)
        train(out=f"{folder}/broken", **given)
    assert_same_run(train(out=f"{folder}/broken", **given), whole)


@pytest.mark.slow
def test_a_shared_seed_resumes_to_the_bit(tmp_path):
    on_two_devices(resume_shared, str(tmp_path))


def test_cores_share_a_seed_only_where_its_copies_fit(monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: list(range(16)))
    needs = Footprint(None, 1e9, 0, 0, "envs", 15e9, may_share=True)
    assert [needs.has_room_to_share(rows) for rows in (6, 7, 8)] == [True, False, False]
    assert max(map(needs.on_host, range(1, needs.most_rows() + 1))) <= 15e9


def regroup_blocks():
    for rows, shares in ((3, 1), (1, 2)):
        spread, values = Spread(rows, tuple(jax.local_devices()), shares), np.arange(2.0 * rows)
        whole = {"x": values.reshape(rows, 2)}
        for blocks in ([whole], [{"x": row[None]} for row in whole["x"]]):
            placed = spread.assemble(blocks)
            assert blocks == []
            np.testing.assert_array_equal(placed["x"], spread.place(whole)["x"])
            saved = state_to_arrays(spread.blocks(placed))
            assert [len(one) for one in saved.values()] == ([2, 1] if rows == 3 else [1])
            again = spread.assemble(state_from_arrays(saved, placed, rows))
            np.testing.assert_array_equal(spread.fetch(again)["x"], whole["x"])


def test_a_state_goes_from_any_blocks_to_any_devices():
    on_two_devices(regroup_blocks)


def test_rows_are_sliced_across_blocks_with_no_copy():
    blocks = [np.arange(3), np.arange(3, 5), np.arange(5, 9)]
    sliced = slice_rows(blocks, 2, 6)
    assert [one.tolist() for one in sliced] == [[2], [3, 4], [5]]
    assert all(map(np.shares_memory, sliced, blocks))
