"""Orbax checkpoints. Each is written aside and then renamed, so it is whole or absent."""

import asyncio
import contextlib
import errno
import logging
import os
import re
import tempfile
from collections.abc import Awaitable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import orbax.checkpoint as ocp

from jromance.utils.arrays import Arrays
from jromance.utils.errors import InputError

ASIDE = ".orbax-checkpoint-tmp"
CHUNK_BYTES = 2**24  # A whole replay as one chunk would be copied to be compressed.
INDEX, SHARD = "manifest.ocdbt", "ocdbt.process_0"
OWN_FILE = re.compile(
    r"(_METADATA|_CHECKPOINT_METADATA|_sharding|commit_success\.txt|array_metadatas/process_\d+"
    r"|(ocdbt\.process_\d+/)?(manifest\.ocdbt|d/[0-9a-f]{32}))(.*\.__lock)?"
)
OWN_FOLDER = re.compile(r"\.|d|array_metadatas|ocdbt\.process_\d+(/d)?")
# Orbax reads other paths as patterns or addresses, and then loses arrays without a word.
PLAIN_PATH = re.compile(r"(?!.*\.__lock)([A-Za-z]:)?[\w ,=+@()./-]*")


def save(path: Path, arrays: Arrays) -> None:
    """Write arrays by name. A failure raises `OSError`, and leaves nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _plain_path(path.parent) as parent, _checkpointer() as checkpointer:
            lent = {name: np.asarray(values).view(_Lent) for name, values in arrays.items()}
            chunks = dict.fromkeys(arrays, ocp.SaveArgs(chunk_byte_size=CHUNK_BYTES))
            checkpointer.save(parent / path.name, args=ocp.args.PyTreeSave(lent, save_args=chunks))
    except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception too.
        number = next((one for one in errno.errorcode if os.strerror(one) in str(error)), None)
        cause = os.strerror(number) if number else _first_line(error)
        raise OSError(number or errno.EIO, cause, str(path)) from error
    finally:
        for unfinished in path.parent.glob(f"{path.name}{ASIDE}*"):
            remove(unfinished)


def load(path: Path) -> Arrays:
    """Read arrays by name."""
    try:
        opened = _plain_path(path) if (path / INDEX).exists() else _as_if_merged(path)
        with opened as plain, _checkpointer() as checkpointer:
            return checkpointer.restore(plain)
    except Exception as error:
        raise InputError(f"the checkpoint {path} is damaged: {_first_line(error)}") from error


def latest(folder: Path) -> Path | None:
    """The whole checkpoint with the highest number."""
    return max(_whole(folder), key=lambda path: int(path.name), default=None)


def prune(folder: Path, keep_latest: bool = True) -> None:
    """Drop older checkpoints, and any that a kill left unfinished."""
    kept = latest(folder) if keep_latest else None
    for path in [*_whole(folder), *folder.glob(f"[0-9]*{ASIDE}*")]:
        if path != kept:
            remove(path)
    if not keep_latest:
        drop_tests(folder)
    with contextlib.suppress(OSError):
        folder.rmdir()


def drop_tests(folder: Path) -> None:
    """Delete the finished tests that an audit keeps beside its checkpoints."""
    for test in folder.glob(f"test-{'[0-9a-f]' * 32}.json"):
        test.unlink()


def remove(path: Path) -> None:
    """Delete the files that Orbax wrote in `path`, and leave anyone else's."""
    if path.is_symlink():
        return
    for entry in sorted([path, *path.rglob("*")], reverse=True):
        name = entry.relative_to(path).as_posix()
        with contextlib.suppress(OSError):
            if OWN_FOLDER.fullmatch(name):
                entry.rmdir()
            elif OWN_FILE.fullmatch(name) and not entry.is_symlink():
                if entry.stat().st_nlink == 1:
                    os.truncate(entry, 0)  # A cloud drive would keep the bytes in its trash.
                entry.unlink()


def _whole(folder: Path) -> list[Path]:
    marks = ("_METADATA", "_CHECKPOINT_METADATA", INDEX)
    numbered = (path for path in folder.glob("*") if path.name.isdecimal())
    return [path for path in numbered if any((path / mark).is_file() for mark in marks)]


class _Lent(np.ndarray):
    """Orbax copies each array in case it changes during the write, but `save` waits for that."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _PatientHandler(ocp.type_handlers.NumpyHandler):
    """Orbax gives up at the first array that fails, while the others are still under way.

    They would go on to write files that were just removed, and to print tracebacks.
    """

    async def _background_serialize(self, *args: Any, **kwargs: Any) -> Any:
        return await _with_its_tasks(super()._background_serialize(*args, **kwargs))

    async def deserialize(self, *args: Any, **kwargs: Any) -> Any:
        return await _with_its_tasks(super().deserialize(*args, **kwargs))


async def _with_its_tasks(work: Awaitable[Any]) -> Any:
    earlier = asyncio.all_tasks()
    try:
        return await work
    finally:
        await asyncio.sleep(0)  # The tasks that have just ended get to hand in their errors.
        await asyncio.gather(*asyncio.all_tasks() - earlier, return_exceptions=True)


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    """Orbax's threads log a traceback for each failure, which the caller also gets to report."""
    registry = ocp.type_handlers.create_type_handler_registry((np.ndarray, _PatientHandler()))
    with contextlib.ExitStack() as stack:
        logger = logging.getLogger("absl")
        stack.callback(setattr, logger, "disabled", logger.disabled)
        logger.disabled = True
        handler = ocp.PyTreeCheckpointHandler(type_handler_registry=registry)
        yield stack.enter_context(ocp.Checkpointer(handler))


@contextlib.contextmanager
def _plain_path(path: Path) -> Iterator[Path]:
    """`path`, or a link to it whose name Orbax cannot misread."""
    if PLAIN_PATH.fullmatch(path.resolve().as_posix()):
        yield path.resolve()
    else:
        with _links({"folder": path}) as aside:
            yield aside / "folder"


def _as_if_merged(path: Path) -> contextlib.AbstractContextManager[Path]:
    """Formats 1 and 2 gave Orbax any path. Under one with a bracket, it left the arrays unmerged.

    It read a backslash as a slash, and so left them in another folder.
    """
    astray = Path(str(path.resolve()).replace("\\", "/") + ASIDE)
    shard = next((one / SHARD for one in (path, astray) if (one / SHARD).is_dir()), path)
    return _links({entry.name: entry for entry in [*path.iterdir(), *shard.iterdir()]})


@contextlib.contextmanager
def _links(targets: Mapping[str, Path]) -> Iterator[Path]:
    is_usable = PLAIN_PATH.fullmatch(Path(tempfile.gettempdir()).as_posix())
    with tempfile.TemporaryDirectory(dir=None if is_usable else "/tmp") as aside:
        for name, target in targets.items():
            Path(aside, name).symlink_to(target.resolve(), target.is_dir())
        yield Path(aside)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:160]
