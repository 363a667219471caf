"""Writing a report from run folders."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jromance.analysis.page import PAGE, Aside, report_files
from jromance.loading.studies import Source, read_sources, read_studies
from jromance.storage.folder import MANIFEST, RunFolder, open_folder
from jromance.utils.errors import InputError, nearest
from jromance.utils.paths import PathLike, as_text, read_json, user_path, write_whole

RECORD = ".report.json"
"""Digests of the files that a report wrote. The next may replace only those that still match."""


def report(
    *folders: PathLike | Sequence[PathLike],
    out: PathLike = "report",
    reference: str | None = None,
    asides: Sequence[Aside] = (),
    extra_files: Mapping[str, str] | None = None,
) -> Path:
    """Write tables, figures and a page into `out`, and return the page's path.

    A folder is a run, an audit, a saved evaluation, or one that holds any number of those.
    `reference` names the row that the rank-sum marks compare with. `asides` open the report,
    and `extra_files` are written beside it.
    """
    typed = [
        one for given in folders for one in (given if isinstance(given, list | tuple) else [given])
    ]
    found = {folder.path.resolve(): folder for one in typed for folder in _find(user_path(one))}  # type: ignore[arg-type]
    unfinished = [
        f"{as_text(one.path)} is unfinished, and is left out."
        for one in found.values()
        if not one.is_finished
    ]
    if len(unfinished) == len(found):
        raise InputError(
            f"there is nothing to report. {' '.join(unfinished) or 'Name a run folder.'}"
        )
    sources = read_sources([folder for folder in found.values() if folder.is_finished])
    methods = [source.method for source in sources]
    if reference is not None and reference not in methods:
        raise InputError(
            f"no row is called {reference!r}; did you mean {nearest(reference, methods)!r}?"
        )
    out = user_path(out)
    if out.is_file() or (out / MANIFEST).exists():
        what = "file" if out.is_file() else "run folder"
        raise InputError(f"{out} is a {what}; choose another --out")
    studies = list(read_studies(sources))
    files = report_files(studies, _describe(sources), unfinished, reference, asides)
    files |= extra_files or {}
    _replace(
        out, {name: one.encode() if isinstance(one, str) else one for name, one in files.items()}
    )
    return out / PAGE


def _replace(out: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, and drop the earlier report's figures that are not among them."""
    own = _own_files(out)
    for name in files.keys() - own.keys():
        if (out / name).exists() or (out / name).is_symlink():
            raise InputError(
                f"{out / name} exists and is not from a report, or was changed since; "
                "move it, or choose another --out"
            )
    (out / "figures").mkdir(parents=True, exist_ok=True)
    new = {name: [_digest(content)] for name, content in files.items()}
    # Both versions count until the end, so that the next report can follow one that was cut short.
    write_whole(
        out / RECORD,
        json.dumps({name: own.get(name, []) + new.get(name, []) for name in own | new}),
    )
    for name, content in files.items():
        write_whole(out / name, content)
    left = {name: own[name] for name in own.keys() - new.keys()}
    for name in [name for name in left if name.startswith("figures/")]:
        (out / name).unlink()
        del left[name]
    write_whole(out / RECORD, json.dumps(left | new))


def _find(path: Path) -> Iterator[RunFolder]:
    """The run at `path`, or else all below it but for the groups inside them."""
    below = (
        [] if (path / MANIFEST).exists() else sorted(file.parent for file in path.rglob(MANIFEST))
    )
    for folder in below or [path]:
        if not any(parent in below for parent in folder.parents):
            yield open_folder(folder)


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
        for file in (*out.glob("*"), *out.glob("figures/*"))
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
        manifest, seeds = source.folder.manifest, source.folder.manifest.seeds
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
