"""Paths as users type them, and files that are whole or absent."""

import contextlib
import importlib.util
import json
import os
import re
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jromance.utils.errors import InputError

PathLike = str | os.PathLike[str]
PARTIAL = re.compile(r"(\.[0-9a-f]{32})?\.partial")
"""The name of a file that a kill left half written."""
ZOO, ZOO_PREFIX = Path(__file__).resolve().parents[1] / "zoo", "zoo:"
"""The run folders that come with the package, and what opens their names."""


def user_path(typed: PathLike) -> Path:
    """A path as it was typed, with `~` expanded. `zoo:ENV/METHOD` is a folder of the zoo."""
    if os.fspath(typed).lower().startswith(ZOO_PREFIX) and not Path(typed).exists():
        return _in_zoo(os.fspath(typed))
    # Unlike Path.expanduser, this leaves an unknown user's name to fail as a missing folder.
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def output_path(typed: PathLike) -> Path:
    """The same, for a place to write to."""
    if (path := user_path(typed)).resolve().is_relative_to(ZOO):
        raise InputError(f"{as_text(path)} is in the zoo, which is only read; give --out a folder")
    return path


def as_text(path: PathLike) -> str:
    """The path as valid Unicode. A name may hold bytes that no page or JSON file can."""
    if Path(path).is_relative_to(ZOO):
        return ZOO_PREFIX + Path(path).relative_to(ZOO).as_posix()
    return os.fsencode(path).decode(errors="backslashreplace")


def is_import_name(typed: str) -> bool:
    """Whether it reads `package.module:name`, and is no path."""
    is_module = not typed.lower().startswith(ZOO_PREFIX) or importlib.util.find_spec("zoo")
    return bool(re.fullmatch(r"[\w.]+:\w+", typed) and is_module) and not Path(typed).exists()


def _in_zoo(typed: str) -> Path:
    """One of its runs, or a folder of them."""
    runs = sorted(file.parent for file in ZOO.rglob("run.json"))
    folders = (one for run in runs for one in (run, *run.parents) if ZOO in one.parents)
    known = {as_text(one).lower(): one for one in folders}
    if found := known.get(name := typed.strip().rstrip("/").lower()):
        return found
    if (game := name.rpartition("/")[0]) in known and known[game] in {run.parent for run in runs}:
        there = ", ".join(run.name for run in runs if run.parent == known[game])
        raise InputError(f"the zoo has no {typed}; {game} has {there}")
    games = ", ".join(dict.fromkeys(as_text(run.parent) for run in runs))
    raise InputError(f"the zoo has no {typed}; its names read zoo:ENV/METHOD, in {games}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make a failure name `path`. A full disk is noticed in calls that know no name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_whole(path: Path, content: str | bytes) -> None:
    """Write to a new file in the same folder, then rename it."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing(path):
        try:
            with partial.open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """The content of a JSON file, or an error that names it."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def refuse_code_in(folder: Path, what: str, name: str) -> None:
    """A run folder may come from anyone: never import a module that lies in it."""
    module, is_custom, _ = name.partition(":")
    for root in sys.path if is_custom else ():
        path = Path(root)
        for part in module.split("."):
            path /= part
            is_inside = path.resolve().is_relative_to(folder.resolve())
            if is_inside and any(path.parent.glob(f"{part}*")):
                advice = "name it yourself with --env" if what == "environment" else "move it out"
                raise InputError(
                    f"{folder} names {'an' if what[0] in 'ae' else 'a'} {what}, {name}, whose code "
                    f"lies in that folder; if you trust it, {advice}"
                )
