"""Real signals to commands that have started other processes."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import fake_slurm
import jobs
from games import TINY, TINY_FLAGS
from helpers import assert_same_run
from jromance.api import sweep
from jromance.training.cluster.scheduler import Cluster, Task
from jromance.utils import signals
from jromance.utils.errors import Stopped

COMMAND = """
import functools, pathlib, signal, sys
import jobs
from jromance import cli

def command(argv):
    kind, folder = sys.argv[1], pathlib.Path(sys.argv[2])
    if kind == "benchmark":
        from jromance.benchmarks.processes import measure_apart
        measure_apart("jobs", "be_timed", str(folder))
    from jromance.training.cluster.scheduler import Cluster, Task
    task = Task(functools.partial(jobs.train, folder), [folder])
    Cluster(kind).run([task], folder.parent, quiet=True)

signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests may run in the background.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.exit(cli.run(command))
"""


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def started(words, is_ready):
    """A command in a group of its own, and the processes that it has started."""
    with subprocess.Popen(
        [sys.executable, *words], stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            wait_until(lambda: is_ready() or process.poll() is not None, 300)
            assert process.poll() is None, process.stderr.read()
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def running(kind, folder):
    return started(["-c", COMMAND, kind, folder], (folder / "started").exists)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("kind", "number", "send"),
    [
        ("local", signal.SIGTERM, os.kill),
        ("local", signal.SIGINT, os.killpg),
        ("local", signal.SIGHUP, os.killpg),
        ("slurm", signal.SIGTERM, os.kill),
        slow("local", signal.SIGTERM, os.killpg),
        slow("local", signal.SIGINT, os.kill),
        slow("local", signal.SIGHUP, os.kill),
        slow("slurm", signal.SIGINT, os.killpg),
    ],
)
def test_jobs_save_before_the_command_ends(kind, number, send, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", fake_slurm.install(tmp_path))
    folder = tmp_path / "a"
    with running(kind, folder) as (process, children):
        send(process.pid, number)
        assert process.wait(30) == 128 + number
        assert (folder / "saved").exists()
        assert all(map(is_gone, children))
        assert process.stderr.read() == f"stopped by {number.name}; repeat the command to resume\n"
    assert "Traceback" not in next((tmp_path / ".jobs").glob("*.out")).read_text()
    Cluster().run([Task(functools.partial(jobs.train, folder), [folder])], tmp_path, quiet=True)
    assert (folder / "result").is_dir()


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    with running("local", tmp_path / "a") as (process, children):
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert all(map(is_gone, children))
    assert not (tmp_path / "a" / "saved").exists()


@pytest.mark.parametrize("kind", ["local", "benchmark"])
def test_no_process_outlives_a_killed_command(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with running(kind, tmp_path / "a") as (process, children):
        process.kill()
        wait_until(lambda: all(map(is_gone, children)), 10)
    assert (tmp_path / "a" / "saved").exists() == (kind == "local")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_stopped_benchmark_leaves_nothing(number, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with running("benchmark", tmp_path / "a") as (process, children):
        process.send_signal(number)
        assert process.wait(10) == 128 + number
        wait_until(lambda: all(map(is_gone, children)), 2)
        assert len(process.stderr.readlines()) == 1
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


@pytest.fixture
def handle_hang_up():
    previous = signal.signal(signal.SIGHUP, lambda *_: None)
    yield functools.partial(signal.signal, signal.SIGHUP)
    signal.signal(signal.SIGHUP, previous)


def test_a_repeated_signal_does_not_cut_a_save_short(handle_hang_up):
    with signals.deferred_signals() as received:
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGHUP)
    assert received == [signal.SIGHUP] * 2


def test_a_repeated_signal_does_not_cut_cleaning_short():
    cleaned = []
    with pytest.raises(Stopped, match="stopped by SIGTERM") as stop, signals.stopping_signals():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleaned.append(True)
    assert cleaned
    assert stop.value.signal_number == signal.SIGTERM


def test_an_ignored_signal_stays_ignored(handle_hang_up):
    handle_hang_up(signal.SIG_IGN)
    with signals.stopping_signals(), signals.deferred_signals() as received:
        signal.raise_signal(signal.SIGHUP)
    assert not received
    assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


@pytest.mark.slow
def test_a_stopped_sweep_resumes(tiny_run, tmp_path):
    vary = {"method": ["romance", "vanilla"]}
    words = ["-m", "jromance.sweep", *TINY_FLAGS, "--vary", "method=romance,vanilla", "--quiet"]
    words += ["--audit", "none"]
    words += ["--checkpoint-seconds", "0", "--out", tmp_path]
    with started(words, lambda: any(tmp_path.glob("*/checkpoints/256*"))) as (process, children):
        process.terminate()
        assert process.wait(300) == 128 + signal.SIGTERM
        assert all(map(is_gone, children))
        assert len(process.stderr.readlines()) == 1
    assert "stopped" in next((tmp_path / ".jobs").glob("*.out")).read_text()
    assert_same_run(sweep(vary, audit=False, out=tmp_path, quiet=True, **TINY)[0], tiny_run)
