"""Paths as users type them, and files that are whole or absent."""

import os
import re
from pathlib import Path

PathLike = str | os.PathLike[str]


def user_path(typed: PathLike) -> Path:
    # Unlike Path.expanduser, this leaves an unknown user's name to fail as a missing folder.
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def is_import_name(typed: str) -> bool:
    """Whether it reads `package.module:name`, and is no path."""
    return bool(re.fullmatch(r"[\w.]+:\w+", typed)) and not user_path(typed).exists()


def write_whole(path: Path, content: str | bytes, aside: str | None = None) -> None:
    """Write to the file `aside` in the same folder, then rename it."""
    partial = path.with_name(aside or f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
