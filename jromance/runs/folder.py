"""The run folder: its manifest, its lock, and writing without ever leaving half a file."""

import contextlib
import json
import re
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
from jromance.paths import PathLike, user_path, write_whole
from jromance.settings.presets import Values
from jromance.settings.reading import ENV_OPTIONS, nest

FORMAT_VERSION = 2
HOLDS = {"train": "a team", "audit": "an audit", "evaluation": "an evaluation"}
MANIFEST, RESULT, LOCK, PARTIAL = "run.json", "result", ".lock", ".partial"


class Subject(BaseModel):
    """The team under test. One from outside has neither settings nor steps."""

    name: str
    settings: Values = {}
    steps: int | None = None


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["train", "audit", "evaluation"]
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    settings: Values
    seeds: list[int]
    team_digest: str | None
    """Identifies the team that was hardened or audited."""
    first_steps: int = 0
    """The steps behind the team that was hardened."""
    subject: Subject | None = None
    further_attacks: str = ""
    env_spec: dict[str, Any]
    device: str
    versions: dict[str, str]


@dataclass(frozen=True)
class RunFolder:
    path: Path
    manifest: Manifest

    @property
    def result(self) -> Path:
        return self.path / RESULT

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def is_finished(self) -> bool:
        return self.result.is_dir()

    def write(self, name: str, content: str | bytes) -> None:
        """Replace one of the run's own files, all at once."""
        write_whole(self.path / name, content, PARTIAL)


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
            return RunFolder(path, _upgraded(Manifest.model_validate(content)))
    except (ValueError, KeyError, TypeError, ValidationError):
        raise InputError(f"{path / MANIFEST} is damaged, or was not written by jromance") from None
    raise InputError(
        f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
        "upgrade jromance to open it"
    )


def _upgraded(manifest: Manifest) -> Manifest:
    """In format 1, an audit of observations kept its search's settings under `search`."""
    if manifest.format_version == 1 and manifest.settings.get("kind") == "observations":
        renamed = {
            re.sub(r"^search\.", "obs_search.", name): value
            for name, value in manifest.settings.items()
        }
        return manifest.model_copy(update={"settings": renamed})
    return manifest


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
        require_same(folder, wanted)
        if wanted.kind != "evaluation" and not (path / "config.toml").exists():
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


def require_same(folder: RunFolder, wanted: Manifest) -> None:
    found = folder.manifest
    if found.kind != wanted.kind:
        raise InputError(f"{folder.path} holds {HOLDS[found.kind]}; choose another --out")
    # A default that a later release added is no difference, but an environment's option is.
    options = {
        name: None for name in found.settings | wanted.settings if name.startswith(ENV_OPTIONS)
    }
    theirs, ours = options | found.settings, options | wanted.settings
    differences = [
        f"{name} is {theirs[name]!r} there and {ours[name]!r} here"
        for name in wanted.settings | options
        # Digests identify the starting team and the attackers, wherever they now lie.
        if name not in ("init", "log.attack") and theirs.get(name, ours[name]) != ours[name]
    ]
    if found.further_attacks != wanted.further_attacks:
        differences.append(f"its further attacks are {found.further_attacks or 'none'}")
    if found.team_digest != wanted.team_digest:
        differences.append("it did not start from the same team")
    if not folder.is_finished and found.env_spec != wanted.env_spec:
        differences.append("its environment had another version or shape")
    if differences:
        more = f" (and {len(differences) - 3} more)" if len(differences) > 3 else ""
        raise InputError(
            f"{folder.path} holds another run: {'; '.join(differences[:3])}{more}. "
            "Choose another --out, or repeat its settings"
            + (
                ""
                if found.kind == "evaluation"
                else f" with --config {folder.path / 'config.toml'}"
            )
        )
