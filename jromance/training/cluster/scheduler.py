"""Running many jobs: in processes here, or on a Slurm cluster."""

import contextlib
import dataclasses
import io
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jromance.storage.folder import RESULT
from jromance.training.cluster.jobs import Executor, Job, Work
from jromance.training.cluster.local import LocalExecutor
from jromance.training.progress import Progress
from jromance.utils.errors import InputError
from jromance.utils.signals import deferred_signals, stopped_by

LOGS = ".jobs"
POLL_SECONDS, NEWS_SECONDS = 0.5, 15


class JobsFailedError(OSError):
    """Some jobs failed, after all the others had run."""


@dataclasses.dataclass(frozen=True)
class Task:
    """Work that resumes when it is called again, and is quick once its `folders` are finished."""

    call: Callable[[], Any]
    folders: Sequence[Path]
    needs: Sequence[Path] = ()
    """Other tasks' folders, which must be finished first."""

    @property
    def name(self) -> str:
        """What messages call it."""
        more = len(self.folders) - 1
        return str(self.folders[0]) + (f" and {more} more" if more else "")

    @property
    def is_finished(self) -> bool:
        """Whether all its runs are."""
        return are_finished(self.folders)


def are_finished(folders: Sequence[Path]) -> bool:
    """Whether every one of these runs has its result."""
    return all((folder / RESULT).is_dir() for folder in folders)


@dataclasses.dataclass(frozen=True)
class Cluster:
    kind: str = "local"
    jobs: int | None = None
    """How many run at once: one here, and all on Slurm, unless it is given."""
    slurm: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """sbatch's options, by their names in submitit."""

    def __post_init__(self) -> None:
        if self.kind not in ("local", "slurm"):
            raise InputError(f"cluster cannot be {self.kind!r}: it should be local or slurm")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs cannot be {self.jobs}: it should be 1 or more")
        if self.slurm and self.kind == "local":
            raise InputError("Slurm's options have no effect here; add --cluster slurm")
        if self.kind == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
            raise InputError(
                "there is no sbatch or srun here; run this on the cluster's login node"
            )

    def run(self, tasks: Sequence[Task], root: Path, quiet: bool = False) -> None:
        """Return once all are finished. A task that fails stops only those that need it.

        On a signal, the jobs save and end before this raises `Stopped`.
        """
        progress, waiting = Progress(quiet), [task for task in tasks if not task.is_finished]
        for task in tasks:
            if task not in waiting and are_finished(task.needs):
                with contextlib.redirect_stderr(io.StringIO()):
                    task.call()  # It refuses a folder that holds another run.
        progress.say(f"{len(waiting)} of {len(tasks)} jobs to run")
        if not waiting:
            return
        most = min(self.jobs or (1 if self.kind == "local" else len(waiting)), len(waiting))
        with deferred_signals() as signals, self._executor(root / LOGS, most) as executor:
            try:
                failures = _work_through(waiting, executor, most, progress, signals)
            except (InputError, OSError):
                if not signals:  # A signal to the whole group also ends sbatch, or the terminal.
                    raise
            if signals:
                raise stopped_by(signals[0], "; repeat the command to resume")
        if failures or waiting:
            unstarted = f"; {len(waiting)} could not start" if waiting else ""
            raise JobsFailedError(
                f"{len(failures)} of the jobs failed{unstarted}. {'; '.join(failures[:3])}"
            )

    def _executor(self, logs: Path, most: int) -> Executor:
        if self.kind == "local":
            return LocalExecutor(logs, most)
        from jromance.training.cluster.slurm import SlurmExecutor

        return SlurmExecutor(logs, self.slurm)


def _work_through(
    waiting: list[Task], executor: Executor, most: int, progress: Progress, signals: Sequence[int]
) -> list[str]:
    """Take tasks from `waiting` until none can start or a signal comes, and list the failures."""
    running: dict[Job, Task] = {}
    failures, total, news = [], len(waiting), _News(progress)
    while not signals:
        for job in [job for job in running if job.is_done()]:
            task, failure = running.pop(job), job.failure()
            count = f"{total - len(waiting) - len(running)} of {total}"
            progress.say(f"{'Failed' if failure else 'Finished'}: {task.name} ({count})")
            failures += [f"{task.name}: {failure}"] if failure else []
        ready = (task for task in waiting if are_finished(task.needs))
        if len(running) < most and (following := next(ready, None)):
            waiting.remove(following)
            job = executor.submit(Work(following.call))
            running[job] = following
            progress.say(f"Started {following.name}; its log is {job.log}")
        elif running:
            time.sleep(POLL_SECONDS)
            news.relay(running)
        else:
            break
    return failures


class _News:
    """Passes on the last line of each job's log, now and then, if it is new."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._last, self._said = progress, time.monotonic(), dict[Job, str]()

    def relay(self, running: Mapping[Job, Task]) -> None:
        if time.monotonic() - self._last < NEWS_SECONDS:
            return
        self._last = time.monotonic()
        for job, task in running.items():
            with contextlib.suppress(OSError, IndexError):  # A job in a queue has no log yet.
                line = job.log.read_text(errors="replace").strip().splitlines()[-1]
                if self._said.get(job) != line:
                    self._progress.say(f"  {task.name}: {line}")
                self._said[job] = line
