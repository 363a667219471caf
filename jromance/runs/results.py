"""A finished run, and closing a folder as one."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from jromance.analysis.curves import draw_curves
from jromance.runs import checkpoints, metrics
from jromance.runs.checkpoints import Arrays
from jromance.runs.folder import RunFolder, open_folder
from jromance.runs.metrics import Row

FRESH = {"actions": "fresh", "observations": "fresh-obs"}
TABLES = ("results", "sweep", "attackers", "skipped")
EPISODES, CURVES = "episodes.csv", "curves.png"


class Outcome(NamedTuple):
    """What the closing tests found, and the networks to keep."""

    tables: dict[str, list[Row]]
    episodes: pd.DataFrame
    arrays: Arrays


@dataclass(frozen=True)
class Run:
    """A finished run or audit. It can stand wherever its path can."""

    path: Path
    env: str

    @classmethod
    def of(cls, folder: RunFolder) -> "Run":
        return cls(folder.path, folder.manifest.settings["env"])

    def __fspath__(self) -> str:
        return str(self.path)

    def table(self, name: str) -> list[Row]:
        """One of `TABLES`. A run that has nothing for it has no file."""
        file = self.path / f"{name}.json"
        return json.loads(file.read_bytes()) if name == "results" or file.exists() else []

    @property
    def results(self) -> list[Row]:
        """The closing table: a row per attack and seed, as `evaluate` gives them."""
        return self.table("results")

    @property
    def sweep(self) -> list[Row]:
        """An audit's rows for other budgets and radii."""
        return self.table("sweep")

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode of the closing tests."""
        kinds = {"attack": str, "attacked_steps": str, "budget": "Int64", "radius": float}
        blanks = {name: [""] for name in ("budget", "radius", "won")}  # An attack may be "NA".
        return pd.read_csv(
            self.path / EPISODES, dtype=kinds, keep_default_na=False, na_values=blanks
        )

    @property
    def metrics(self) -> pd.DataFrame:
        return metrics.read(open_folder(self.path))

    @property
    def curves(self) -> Path:
        return self.path / CURVES


def finish(folder: RunFolder, outcome: Outcome) -> None:
    """Saving the result comes last: it is what marks the run as finished."""
    for name, rows in outcome.tables.items():
        if rows:
            folder.write(f"{name}.json", json.dumps(rows, indent=2) + "\n")
    episodes = outcome.episodes.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    folder.write(EPISODES, episodes)
    if folder.manifest.kind != "evaluation":
        folder.write(CURVES, draw_curves(metrics.read(folder), folder.manifest.settings["env"]))
    checkpoints.save(folder.result, outcome.arrays)


def tidy(folder: RunFolder) -> Run:
    """Drop what only resuming needed."""
    shutil.rmtree(folder.checkpoints, ignore_errors=True)
    return Run.of(folder)
