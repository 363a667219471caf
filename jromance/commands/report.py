"""Writing a report from run folders."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from jromance.analysis.page import PAGE, Aside, report_files
from jromance.analysis.parts import column_names
from jromance.loading.layout import Choice, chosen, laid_out
from jromance.loading.studies import Source, in_usual_order, read_sources, read_studies
from jromance.storage.folder import MANIFEST, folders_in, open_folder
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike, as_text, output_path, read_json, user_path, write_whole

PARTS = ("figures", "tables")
RECORD = ".report.json"
"""Digests of the files that a report wrote. The next may replace only those that still match."""


def report(
    *folders: PathLike | Sequence[PathLike],
    out: PathLike = "report",
    rows: Choice = None,
    columns: Choice = None,
    maps: Choice = None,
    reference: str | None = None,
    asides: Sequence[Aside] = (),
    extra_files: Mapping[str, str] | None = None,
) -> Path:
    """Write tables, figures and a page into `out`, and return the page's path.

    A folder is a run, an audit, a saved evaluation, or one that holds any number of those.
    `rows` and `maps` keep only those, in that order. `columns` makes a leading table of those
    attacks or threats. Each is a list of names, or a mapping to the names to show.
    `reference` names the row that the rank-sum marks compare with. `asides` open the report,
    and `extra_files` are written beside it.
    """
    sources, unfinished = _sources(folders)
    row_names = chosen("row", rows, (source.method for source in sources))
    map_names = chosen("map", maps, (source.env for source in sources))
    sources = laid_out(laid_out(sources, "method", row_names), "env", map_names)
    if not sources:
        raise InputError("none of these rows was tested on these maps")
    if reference is None:
        reference = row_names.get("romance", row_names.get("romao"))
    else:
        reference = row_names.get(reference, reference)
        (reference,) = chosen("row", {reference: reference}, (one.method for one in sources))
    out = output_path(out)
    if out.is_file() or (out / MANIFEST).exists():
        what = "file" if out.is_file() else "run folder"
        raise InputError(f"{out} is a {what}; choose another --out")
    studies = list(read_studies(sources))
    if columns:
        names = chosen("column", columns, (name for one in studies for name in column_names(one)))
        studies = [dataclasses.replace(study, columns=names) for study in studies]
    files = report_files(studies, _describe(sources), unfinished, reference, asides)
    files |= extra_files or {}
    _replace(
        out, {name: one.encode() if isinstance(one, str) else one for name, one in files.items()}
    )
    return out / PAGE


def _sources(folders: Sequence[PathLike | Sequence[PathLike]]) -> tuple[list[Source], list[str]]:
    """The finished folders, and a caution for each of the others."""
    paths = [
        user_path(one)  # type: ignore[arg-type]
        for given in folders
        for one in (given if isinstance(given, list | tuple) else [given])
    ]
    found = {
        folder.path.resolve(): folder
        for path in paths
        for folder in folders_in(path) or [open_folder(path)]
    }
    unfinished = [
        f"{as_text(one.path)} is unfinished, and is left out."
        for one in found.values()
        if not one.is_finished
    ]
    if len(unfinished) == len(found):
        raise InputError(
            f"there is nothing to report. {' '.join(unfinished) or 'Name a run folder.'}"
        )
    finished = [folder for folder in found.values() if folder.is_finished]
    return in_usual_order(read_sources(finished)), unfinished


def _replace(out: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, and drop the earlier report's figures and tables that are not among them."""
    own = _own_files(out)
    for name in files.keys() - own.keys():
        if (out / name).exists() or (out / name).is_symlink():
            raise InputError(
                f"{out / name} exists and is not from a report, or was changed since; "
                "move it, or choose another --out"
            )
    for part in PARTS:
        (out / part).mkdir(parents=True, exist_ok=True)
    new = {name: [_digest(content)] for name, content in files.items()}
    # Both versions count until the end, so that the next report can follow one that was cut short.
    write_whole(
        out / RECORD,
        json.dumps({name: own.get(name, []) + new.get(name, []) for name in own | new}),
    )
    for name, content in files.items():
        write_whole(out / name, content)
    left = {name: own[name] for name in own.keys() - new.keys()}
    for name in [name for name in left if "/" in name]:
        (out / name).unlink()
        del left[name]
    write_whole(out / RECORD, json.dumps(left | new))


def _own_files(out: Path) -> dict[str, list[str]]:
    """The files that are as an earlier report left them, with their digests."""
    record = read_json(out / RECORD) if (out / RECORD).exists() else {}
    if not isinstance(record, dict | list):
        raise InputError(f"{out / RECORD} is damaged; choose another --out")
    # Release 0.2.0 kept a list of names alone, so there a file's age tells whether it was edited.
    # That list left out an experiment's results.csv.
    is_experiments = out.parent.name == "reports"
    record = [*record, *["results.csv"] * is_experiments] if isinstance(record, list) else record
    present = {
        name: _digest(file.read_bytes())
        for file in (one for part in (".", *PARTS) for one in (out / part).glob("*"))
        if (name := file.relative_to(out).as_posix()) in record and file.is_file()
    }
    return {
        name: [digest]
        for name, digest in present.items()
        if (
            (out / name).stat().st_mtime <= (out / RECORD).stat().st_mtime + 1
            if isinstance(record, list)
            else digest in str(record[name])
        )
    }


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _describe(sources: Sequence[Source]) -> list[list[str]]:
    rows = [["folder", "kind", "environment", "row", "seeds", "jromance", "device"]]
    for source in sources:
        manifest = source.folder.manifest
        seeds = manifest.seeds if source.seed is None else [source.seed]
        span = str(seeds[0]) if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]}"
        rows.append(
            [
                source.name,
                manifest.kind,
                source.env,
                source.method,
                span,
                manifest.versions["jromance"],
                manifest.device,
            ]
        )
    return rows
