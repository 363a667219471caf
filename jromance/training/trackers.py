"""Optional copies of the metrics for TensorBoard and Weights & Biases."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType

from jromance.storage.folder import RunFolder
from jromance.utils.errors import InputError, nearest

Tracker = Callable[[int, dict[str, float]], None]
"""Takes the step, and values named like `win_rate/seed_0`."""
Opener = Callable[[RunFolder, int], contextlib.AbstractContextManager[Tracker]]


@contextlib.contextmanager
def _tensorboard(package: ModuleType, folder: RunFolder, steps: int) -> Iterator[Tracker]:
    with package.SummaryWriter(str(folder.path / "tensorboard"), purge_step=steps + 1) as writer:

        def track(step: int, values: dict[str, float]) -> None:
            for name, value in values.items():
                writer.add_scalar(name, value, step)

        yield track


@contextlib.contextmanager
def _wandb(package: ModuleType, folder: RunFolder, steps: int) -> Iterator[Tracker]:
    manifest = folder.manifest
    try:
        run = package.init(
            id=manifest.id,
            name=folder.path.name,
            dir=folder.path,
            config=manifest.settings,
            resume="allow",
            reinit="create_new",  # A batch's runs are open together, and would all be the first.
        )
    except package.Error as error:
        raise InputError(f"Weights & Biases did not start: {error}") from error
    with run:
        yield lambda step, values: run.log(values, step=step)


TRACKERS = {"tensorboard": ("tensorboardX", _tensorboard), "wandb": ("wandb", _wandb)}


def find_trackers(names: Sequence[str]) -> list[Opener]:
    """For each name, what opens that tracker on a run that has done some steps."""
    openers: list[Opener] = []
    for name in dict.fromkeys(map(str.lower, [names] if isinstance(names, str) else names)):
        if name not in TRACKERS:
            raise InputError(f"unknown tracker {name!r}; did you mean {nearest(name, TRACKERS)!r}?")
        package, opener = TRACKERS[name]
        try:
            openers.append(functools.partial(opener, importlib.import_module(package)))
        except ImportError:
            raise InputError(f"tracking with {name} needs `pip install {package}`") from None
    return openers
