"""From a path, as people keep their checkpoints, to the team in it."""

import dataclasses
import re
from pathlib import Path

from jromance.storage.foreign import jaxmarl, on_policy, pymarl
from jromance.storage.foreign.checkpoint import Checkpoint
from jromance.storage.foreign.torch_reader import read_tensors
from jromance.utils.errors import InputError

USUAL_NAMES = (pymarl.AGENT_FILE, on_policy.ACTOR_FILE, on_policy.SEPARATE_FILE.format(0))
"""A folder with one of these is a team."""
OTHER_NAMES = ("*rnn_net_params.pkl", f"*{jaxmarl.SUFFIX}")
STEP = re.compile(r"(\d+)(/|_[^/]*$)|rnn_[^/]*$")
"""A step is a folder's whole name, or opens a file's."""


def agent_files(path: Path) -> list[Path]:
    """The files that may hold a team's agents: in `path`, or else in the folders just below it."""
    if path.is_file():
        return [path]
    groups = [*([name] for name in USUAL_NAMES), OTHER_NAMES, [f"*/{one}" for one in USUAL_NAMES]]
    found = ([file for name in names for file in path.glob(name)] for names in groups)
    return sorted(next(filter(None, found), []))


def checkpoints_in(folder: Path) -> list[Path]:
    """The teams in a folder, which may be one itself. The steps of a run are one team."""
    files = agent_files(folder)
    if any(file.parent == folder for file in files) or _steps(folder, files):
        return _separate(folder) or [folder]
    return [one for one in sorted(folder.iterdir()) if one.is_dir() and agent_files(one)]


def _separate(path: Path) -> list[Path]:
    files = agent_files(path)
    if len(files) < 2 or _steps(path, files):
        return []
    return [file.parent if file.name in USUAL_NAMES else file for file in files]


def read_checkpoint(path: Path) -> Checkpoint:
    """The team at a file or a folder. Of the steps of one run, it is the last."""
    if not (files := agent_files(path)):
        raise InputError(
            f"{path} is not a team: name a run, a file of weights, or a folder with "
            f"{pymarl.AGENT_FILE} or {on_policy.ACTOR_FILE}"
        )
    if len(files) == 1:
        return _read(files[0])
    if teams := _separate(path):
        raise InputError(f"{path} holds {len(teams)} checkpoints; name one, such as {teams[0]}")
    last = max(zip(_steps(path, files), files, strict=True))[1]
    checkpoint = _read(last)
    note = f"{path} holds {len(files)} steps of a run; taking the last, {last.relative_to(path)}"
    return dataclasses.replace(checkpoint, notes=(note, *checkpoint.notes))


def _steps(path: Path, files: list[Path]) -> list[int]:
    """The step of each file, or nothing unless they are all steps of one run."""
    steps = [STEP.match(file.relative_to(path).as_posix()) for file in files]
    is_one_run = all(steps) and not any(file.suffix == jaxmarl.SUFFIX for file in files)
    return [int(step[1] or 0) for step in steps if step] * is_one_run


def _read(file: Path) -> Checkpoint:
    if file.suffix.lower() == jaxmarl.SUFFIX:
        return jaxmarl.read(file)
    # PyTorch's wrappers for several devices and for compiling each add a prefix.
    tensors = {
        re.sub(r"^(module\.|_orig_mod\.)+", "", name): values
        for name, values in read_tensors(file).items()
    }
    project = on_policy if any(name.startswith("act.") for name in tensors) else pymarl
    return project.read(file, tensors)
