"""A report's files, and the one page that holds it all."""

import base64
import re
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from jromance.analysis import markup, plots
from jromance.analysis.across import tables_across
from jromance.analysis.figures import Picture, pictures
from jromance.analysis.grid import Table
from jromance.analysis.latex import latex
from jromance.analysis.study import Study
from jromance.analysis.tables import tables

PAGE = "index.html"
SEED_COLUMNS = (
    *("method", "attack", "budget", "radius", "seed", "episodes", "win_rate", "mean_return"),
    *("max_spent", "max_forced", "max_norm", "max_attacked_steps", "search_steps", "converged"),
    *("steps", "run", "threat", "norm", "victims", "effort", "suite", "env_version", "caveat"),
)


class Section(NamedTuple):
    title: str
    tables: list[Table]
    cautions: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    caveat: str | None = None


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
    looks = plots.looks(method for frame in frames for method in frame.method)
    games = [
        Section(
            study.env,
            tables(study, reference),
            list(study.cautions()),
            list(pictures(study, looks)),
            study.caveat,
        )
        for study in studies
    ]
    across: dict[str, list[Table]] = {}
    for table in tables_across(studies, reference):
        across.setdefault(table.env, []).append(table)
    sections = [*(_across(env, own, games) for env, own in across.items()), *games]
    each_table = _latex_files(sections)
    cells = markup.cells_frame(table for one in sections for table in one.tables)
    caveats = {study.env: study.caveat for study in studies}
    files: dict[str, str | bytes] = {
        PAGE: _page(sections=sections, runs=runs, cautions=cautions, asides=asides, looks=looks),
        "tables.md": _markdown(sections, cautions, asides),
        "tables.tex": "\n".join(each_table.values()),
        **each_table,
        "tables.csv": markup.csv(cells.assign(caveat=cells.env.map(caveats))),
        "seeds.csv": _rows(
            studies,
            lambda study: pd.concat([study.results, study.sweep]).reindex(columns=SEED_COLUMNS),
        ),
        "episodes.csv": _rows(studies, lambda study: study.episodes),
    }
    for number, section in enumerate(games, 1):
        for picture in section.pictures:
            name = f"figures/{number}-{_slug(section.title)}-{picture.name}"
            data = markup.csv(picture.data.assign(env=section.title, caveat=section.caveat))
            files |= {f"{name}.png": picture.png, f"{name}.pdf": picture.pdf, f"{name}.csv": data}
    return files


def _across(family: str, tables: list[Table], games: list[Section]) -> Section:
    maps = {heading.name for table in tables for heading in table.headings}
    cautions = [
        f"On {one.title}: {text}" for one in games if one.title in maps for text in one.cautions
    ]
    return Section(f"All maps of {family}", tables, cautions)


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", text)[:40].strip("-")


def _latex_files(sections: Iterable[Section]) -> dict[str, str]:
    """A file for each table, named as its label is."""
    files: dict[str, str] = {}
    for section in sections:
        for table in section.tables:
            label = "-".join(re.findall("[a-z0-9]+", f"{_slug(table.env)} {table.title}".lower()))
            label += f"-{len(files) + 1}" * (f"tables/{label}.tex" in files)
            files[f"tables/{label}.tex"] = latex(table, label, section.caveat, section.cautions)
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
        blocks.append(f"## {text(section.title)}\n")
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
