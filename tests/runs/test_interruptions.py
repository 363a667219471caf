"""Real processes and real signals."""

import signal
import subprocess
import sys
import time

import pytest

from games import TINY, TINY_FLAGS
from helpers import assert_same_run
from jromance.api import InputError, train


def start_and_wait(out, pattern):
    """Start training, and return once a file matches `pattern`."""
    command = [sys.executable, "-m", "jromance.train", *TINY_FLAGS, "--out", out]
    process = subprocess.Popen(
        [*command, "--checkpoint-seconds", "0"], stderr=subprocess.PIPE, text=True
    )
    deadline = time.monotonic() + 300
    while not any(out.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return process


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_signal_saves_and_the_run_resumes(tiny_run, tmp_path, number):
    process = start_and_wait(tmp_path, "checkpoints/256*")
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(InputError, match="another process is writing"):
        train(out=tmp_path, **TINY)
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    errors = process.communicate()[1]
    assert process.returncode == 128 + number
    assert "stopped and saved" in errors
    assert "Traceback" not in errors
    assert_same_run(train(out=tmp_path, quiet=True, **TINY), tiny_run)


@pytest.mark.parametrize(
    "moment",
    [
        "checkpoints/2048.*tmp*",
        *(
            pytest.param(moment, marks=pytest.mark.slow)
            for moment in ("run.json", "checkpoints/256.*tmp*", "checkpoints/1024", "result.*tmp*")
        ),
    ],
)
def test_a_kill_at_any_moment_loses_nothing(tiny_run, tmp_path, moment):
    process = start_and_wait(tmp_path, moment)
    process.kill()
    process.communicate()
    assert_same_run(train(out=tmp_path, quiet=True, **TINY), tiny_run)
    assert not list(tmp_path.rglob("*tmp*"))
