"""The run folder: its manifest, its lock, and writing without ever leaving half a file."""

import contextlib
import json
import os
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import filelock
import tomli_w
from pydantic import BaseModel, Field, ValidationError

from jromance.errors import InputError
from jromance.paths import PathLike, user_path
from jromance.settings.presets import Values
from jromance.settings.reading import nest

FORMAT_VERSION = 1
MANIFEST, LOCK, PARTIAL = "run.json", ".lock", ".partial"


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["train", "audit"]
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    settings: Values
    seeds: list[int]
    team_digest: str | None
    """Identifies the team that was hardened or audited."""
    first_steps: int = 0
    """The steps behind the team that was hardened."""
    env_spec: dict[str, Any]
    device: str
    versions: dict[str, str]


@dataclass(frozen=True)
class RunFolder:
    path: Path
    manifest: Manifest

    @property
    def result(self) -> Path:
        return self.path / "result"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def is_finished(self) -> bool:
        return self.result.is_dir()

    def write(self, name: str, content: str | bytes) -> None:
        """Replace one of the run's own files, all at once."""
        partial = self.path / PARTIAL
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path / name)


def open_folder(path: PathLike) -> RunFolder:
    path = user_path(path)
    if not (path / MANIFEST).is_file():
        if not path.exists():
            raise InputError(f"{path} does not exist")
        nearby = [*path.parent.glob(MANIFEST), *path.glob(f"*/{MANIFEST}")]
        hint = f"; did you mean {nearby[0].parent}?" if nearby else ""
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}{hint}")
    try:
        content = json.loads((path / MANIFEST).read_bytes())
        version = content["format_version"]
        if version <= FORMAT_VERSION:
            return RunFolder(path, Manifest.model_validate(content))
    except (ValueError, KeyError, TypeError, ValidationError):
        raise InputError(f"{path / MANIFEST} is damaged, or was not written by jromance") from None
    raise InputError(
        f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
        "upgrade jromance to open it"
    )


@contextlib.contextmanager
def claim_folder(out: PathLike | None, label: str, wanted: Manifest) -> Iterator[RunFolder]:
    """Hold a new folder, or one with the same run in it, against other processes."""
    path = user_path(out) if out is not None else _new_path(label, wanted)
    if not (path / MANIFEST).exists() and not _is_unused(path):
        raise InputError(f"{path} exists and is not a run folder; choose another --out")
    lock = filelock.FileLock(path / LOCK, blocking=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing {path}") from None
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        if not (path / MANIFEST).exists():
            RunFolder(path, wanted).write(MANIFEST, wanted.model_dump_json(indent=2) + "\n")
        folder = open_folder(path)
        _require_same(folder, wanted)
        if not (path / "config.toml").exists():
            folder.write("config.toml", tomli_w.dumps(nest(folder.manifest.settings)))
        yield folder
    finally:
        lock.release()


def _is_unused(path: Path) -> bool:
    if path.is_dir():
        return {entry.name for entry in path.iterdir()} <= {LOCK, PARTIAL}
    return not path.exists()


def _new_path(label: str, manifest: Manifest) -> Path:
    name = "".join(letter if letter.isalnum() or letter == "_" else "-" for letter in label)
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{manifest.id[:4]}")


def _require_same(folder: RunFolder, wanted: Manifest) -> None:
    found = folder.manifest
    if found.kind != wanted.kind:
        raise InputError(f"{folder.path} was made by {found.kind}; choose another --out")
    differences = [
        f"{name} is {found.settings[name]!r} there and {value!r} here"
        for name, value in wanted.settings.items()
        # The digest identifies the starting team, wherever it now lies.
        if name != "init" and found.settings.get(name, value) != value
    ]
    if found.team_digest != wanted.team_digest:
        differences.append("it did not start from the same team")
    if not folder.is_finished and found.env_spec != wanted.env_spec:
        differences.append("its environment had another version or shape")
    if differences:
        more = f" (and {len(differences) - 3} more)" if len(differences) > 3 else ""
        raise InputError(
            f"{folder.path} holds another run: {'; '.join(differences[:3])}{more}. "
            "Choose another --out, or repeat its settings"
        )
