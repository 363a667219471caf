"""`metrics.csv`: a row per seed and log point."""

import csv
import io
from typing import Any

from jromance.runs.folder import RunFolder

Row = dict[str, Any]
FILE = "metrics.csv"
# No wall time: the same run gives the same file, resumed or not.
COLUMNS = (
    *("seed", "stage", "steps", "win_rate", "mean_return", "attacked_win_rate", "attacked_return"),
    *("team_loss", "attacker_loss", "diversity", "archive_size", "archive_quality"),
)


class MetricsFile:
    def __init__(self, folder: RunFolder, steps: int) -> None:
        """Open the file, forgetting rows after `steps`, whose work a kill has lost."""
        self._folder, self._rows = folder, []
        if (folder.path / FILE).exists():
            with (folder.path / FILE).open(newline="", encoding="utf-8-sig") as file:
                self._rows = [row for row in csv.DictReader(file) if int(row["steps"]) <= steps]

    def append(self, rows: list[Row]) -> None:
        self._rows += [
            {
                name: f"{value:.6g}" if isinstance(value, float) else value
                for name, value in row.items()
            }
            for row in rows
        ]
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(self._rows)
        self._folder.write(FILE, text.getvalue())
