"""Work for the cluster's tests, where worker processes can import it."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jromance.utils.errors import InputError, Stopped
from jromance.utils.signals import deferred_signals


def finish(folder):
    (folder / "result").mkdir(parents=True)
    (folder / "gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
    (folder / "variables").write_text(json.dumps(dict(os.environ)))


def refuse(folder):
    raise InputError("no thanks")


def fill_the_disk(folder):
    raise OSError(errno.ENOSPC, "No space left on device", "metrics.csv")


def be_killed(folder):
    os.kill(os.getpid(), signal.SIGKILL)


def be_preempted_once(folder):
    is_first = not folder.exists()
    folder.mkdir(exist_ok=True)
    with (folder / "starts").open("a") as starts:
        starts.write("x")
    if is_first:
        os.kill(os.getpid(), signal.SIGUSR2)
        time.sleep(60)
    finish(folder)


def finish_with_the_others(folder, count):
    """So that `count` jobs do run at once."""
    folder.mkdir()
    deadline = time.monotonic() + 60
    while len(list(folder.parent.glob("job*"))) < count and time.monotonic() < deadline:
        time.sleep(0.01)
    finish(folder)


def train(folder):
    """It goes on until a signal, takes a while to save, and finishes when it is resumed."""
    if (folder / "saved").exists():
        return finish(folder)
    with deferred_signals() as signals:
        _announce(folder)
        deadline = time.monotonic() + 60
        while not signals and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(1.2)
        (folder / "saved").touch()
        raise Stopped("stopped and saved", signals[0])


def be_timed(folder):
    """As a benchmark does, it has a temporary folder and may start a process of its own."""
    waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with tempfile.TemporaryDirectory(), subprocess.Popen(waiting, stdin=subprocess.PIPE):
        _announce(Path(folder))
        time.sleep(60)


def _announce(folder):
    folder.mkdir(exist_ok=True)
    (folder / "started").touch()


if __name__ == "__main__":
    from jromance.benchmarks.processes import serve

    serve({"be_timed": be_timed})
