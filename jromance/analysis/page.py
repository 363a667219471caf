"""A report's files, and the one page that holds it all."""

import base64
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from jromance.analysis import markup, plots
from jromance.analysis.figures import Picture, pictures
from jromance.analysis.study import Study
from jromance.analysis.tables import Table, tables

PAGE = "index.html"
SEED_COLUMNS = (
    *("method", "attack", "budget", "radius", "seed", "episodes", "win_rate", "mean_return"),
    *("max_spent", "max_forced", "max_norm", "max_attacked_steps", "search_steps", "converged"),
    *("steps", "run", "threat", "norm", "victims", "effort", "suite", "env_version", "caveat"),
)


class Section(NamedTuple):
    study: Study
    cautions: list[str]
    tables: list[Table]
    pictures: list[Picture]


class Aside(NamedTuple):
    """A table of plain text that opens the report, such as a paper's figures beside ours."""

    title: str
    rows: list[list[str]]
    note: str = ""


def report_files(
    studies: Sequence[Study],
    runs: list[list[str]],
    cautions: list[str],
    reference: str | None,
    asides: Sequence[Aside],
) -> dict[str, str | bytes]:
    """By name. `runs` describes the sources, with a heading first."""
    frames = [frame for study in studies for frame in (study.results, study.metrics)]
    colours = plots.colours(method for frame in frames for method in frame.method)
    sections = [
        Section(
            study, list(study.cautions()), tables(study, reference), list(pictures(study, colours))
        )
        for study in studies
    ]
    cells = markup.cells_frame(table for one in sections for table in one.tables)
    caveats = {study.env: study.caveat for study in studies}
    files: dict[str, str | bytes] = {
        PAGE: _page(
            sections=sections, runs=runs, cautions=cautions, asides=asides, colours=colours
        ),
        "tables.md": _markdown(sections, cautions, asides),
        "tables.tex": "\n".join(
            markup.latex(table, one.cautions) for one in sections for table in one.tables
        ),
        "tables.csv": markup.csv(cells.assign(caveat=cells.env.map(caveats))),
        "seeds.csv": _rows(
            studies,
            lambda study: pd.concat([study.results, study.sweep]).reindex(columns=SEED_COLUMNS),
        ),
        "episodes.csv": _rows(studies, lambda study: study.episodes),
    }
    for number, section in enumerate(sections, 1):
        slug = "".join(
            letter if letter.isascii() and letter.isalnum() else "-" for letter in section.study.env
        )[:40]
        for picture in section.pictures:
            name = f"figures/{number}-{slug.strip('-')}-{picture.name}"
            files |= {f"{name}.png": picture.png, f"{name}.pdf": picture.pdf}
    return files


def _rows(studies: Sequence[Study], pick: Any) -> str:
    frames = [pick(study).assign(env=study.env) for study in studies]
    frame = pd.concat([frame for frame in frames if len(frame)] or frames)
    first = ["env", "method"]
    return markup.csv(frame[[*first, *frame.columns.drop(first)]])


def _markdown(sections: list[Section], cautions: list[str], asides: Sequence[Aside]) -> str:
    text = markup.markdown_text
    blocks = [f"**Caution.** {text(caution)}\n" for caution in cautions]
    for aside in asides:
        rows = markup.markdown_rows([[text(cell) for cell in row] for row in aside.rows])
        blocks.append(f"## {text(aside.title)}\n\n{rows}\n\n{text(aside.note)}\n")
    for section in sections:
        blocks.append(f"## {text(section.study.env)}\n")
        blocks += [f"**Caution.** {text(caution)}\n" for caution in section.cautions]
        blocks += map(markup.markdown, section.tables)
    return "\n".join(blocks)


def _page(**content: Any) -> str:
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)
    helpers = {"cell_text": markup.cell_text, "base64": lambda png: base64.b64encode(png).decode()}
    return template.render(**content, **helpers)
