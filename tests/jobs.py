"""Work for the cluster's tests, where worker processes can import it."""

import os
import signal
import time

from jromance.errors import InputError


def finish(folder):
    (folder / "result").mkdir(parents=True)
    (folder / "gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))


def refuse(folder):
    raise InputError("no thanks")


def be_preempted_once(folder):
    is_first = not folder.exists()
    folder.mkdir(exist_ok=True)
    with (folder / "starts").open("a") as starts:
        starts.write("x")
    if is_first:
        os.kill(os.getpid(), signal.SIGUSR2)
        time.sleep(60)
    finish(folder)
