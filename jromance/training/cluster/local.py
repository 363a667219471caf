"""Jobs as processes on this machine, which never outlive the one that started them.

submitit's local executor cannot do this: it kills a job a second after Ctrl-C, and survives
its parent by design.
"""

import contextlib
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from jromance.training.cluster.jobs import Work
from jromance.training.cluster.shares import shares
from jromance.utils.signals import on_hang_up

LONGEST_REASON = 2000  # It must fit in the pipe, which is read only after the job has ended.


class LocalJob:
    """Its work and its answer go through a pipe, since a full disk would take no file."""

    def __init__(self, work: Work, log: Path, variables: Mapping[str, str]) -> None:
        self.log = log
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs, log.open("ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **variables},
            )
        with contextlib.suppress(ConnectionError):  # `failure` reports a process that has gone.
            self._pipe.send(work)

    def is_done(self) -> bool:
        """Whether its process has ended."""
        return self.process.poll() is not None

    def failure(self) -> str | None:
        """Why it failed, in one line, if it did."""
        with self._pipe, contextlib.suppress(EOFError, ConnectionError):
            if self._pipe.poll():
                return self._pipe.recv()
        if (status := self.process.returncode) < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)}); see {self.log}"
        return f"see {self.log}"

    def stop(self) -> None:
        """Tell it to save and end."""
        self._pipe.close()


class LocalExecutor:
    def __init__(self, logs: Path, most: int) -> None:
        self._logs, self._shares = logs, shares(most)
        self._jobs: dict[int, LocalJob] = {}

    def __enter__(self) -> Self:
        self._logs.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *error: object) -> None:
        try:
            for job in self._jobs.values():
                job.stop()
            # A plain KeyboardInterrupt is a second Ctrl-C, from someone who will not wait.
            while error[0] is not KeyboardInterrupt and self._busy():
                time.sleep(0.05)
        finally:
            for place in self._busy():
                self._jobs[place].process.kill()
                self._jobs[place].process.wait()

    def submit(self, work: Work) -> LocalJob:
        """Start a job on a share of the machine that is free."""
        place = min(set(range(len(self._shares))) - self._busy())
        self._jobs[place] = LocalJob(work, self._new_log(), self._shares[place])
        return self._jobs[place]

    def _busy(self) -> set[int]:
        return {place for place, job in self._jobs.items() if not job.is_done()}

    def _new_log(self) -> Path:
        for number in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                (log := self._logs / f"local_{number}.out").touch(exist_ok=False)
                break
        return log


def _serve(parent: Connection) -> None:
    work = parent.recv()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # It may have been inherited as ignored.
    on_hang_up(parent.fileno(), _stop)
    try:
        failure = work.attempt()
    except KeyboardInterrupt as stop:
        failure = str(stop) or "interrupted"
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Libraries still have to clean up.
    with contextlib.suppress(ConnectionError):
        parent.send(failure and failure[:LONGEST_REASON])
    if failure:
        print(failure)


def _stop() -> None:
    """Python drops an exception that a signal raises during garbage collection, so this repeats."""
    while True:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(1)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
