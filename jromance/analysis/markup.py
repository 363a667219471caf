"""Tables as Markdown, LaTeX and CSV. Names come from users, and stay text in each."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from jromance.analysis.tables import Cell, Column, Table

LATEX_ESCAPES = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"*": "{*}", "±": r"$\pm$", "≈": r"$\approx$"},
}


def cell_text(cell: Cell | None, row_seeds: int, bold: Callable[[str], str] = str) -> str:
    """A mean, with its interval if it has one."""
    if cell is None:
        return ""
    text = " ± ".join(
        format(one, cell.form) for one in (cell.mean, cell.half_width) if one is not None
    )
    fewer = f"(n={cell.seeds})" if cell.seeds != row_seeds else ""
    return " ".join(filter(None, [bold(text) if cell.is_best else text, cell.mark, fewer]))


def heading(column: Column) -> str:
    """A column's attack, with its limit."""
    return f"{column.attack} ({column.limit})" if column.limit else column.attack


def markdown_text(text: str) -> str:
    """`text` on one line, with Markdown's special characters escaped."""
    return re.sub(
        r"[\\`*\[\]<>|&$~#]|\b_+|_+\b", lambda found: "\\" + "\\".join(found[0]), _one_line(text)
    )


def markdown_rows(rows: list[list[str]]) -> str:
    """The first row is the heading. Cells are already Markdown."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def markdown(table: Table) -> str:
    """The table in Markdown."""
    rows = [["method", "seeds", *(markdown_text(heading(column)) for column in table.columns)]]
    for method, seeds in table.seeds.items():
        cells = (
            cell_text(column.cells.get(method), seeds, "**{}**".format) for column in table.columns
        )
        rows.append([markdown_text(method), str(seeds), *cells])
    return f"### {table.title}\n\n{markdown_rows(rows)}\n\n{markdown_text(table.note)}\n"


def latex_text(text: str) -> str:
    """`text` on one line, with LaTeX's special characters escaped."""
    return "".join(LATEX_ESCAPES.get(letter, letter) for letter in _one_line(text))


def latex(table: Table, cautions: Iterable[str] = ()) -> str:
    """It needs the package booktabs."""
    rows = [
        ["method", "seeds", *(latex_text(column.attack) for column in table.columns)],
        ["", "", *(column.limit for column in table.columns)],
    ]
    for method, seeds in table.seeds.items():
        cells = (
            cell_text(column.cells.get(method), seeds, r"\textbf{{{}}}".format)
            for column in table.columns
        )
        symbols = str.maketrans({"±": r"$\pm$", "≈": r"$\approx$"})
        rows.append(
            [
                latex_text(method),
                str(seeds),
                *(
                    re.sub(r"(?<= )([+-])(?= |$)", r"$\1$", cell).translate(symbols)
                    for cell in cells
                ),
            ]
        )
    lines = [" & ".join(row) + r" \\" for row in rows]
    caption = latex_text(" ".join([f"{table.env}: {table.title}.", table.note, *cautions]))
    return "\n".join(
        [
            *(r"\begin{table*}", r"\centering\small", rf"\caption{{{caption}}}"),
            *(rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\toprule", *lines[:2]),
            *(r"\midrule", *lines[2:], r"\bottomrule", r"\end{tabular}", "\\end{table*}\n"),
        ]
    )


def cells_frame(tables: Iterable[Table]) -> pd.DataFrame:
    """A row for each cell."""
    return pd.DataFrame(
        {
            "env": table.env,
            "table": table.title,
            "method": method,
            "attack": column.attack,
            "limit": column.limit,
        }
        | cell._replace(
            mark={"+": "better", "-": "worse", "≈": "alike", "": ""}[cell.mark]
        )._asdict()
        for table in tables
        for method in table.seeds
        for column in table.columns
        if (cell := column.cells.get(method))
    ).drop(columns="form")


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


def _one_line(text: str) -> str:
    return " ".join(text.split())
