import numpy as np

from jromance.runs.saved import Saved


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def assert_same_run(one, other):
    np.testing.assert_equal(Saved.load(one).arrays, Saved.load(other).arrays)
    for name in ("metrics.csv", "results.json", "episodes.csv", "config.toml"):
        assert (one.path / name).read_bytes() == (other.path / name).read_bytes()
