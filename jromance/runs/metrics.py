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
    *("pool_size", "lost_episodes"),
)


class MetricsFile:
    """Checkpoints hold the file's text, so resuming drops the rows of work that was lost."""

    def __init__(self, folder: RunFolder, text: str = ",".join(COLUMNS) + "\n") -> None:
        self._folder, self.text = folder, text
        folder.write(FILE, text)

    def append(self, rows: list[Row]) -> None:
        lines = io.StringIO()
        writer = csv.DictWriter(lines, COLUMNS, extrasaction="ignore", lineterminator="\n")
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
        self.text += lines.getvalue()
        self._folder.write(FILE, self.text)


def _cell(value: Any) -> Any:
    return f"{value:.6g}" if isinstance(value, float) else value
