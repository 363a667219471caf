"""Running many jobs through submitit: in processes here, or on a Slurm cluster."""

import contextlib
import dataclasses
import io
import os
import shutil
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jromance.errors import DivergedError, InputError, Stopped
from jromance.runs.folder import RESULT
from jromance.runs.monitor import Monitor

LOGS = ".jobs"
POLL_SECONDS = 0.5
A_YEAR_IN_MINUTES = 365 * 24 * 60
SLURM_DEFAULTS = {"time": 240, "cpus_per_task": 4, "mem": "16G", "job_name": "jromance"}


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
        more = len(self.folders) - 1
        return str(self.folders[0]) + (f" and {more} more" if more else "")

    @property
    def is_finished(self) -> bool:
        return are_finished(self.folders)


def are_finished(folders: Sequence[Path]) -> bool:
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
        """Return once all are finished. A task that fails stops only those that need it."""
        monitor, waiting = Monitor(quiet), [task for task in tasks if not task.is_finished]
        for task in tasks:
            if task not in waiting and are_finished(task.needs):
                with contextlib.redirect_stderr(io.StringIO()):
                    task.call()  # It refuses a folder that holds another run.
        monitor.say(f"{len(waiting)} of {len(tasks)} jobs to run")
        if not waiting:
            return
        executor, most = (
            self._executor(root / LOGS),
            self.jobs or (1 if self.kind == "local" else len(tasks)),
        )
        visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        running: dict[Any, Task] = {}
        failures = []
        try:
            while (ready := [task for task in waiting if are_finished(task.needs)]) or running:
                for task in ready[: most - len(running)]:
                    waiting.remove(task)
                    job = _submit(executor, _Job(task.call, self.kind, visible_gpus))
                    running[job] = task
                    monitor.say(f"Started {task.name}; its log is {job.paths.stdout}")
                time.sleep(POLL_SECONDS)
                for job in [job for job in running if job.done()]:
                    task, failure = running.pop(job), _failure(job)
                    monitor.say(f"{'Failed' if failure else 'Finished'}: {task.name}")
                    failures += [f"{task.name}: {failure}"] if failure else []
        finally:
            for job in running:
                job.cancel(check=False)
        if failures or waiting:
            unstarted = f"; {len(waiting)} could not start" if waiting else ""
            raise JobsFailedError(
                f"{len(failures)} of the jobs failed{unstarted}. {'; '.join(failures[:3])}"
            )

    def _executor(self, logs: Path) -> Any:
        import submitit

        if self.kind == "local":
            local = submitit.LocalExecutor(logs)
            local.update_parameters(timeout_min=A_YEAR_IN_MINUTES, stderr_to_stdout=True)
            return local
        options = {
            name.strip("- ").lower().replace("-", "_"): _typed(one)
            for name, one in self.slurm.items()
        }
        if not isinstance(options.get("time", 0), int):
            raise InputError(f"Slurm's time cannot be {options['time']!r}: give it in minutes")
        usual = {
            name: one
            for name, one in SLURM_DEFAULTS.items()
            if not any(key.startswith(name) for key in options)
        }
        executor = submitit.SlurmExecutor(logs, max_num_timeout=100)
        try:
            executor.update_parameters(**usual | options | {"stderr_to_stdout": True})
        except ValueError as error:
            raise InputError(f"unknown Slurm option. {' '.join(str(error).split())}") from None
        return executor


@dataclasses.dataclass(frozen=True)
class _Job:
    """What a worker process runs. It returns why it failed, if it did."""

    call: Callable[[], Any]
    cluster: str
    visible_gpus: str | None

    def __call__(self) -> str | None:
        if self.cluster == "local":  # That executor hides every GPU.
            os.environ.pop("CUDA_VISIBLE_DEVICES")
            os.environ.update({"XLA_PYTHON_CLIENT_PREALLOCATE": "false"})
            os.environ.update(
                {} if self.visible_gpus is None else {"CUDA_VISIBLE_DEVICES": self.visible_gpus}
            )
        try:
            self.call()
        except Stopped as stop:
            while self.cluster == "slurm":  # Slurm requeues a pre-empted job only if it kills it.
                signal.pause()
            return str(stop)
        except (InputError, DivergedError) as error:
            return str(error)
        return None

    def checkpoint(self) -> Any:
        """At the time limit, submitit queues this in the job's place."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _submit(executor: Any, job: _Job) -> Any:
    from submitit.core.utils import FailedJobError

    try:
        return executor.submit(job)
    except FailedJobError as error:
        raise InputError(f"Slurm refused the job: {' '.join(str(error).split())}") from None


def _failure(job: Any) -> str | None:
    if job.paths.result_pickle.exists() and not job.exception():
        return job.result()
    return f"see {job.paths.stdout}"


def _typed(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value
