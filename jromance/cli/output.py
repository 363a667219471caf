"""What a command prints."""

import json
import shlex
from pathlib import Path
from typing import Any

from jromance.utils.types import Row


def show_results(rows: list[Row], env: str, as_json: bool = False) -> None:
    """Print rows as a table, or as JSON."""
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    from jromance.analysis.terminal import results_table

    show(results_table(rows, env))


def show_report(page: Path) -> None:
    """Print a report's tables, and where its files are."""
    print((page.parent / "tables.md").read_text(encoding="utf-8"))
    print(f"Page: {page}\nBeside it: tables.md, tables.tex, tables.csv, tables/ and figures/")


def show(*blocks: Any) -> None:
    """Print Rich's tables and lines, with no markup read into their text."""
    from rich.console import Console
    from rich.table import Table

    console = Console(highlight=False, markup=False, emoji=False)
    # To fit a table into too few columns, Rich would drop its names and cut its numbers.
    unbounded = console.options.update_width(10**4)
    tables = (block for block in blocks if isinstance(block, Table))
    needs = (console.measure(table, options=unbounded).maximum for table in tables)
    console.width = max([console.width, *needs])
    with console.capture() as captured:  # Rich would end the process itself at a closed pipe.
        console.print(*blocks, sep="\n")
    print(captured.get(), end="")


def command_line(command: str, *arguments: object) -> str:
    """A path that starts with a dash or a tilde would be read as something else."""
    words = [
        f"./{one}" if isinstance(one, Path) and str(one)[0] in "-~" else str(one)
        for one in arguments
    ]
    return shlex.join(["python", "-m", f"jromance.{command}", *words])
