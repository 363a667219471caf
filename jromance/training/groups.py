"""Seeds that do not fit in memory together run in groups, whose folders are then merged."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pandas as pd

from jromance.evaluation.recorder import Outcome
from jromance.storage import checkpoints, metrics
from jromance.storage.folder import CONFIG, GROUPS, LOCK, MANIFEST, Manifest, RunFolder, open_folder
from jromance.storage.results import CURVES, EPISODES, TABLES, Run, finish
from jromance.utils.errors import notify

CELL = ("team", "attack", "budget", "radius", "kind", "threat")


def split(folder: RunFolder, most_seeds: int) -> dict[Path, list[int]]:
    """Each group's folder and seeds. Work that has begun keeps its grouping."""
    seeds, root = folder.manifest.seeds, folder.path / GROUPS
    size = math.ceil(len(seeds) / math.ceil(len(seeds) / most_seeds))
    if checkpoints.latest(folder.checkpoints):
        size = len(seeds)
    elif (root / str(seeds[0]) / MANIFEST).exists():
        size = len(open_folder(root / str(seeds[0])).manifest.seeds)
    return {
        root / str(seeds[first]): seeds[first : first + size]
        for first in range(0, len(seeds), size)
    }


def set_aside_if_outdated(path: Path, wanted: Manifest) -> None:
    """A group that finished under former rules must run again, or seeds of both would be pooled."""
    if (path / MANIFEST).exists() and (part := open_folder(path)).is_finished:
        version = part.manifest.game.version
        if wanted.game.succeeds(part.manifest.game):
            aside = path.rename(path.with_name(f"{path.name}-version-{version}"))
            notify(f"{path} finished under former rules, and runs again; it is kept as {aside}")


def merge(folder: RunFolder, paths: list[Path]) -> None:
    """Finish `folder` as if its seeds had run together."""
    parts = [open_folder(path) for path in paths]
    runs, saved = (
        [Run.of(part) for part in parts],
        [checkpoints.load(part.result) for part in parts],
    )
    shared = set(saved[0]).intersection(*saved)  # An earlier release may have run some groups.
    arrays = {name: np.concatenate([one[name] for one in saved]) for name in shared}
    arrays["steps"] = arrays["steps"].max(keepdims=True)
    tables = {}
    for name in TABLES:
        rows = [row for run in runs for row in run.table(name)]
        tables[name] = [rows[place] for place in _cell_by_cell(pd.DataFrame(rows))]
    episodes = pd.concat([run.episodes for run in runs], ignore_index=True)
    points = pd.concat([run.metrics for run in runs], ignore_index=True)
    stages = {stage: place for place, stage in enumerate(points.stage.unique())}
    points = points.iloc[np.lexsort((points.steps, points.stage.map(stages)))]
    folder.write(metrics.FILE, points.to_csv(index=False, float_format="%.6g", lineterminator="\n"))
    finish(folder, Outcome(tables, episodes.iloc[_cell_by_cell(episodes)], arrays))
    for part in parts:
        _drop(part)


def _drop(part: RunFolder) -> None:
    """Delete what merging has copied. A tracker's files stay, as do anyone else's."""
    checkpoints.remove(part.result)
    own_files = (MANIFEST, LOCK, CONFIG, metrics.FILE, EPISODES, CURVES)
    for name in (*own_files, *(f"{table}.json" for table in TABLES)):
        (part.path / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        part.path.rmdir()
        part.path.parent.rmdir()


def _cell_by_cell(rows: pd.DataFrame) -> np.ndarray:
    """The order that brings each cell's seeds together."""
    if rows.empty:
        return np.arange(0)
    cells = rows.groupby([name for name in CELL if name in rows], sort=False, dropna=False)
    return np.argsort(cells.ngroup().to_numpy(), stable=True)
