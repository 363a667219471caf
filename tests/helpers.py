import json
import shutil
from pathlib import Path

import numpy as np

from jromance.loading.parts import make_learner
from jromance.loading.saved import Saved
from jromance.settings.schema import TrainSettings
from jromance.settings.stages import TeamSettings
from jromance.storage import checkpoints
from jromance.training.loop import TrainLoop

DATA = Path(__file__).parent / "data"


def team_of(spec, learner="vdn", **team):
    return make_learner(spec, TrainSettings(learner=learner, team=TeamSettings(**team)))


def copy_of(fixture, folder, name=None):
    return shutil.copytree(DATA / fixture, folder / (name or fixture))


def edit_json(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def rewrite_result(folder, edit):
    arrays = checkpoints.load(folder / "result")
    shutil.rmtree(folder / "result")
    checkpoints.save(folder / "result", edit(arrays))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def assert_same_run(one, other):
    np.testing.assert_equal(Saved.load(one).arrays, Saved.load(other).arrays)
    for name in ("metrics.csv", "results.json", "episodes.csv", "config.toml"):
        assert (one.path / name).read_bytes() == (other.path / name).read_bytes()


def stop_after(monkeypatch, at):
    save = TrainLoop._save

    def crash(loop, program, state, steps):
        save(loop, program, state, steps)
        if steps == at:
            raise SystemError

    monkeypatch.setattr(TrainLoop, "_save", crash)
