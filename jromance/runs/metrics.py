"""`metrics.csv`: a row per seed and log point."""

import csv
import io
from typing import Any

import pandas as pd

from jromance.runs.folder import RunFolder

Row = dict[str, Any]
FILE = "metrics.csv"
# No wall time: the same run gives the same file, resumed or not.
COLUMNS = (
    *("seed", "stage", "steps", "win_rate", "mean_return", "attacked_win_rate", "attacked_return"),
    *("team_loss", "attacker_loss", "diversity", "archive_size", "archive_quality"),
    *("pool_size", "lost_episodes"),
    *("exposed_win_rate", "exposed_return", "unseen_win_rate", "unseen_return"),
)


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
    metrics = pd.read_csv(folder.path / FILE).reindex(columns=COLUMNS)
    if folder.manifest.settings.get("kind") == "observations":
        metrics["stage"] = "search-obs"  # Format 1 called it "search".
    return metrics


def _cell(value: Any) -> Any:
    return f"{value:.6g}" if isinstance(value, float) else value
