"""`metrics.csv`: a row per seed and log point."""

import csv
import io
import math
from typing import Any

import pandas as pd

from jromance.storage import migrations
from jromance.storage.folder import Manifest, RunFolder
from jromance.storage.sheets import read_sheet
from jromance.utils.errors import InputError
from jromance.utils.types import Row

FILE = "metrics.csv"
# No wall time: the same run gives the same file, resumed or not.
COUNTS = ("episodes", "updates", "extra_steps")
COLUMNS = (
    *("seed", "stage", "steps", "win_rate", "mean_return", "attacked_win_rate", "attacked_return"),
    *("team_loss", "attacker_loss", "diversity", "archive_size", "archive_quality"),
    *("pool_size", "lost_episodes"),
    *("exposed_win_rate", "exposed_return", "unseen_win_rate", "unseen_return"),
    *COUNTS,
)
FURTHER = "train_"
"""Opens the name of any other metric that a learner or a method reports."""
KINDS = (
    dict.fromkeys(COLUMNS, float) | dict.fromkeys(("seed", "steps", *COUNTS), int) | {"stage": str}
)
STAGES = ("pretrain", "harden", "search", "search-obs")


class MetricsFile:
    """Checkpoints hold the file's text, so resuming drops the rows of work that was lost."""

    def __init__(self, folder: RunFolder, text: str = "") -> None:
        self._folder, self._columns, self.text = folder, list(COLUMNS), ""
        self.append(list(csv.DictReader(io.StringIO(text))))

    def append(self, rows: list[Row]) -> None:
        """Add rows, and write the file anew."""
        rows = [{_column(name): _cell(row[name]) for name in row} for row in rows]
        further = sorted(set(self._columns).union(*rows).difference(COLUMNS))
        if [*COLUMNS, *further] != self._columns:  # The earlier rows need the new column too.
            rows, self.text = [*csv.DictReader(io.StringIO(self.text)), *rows], ""
        self._columns, lines = [*COLUMNS, *further], io.StringIO()
        writer = csv.DictWriter(lines, self._columns, lineterminator="\n")
        if not self.text:
            writer.writeheader()
        writer.writerows(rows)
        self.text += lines.getvalue()
        self._folder.write(FILE, self.text)


def read(folder: RunFolder) -> pd.DataFrame:
    """The whole file of a run that has played all its stages."""
    path, manifest = folder.path / FILE, folder.manifest
    metrics = read_sheet(path, KINDS, ("seed", "stage", "steps", "mean_return"), FURTHER)
    if missing := [name for name in COLUMNS[:7] if name not in metrics]:
        raise InputError(f"{path} is damaged: it has no column {missing[0]}")
    columns = [*COLUMNS, *metrics.columns.difference(COLUMNS)]
    metrics = metrics.reindex(columns=columns).astype(dict.fromkeys(COUNTS, "Int64"))
    metrics["stage"] = metrics.stage.str.strip().str.lower()
    if strange := set(metrics.stage) - set(STAGES):
        raise InputError(f"{path} is damaged: {min(strange)!r} is no stage")
    if (metrics[list(COLUMNS)].filter(like="win_rate") > 1).any(axis=None):
        raise InputError(f"{path} is damaged: its win rates should run from 0 to 1")
    metrics["stage"] = migrations.upgraded_stages(metrics.stage, manifest.settings)
    if manifest.kind == "train":
        last = _last_step(manifest)
        seeds = set(
            metrics.seed if metrics.seed.nunique() >= len(manifest.seeds) else manifest.seeds
        )
        require_rows(folder, metrics, [(seed, None, last) for seed in sorted(seeds)])
    return metrics


def require_rows(
    folder: RunFolder, metrics: pd.DataFrame, ends: list[tuple[int, str | None, int]]
) -> None:
    """A file that was cut between two lines lacks some seed's last step in some stage."""
    for seed, stage, steps in ends:
        own = metrics[(metrics.seed == seed) & ((metrics.stage == stage) | (stage is None))]
        if not (own.steps >= steps).any():
            raise InputError(
                f"{folder.path / FILE} is damaged: it ends before step {steps:,} of seed {seed}"
            )


def _last_step(manifest: Manifest) -> int:
    settings, last = manifest.settings, manifest.first_steps
    for stage in STAGES[:2]:
        if steps := settings.get(f"{stage}.steps"):
            turns = settings[f"{stage}.team_turns"] + settings.get(f"{stage}.attacker_turns", 0)
            generation = turns * settings[f"{stage}.envs"] * settings[f"{stage}.window"]
            last += math.ceil(steps / generation) * generation
    return last


def _column(name: str) -> str:
    return name if name in COLUMNS or name.startswith(FURTHER) else FURTHER + name


def _cell(value: Any) -> Any:
    return f"{value:.6g}" if isinstance(value, float) else value
