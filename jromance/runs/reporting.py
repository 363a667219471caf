"""Writing a report from run folders."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from jromance.analysis.page import PAGE, Aside, report_files
from jromance.errors import InputError, nearest
from jromance.paths import PathLike, user_path, write_whole
from jromance.runs import gathering
from jromance.runs.folder import MANIFEST, RunFolder, open_folder
from jromance.runs.gathering import Source

RECORD = ".report.json"
"""The files that the last report wrote, which are the only ones that the next may replace."""


def report(
    *folders: PathLike | Sequence[PathLike],
    out: PathLike = "report",
    reference: str | None = None,
    asides: Sequence[Aside] = (),
) -> Path:
    """Write tables, figures and a page into `out`, and return the page's path.

    A folder is a run, an audit, a saved evaluation, or one that holds any number of those.
    `reference` names the row that the rank-sum marks compare with. `asides` open the report.
    """
    typed = [
        one for given in folders for one in (given if isinstance(given, list | tuple) else [given])
    ]
    found = {folder.path.resolve(): folder for one in typed for folder in _find(user_path(one))}  # type: ignore[arg-type]
    unfinished = [
        f"{one.path} is unfinished, and is left out."
        for one in found.values()
        if not one.is_finished
    ]
    if len(unfinished) == len(found):
        raise InputError(
            f"there is nothing to report. {' '.join(unfinished) or 'Name a run folder.'}"
        )
    sources = gathering.read_sources([folder for folder in found.values() if folder.is_finished])
    methods = [source.method for source in sources]
    if reference is not None and reference not in methods:
        raise InputError(
            f"no row is called {reference!r}; did you mean {nearest(reference, methods)!r}?"
        )
    out = user_path(out)
    earlier = _earlier_files(out)
    files = report_files(
        list(gathering.studies(sources)), _describe(sources), unfinished, reference, asides
    )
    if foreign := [name for name in files if name not in earlier and (out / name).exists()]:
        raise InputError(
            f"{out / foreign[0]} exists and is not from a report; choose another --out"
        )
    (out / "figures").mkdir(parents=True, exist_ok=True)
    write_whole(out / RECORD, json.dumps(sorted({*earlier, *files})))
    for name, content in files.items():
        write_whole(out / name, content)
    for figure in (out / "figures").iterdir():
        if f"figures/{figure.name}" in earlier - files.keys():
            figure.unlink()
    write_whole(out / RECORD, json.dumps(sorted(files)))
    return out / PAGE


def _find(path: Path) -> Iterator[RunFolder]:
    """The run at `path`, or else all below it but for the groups inside them."""
    below = (
        [] if (path / MANIFEST).exists() else sorted(file.parent for file in path.rglob(MANIFEST))
    )
    for folder in below or [path]:
        if not any(parent in below for parent in folder.parents):
            yield open_folder(folder)


def _earlier_files(out: Path) -> set[str]:
    if out.is_file() or (out / MANIFEST).exists():
        raise InputError(
            f"{out} is a {'file' if out.is_file() else 'run folder'}; choose another --out"
        )
    try:
        return set(json.loads((out / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()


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
