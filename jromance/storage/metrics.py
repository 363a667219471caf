"""`metrics.csv`: a row per seed and log point."""

import csv
import io
import math
from typing import Any

import pandas as pd

from jromance.storage.folder import Manifest, RunFolder
from jromance.storage.sheets import read_sheet
from jromance.utils.errors import InputError
from jromance.utils.types import Row

FILE = "metrics.csv"
# No wall time: the same run gives the same file, resumed or not.
COLUMNS = (
    *("seed", "stage", "steps", "win_rate", "mean_return", "attacked_win_rate", "attacked_return"),
    *("team_loss", "attacker_loss", "diversity", "archive_size", "archive_quality"),
    *("pool_size", "lost_episodes"),
    *("exposed_win_rate", "exposed_return", "unseen_win_rate", "unseen_return"),
    *(COUNTS := ("episodes", "updates", "extra_steps")),
)
KINDS = (
    dict.fromkeys(COLUMNS, float) | dict.fromkeys(("seed", "steps", *COUNTS), int) | {"stage": str}
)
STAGES = ("pretrain", "harden", "search", "search-obs")


class MetricsFile:
    """Checkpoints hold the file's text, so resuming drops the rows of work that was lost."""

    def __init__(self, folder: RunFolder, text: str = "") -> None:
        self._folder, self.text = folder, ",".join(COLUMNS) + "\n"
        self.append(list(csv.DictReader(io.StringIO(text))))

    def append(self, rows: list[Row]) -> None:
        lines = io.StringIO()
        writer = csv.DictWriter(lines, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
        self.text += lines.getvalue()
        self._folder.write(FILE, self.text)


def read(folder: RunFolder) -> pd.DataFrame:
    """The whole file of a run that has played all its stages."""
    path, manifest = folder.path / FILE, folder.manifest
    metrics = read_sheet(path, KINDS, ("seed", "stage", "steps", "mean_return"))
    if missing := [name for name in COLUMNS[:7] if name not in metrics]:
        raise InputError(f"{path} is damaged: it has no column {missing[0]}")
    metrics = metrics.reindex(columns=COLUMNS).astype(dict.fromkeys(COUNTS, "Int64"))
    metrics["stage"] = metrics.stage.str.strip().str.lower()
    if strange := set(metrics.stage) - set(STAGES):
        raise InputError(f"{path} is damaged: {min(strange)!r} is no stage")
    if (metrics.filter(like="win_rate") > 1).any(axis=None):
        raise InputError(f"{path} is damaged: its win rates should run from 0 to 1")
    if manifest.settings.get("kind") == "observations":
        metrics["stage"] = "search-obs"  # Format 1 called it "search".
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


def _cell(value: Any) -> Any:
    return f"{value:.6g}" if isinstance(value, float) else value
