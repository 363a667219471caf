"""Per-seed figures of any folders, as CSV: `python -m experiments.collect LABEL=DIR ...`."""

import sys
from pathlib import Path

from experiments.comparing import per_seed
from experiments.scheduling import Cell
from jromance.analysis import markup

if __name__ == "__main__":
    pairs = (word.split("=", 1) for word in sys.argv[1:])
    print(markup.csv(per_seed(Cell(label, Path(folder)) for label, folder in pairs)), end="")
