"""Jobs on a Slurm cluster, through submitit."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import submitit
from submitit.core.utils import FailedJobError
from submitit.helpers import DelayedSubmission

from jromance.training.cluster.jobs import Work
from jromance.utils.errors import InputError, Stopped

DEFAULTS = {"time": 240, "cpus_per_task": 4, "mem": "16G", "job_name": "jromance"}
# sbatch refuses each of these defaults beside any of its rivals.
RIVALS = {"cpus_per_task": {"cpus_per_gpu"}, "mem": {"mem_per_cpu", "mem_per_gpu"}}
MOST_TIMEOUTS = 100
POLL_SECONDS = 1


@dataclasses.dataclass(frozen=True)
class SlurmJob:
    submitted: Any
    log: Path

    def is_done(self) -> bool:
        """Whether Slurm has ended it."""
        return self.submitted.done()

    def failure(self) -> str | None:
        """Why it failed, in one line, if it did."""
        if self.submitted.paths.result_pickle.exists() and not self.submitted.exception():
            return self.submitted.result()
        return f"see {self.log}"


class SlurmExecutor:
    def __init__(self, logs: Path, options: Mapping[str, Any]) -> None:
        self._logs, self._parameters = logs, _parameters(options)
        self._jobs: list[Any] = []

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(_plainly_named(self._logs))
            self._executor = submitit.SlurmExecutor(folder, max_num_timeout=MOST_TIMEOUTS)
            try:
                self._executor.update_parameters(**self._parameters)
            except ValueError as error:
                raise InputError(f"unknown Slurm option. {_one_line(error)}") from None
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._stack:
            left = [job for job in self._jobs if not job.paths.result_pickle.exists()]
            if not (ids := [job.job_id for job in left]):
                return
            _ask("scancel", *ids)
            for job in left:
                job.paths.submitted_pickle.unlink(missing_ok=True)
            # A plain KeyboardInterrupt is a second Ctrl-C, from someone who will not wait.
            while error[0] is not KeyboardInterrupt and _ask("squeue", "-h", "-j", ",".join(ids)):
                time.sleep(POLL_SECONDS)

    def submit(self, work: Work) -> SlurmJob:
        """Hand a job to Slurm."""
        try:
            with _outside_any_allocation():
                job = self._executor.submit(_Requeued(work))
        except FailedJobError as error:
            raise InputError(f"Slurm refused the job: {_one_line(error)}") from None
        self._jobs.append(job)
        return SlurmJob(job, self._logs / job.paths.stdout.name)


@dataclasses.dataclass(frozen=True)
class _Requeued:
    """What a node runs."""

    work: Work

    def __call__(self) -> str | None:
        try:
            return self.work.attempt()
        except Stopped as stop:
            # Slurm requeues a pre-empted job only if it kills it. One that we cancel need not
            # wait for that, and knows so by its submission being gone.
            while submitit.JobEnvironment().paths.submitted_pickle.exists():
                time.sleep(POLL_SECONDS)
            return str(stop)

    def checkpoint(self) -> DelayedSubmission:
        """At the time limit, submitit queues this in the job's place."""
        return DelayedSubmission(self)


def _parameters(given: Mapping[str, Any]) -> dict[str, Any]:
    options = {_spelt(name): _typed(one) for name, one in given.items()}
    if len(options) < len(given):
        raise InputError(f"one of Slurm's options is given twice: {', '.join(given)}")
    if not isinstance(options.get("time", 0), int):
        raise InputError(f"Slurm's time cannot be {options['time']!r}: give it in minutes")
    preset = (name.removeprefix("SBATCH_") for name in os.environ if name.startswith("SBATCH_"))
    names = set(map(_spelt, (*options, *options.get("additional_parameters", ()), *preset)))
    usual = {
        name: one for name, one in DEFAULTS.items() if not names & {name, *RIVALS.get(name, ())}
    }
    return usual | options | {"stderr_to_stdout": True}


@contextlib.contextmanager
def _plainly_named(logs: Path) -> Iterator[Path]:
    """The folder, or a link to it for the time being, under a name that is taken as it stands.

    submitit has no escape for `%j`. The link is as near as it can be, so that the nodes see it.
    """
    logs.mkdir(parents=True, exist_ok=True)
    logs = logs.resolve()
    if _is_plain(logs):
        yield logs
        return
    nearest = next(filter(_is_plain, logs.parents))
    for place in filter(_is_plain, (nearest, Path.home())):
        link = place / f".jromance-jobs-{uuid.uuid4().hex}"
        try:
            link.symlink_to(logs)
        except OSError:
            continue
        try:
            yield link
        finally:
            link.unlink(missing_ok=True)
        return
    raise InputError(
        f"Slurm misreads a % or a backslash in {logs}, and no link to it can be made in "
        f"{nearest} or your home folder; choose another --out"
    )


@contextlib.contextmanager
def _outside_any_allocation() -> Iterator[None]:
    """A job would inherit the sizes of the one that submits it, and srun refuses to have both.

    submitit's `clean_env` would also drop SLURM_CONF and the user's SBATCH_ACCOUNT.
    """
    names = [name for name in os.environ if name.startswith(("SLURM_MEM_PER", "SLURM_CPUS_PER"))]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _is_plain(path: Path) -> bool:
    """Slurm expands `%` in a log's name, drops backslashes, and reads an option from one line."""
    return str(path).isprintable() and not {"%", "\\"} & set(str(path))


def _ask(*command: str) -> bytes:
    """What it prints. In a session of its own, it is spared the signals that our group gets."""
    if not shutil.which(command[0]):
        return b""
    return subprocess.run(command, capture_output=True, start_new_session=True).stdout.strip()


def _spelt(name: str) -> str:
    return name.strip("- ").lower().replace("-", "_")


def _typed(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
