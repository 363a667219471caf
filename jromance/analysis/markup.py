"""Tables as Markdown and CSV. Names come from users, and stay text in each."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from jromance.analysis.grid import Cell, Table

MARKS = {"+": "better", "-": "worse", "≈": "alike", "": ""}


def cell_text(
    cell: Cell | None, row_seeds: int, form: str, bold: Callable[[str], str] = str
) -> str:
    """A mean, with its interval if it has one."""
    if cell is None:
        return ""
    text = cell.estimate.text(form)
    fewer = f"(n={cell.seeds})" if cell.seeds != row_seeds else ""
    return " ".join(filter(None, [bold(text) if cell.is_best else text, cell.mark, fewer]))


def one_line(text: str) -> str:
    """`text` with each run of white space as one space."""
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    """`text` on one line, with Markdown's special characters escaped."""
    return re.sub(
        r"[\\`*\[\]<>|&$~#]|\b_+|_+\b", lambda found: "\\" + "\\".join(found[0]), one_line(text)
    )


def markdown_rows(rows: list[list[str]]) -> str:
    """The first row is the heading. Cells are already Markdown."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def markdown(table: Table) -> str:
    """The table in Markdown."""
    rows = [["attack", "method", "seeds", *(markdown_text(one.text) for one in table.headings)]]
    for block, lines in table.blocks.items():
        for place, (method, seeds, cells) in enumerate(lines):
            texts = (cell_text(cell, seeds, table.form, "**{}**".format) for cell in cells)
            names = map(markdown_text, [block * (place == 0), method])
            rows.append([*names, str(seeds), *texts])
    rows = [row["" in table.blocks :] for row in rows]
    return f"### {table.title}\n\n{markdown_rows(rows)}\n\n{markdown_text(table.note)}\n"


def cells_frame(tables: Iterable[Table]) -> pd.DataFrame:
    """A row for each cell."""
    return pd.DataFrame(
        {
            "env": heading.name if block else table.env,
            "table": table.title,
            "method": line.method,
            "attack": block or heading.name,
            "limit": heading.limit,
            "mean": cell.estimate.mean,
            "half_width": cell.estimate.half_width,
            "seeds": cell.seeds,
            "is_best": cell.is_best,
            "mark": MARKS[cell.mark],
            "low": cell.estimate.low,
            "high": cell.estimate.high,
        }
        for table in tables
        for block, lines in table.blocks.items()
        for line in lines
        for heading, cell in zip(table.headings, line.cells, strict=True)
        if cell
    )


def csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def as_text(value: object) -> object:
        return (
            f"'{value}"
            if isinstance(value, str) and re.match(r"[\t\r]|\s*[=+@-]", value)
            else value
        )

    words = {
        name: frame[name].map(as_text) for name in frame.select_dtypes(exclude=["number", "bool"])
    }
    return frame.assign(**words).to_csv(index=False, float_format="%.10g", lineterminator="\n")
