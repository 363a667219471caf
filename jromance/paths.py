"""Paths as users type them."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def user_path(typed: PathLike) -> Path:
    # Unlike Path.expanduser, this leaves an unknown user's name to fail as a missing folder.
    return Path(os.path.expanduser(typed))  # noqa: PTH111
