"""The runs of one batch have their trackers open together."""

import contextlib
import sys
from types import SimpleNamespace

import pytest

from games import TINY
from jromance.api import sweep
from jromance.training.trackers import find_trackers


def test_each_run_asks_wandb_for_a_run_of_its_own(monkeypatch, tmp_path):
    asked = []

    def init(**options):
        asked.append(options.get("reinit"))
        return contextlib.nullcontext()

    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=init))
    (opener,) = find_trackers(["wandb"])
    with opener(SimpleNamespace(path=tmp_path, manifest=SimpleNamespace(id="a", settings={})), 0):
        assert asked == ["create_new"]


@pytest.mark.slow
def test_a_vmapped_sweep_logs_a_run_each(monkeypatch, tmp_path):
    pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    given = {name: one for name, one in TINY.items() if name != "budget"}
    for run in sweep(
        {"budget": [1, 2]}, audit=False, out=tmp_path, track=["wandb"], quiet=True, **given
    ):
        (log,) = run.path.rglob("*.wandb")
        assert b"win_rate/seed_1" in log.read_bytes()
