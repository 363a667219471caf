"""Tables as LaTeX. Names come from users, and stay text."""

import unicodedata
from collections.abc import Iterable

from jromance.analysis.grid import Cell, Table
from jromance.analysis.markup import one_line

# pdfLaTeX takes accented Latin letters as they are, but not these.
_MATHEMATICS = {
    **{"±": "pm", "≈": "approx", "≤": "leq", "≥": "geq", "∞": "infty", "λ": "lambda"},
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"},
    **{letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΦΨΩ"},
    "Λ": "Lambda",
}
ESCAPES = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"*": "{*}"} | {letter: f"$\\{name}$" for letter, name in _MATHEMATICS.items()},
}
MOST_IN_ONE_COLUMN = 2
"""A table with more columns of scores spans the page."""
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def latex_text(text: str) -> str:
    """`text` on one line, with LaTeX's special characters escaped."""
    return "".join(ESCAPES.get(letter, letter) for letter in one_line(text))


def latex(table: Table, label: str, caveat: str | None = None, cautions: Iterable[str] = ()) -> str:
    """It needs booktabs. With graphicx, a table that is too wide shrinks to fit."""
    kind = "table" if len(table.headings) <= MOST_IN_ONE_COLUMN else "table*"
    note = table.note + (f" {table.env}: {caveat}." if caveat else "")
    return "\n".join(
        [
            *(f"% Caution: {latex_text(caution)}" for caution in cautions),
            rf"\begin{{{kind}}}",
            r"\centering\small\providecommand{\resizebox}[3]{#3}",
            rf"\caption{{{latex_text(f'{table.title}, in {table.env}.')}}}",
            rf"\label{{tab:{label}}}",
            FIT,
            *_tabular(table),
            "}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {latex_text(note)}}}",
            rf"\end{{{kind}}}",
            "",
        ]
    )


def _tabular(table: Table) -> list[str]:
    names = 1 if "" in table.blocks else 2

    def row(block: str, method: str, seeds: str, scores: Iterable[str]) -> str:
        return " & ".join([*map(latex_text, [block, method][-names:]), seeds, *scores]) + r" \\"

    lines = [row("attack", "method", "seeds", (latex_text(one.name) for one in table.headings))]
    if any(heading.limit for heading in table.headings):
        lines.append(row("", "", "", (latex_text(one.limit) for one in table.headings)))
    for block, own in table.blocks.items():
        lines.append(r"\midrule")
        for place, (method, seeds, cells) in enumerate(own):
            scores = (_cell(cell, seeds, table.form) if cell else "" for cell in cells)
            lines.append(row(block * (place == 0), method, str(seeds), scores))
    columns = "l" * names + "c" * (1 + len(table.headings))
    return [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        *lines,
        r"\bottomrule",
        r"\end{tabular}",
    ]


def _cell(cell: Cell, row_seeds: int, form: str) -> str:
    mean, _, interval = cell.estimate.text(form).replace("-", "$-$").partition(" ")
    mean = rf"\textbf{{{mean}}}" if cell.is_best else mean
    interval = interval and rf"{{\scriptsize {interval.replace('±', ESCAPES['±'])}}}"
    mark = cell.mark and ESCAPES.get(cell.mark, f"${cell.mark}$")
    fewer = f"(n={cell.seeds})" if cell.seeds != row_seeds else ""
    return " ".join(filter(None, [mean, interval, mark, fewer]))
