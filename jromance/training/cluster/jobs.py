"""What a job is, wherever it runs. This does not import JAX."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from jromance.utils.cores import recount_cores
from jromance.utils.errors import DivergedError, InputError
from jromance.utils.signals import stopping_signals


class Work:
    """A call, packed for another process. Its modules are imported only once that is set up."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._import_path = pickle.dumps(call), list(sys.path)

    def attempt(self) -> str | None:
        """Why it failed, if it did and that is no bug. A signal raises `Stopped`."""
        sys.path += [folder for folder in self._import_path if folder not in sys.path]
        recount_cores()
        try:
            with stopping_signals():
                pickle.loads(self._call)()
        except (InputError, DivergedError, OSError) as error:
            return str(error) or repr(error)
        return None


class Job(Protocol):
    @property
    def log(self) -> Path:
        """The file that its output goes to."""

    def is_done(self) -> bool:
        """Whether it has ended, well or not."""

    def failure(self) -> str | None:
        """One line, for a job that is done."""


class Executor(Protocol):
    """A context, at whose end the jobs that are still running save, stop and are waited for."""

    def __enter__(self) -> "Executor": ...

    def __exit__(self, *error: object) -> None: ...

    def submit(self, work: Work) -> Job:
        """Start a job."""
