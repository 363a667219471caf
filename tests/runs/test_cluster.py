"""Real worker processes. The Slurm test needs a cluster, and skips without one."""

import functools
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

import jobs
from games import TINY
from helpers import assert_same_run
from jromance.api import InputError, sweep
from jromance.runs.cluster import Cluster, Task


def task(folder, function=jobs.finish, needs=()):
    return Task(functools.partial(function, folder), [folder], needs)


def test_tasks_wait_for_what_they_need_and_a_failure_stops_only_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    first, second, bad, stranded = (tmp_path / name for name in "abcd")
    tasks = [
        task(second, needs=[first]),
        task(first),
        task(bad, jobs.refuse),
        task(stranded, needs=[bad]),
    ]
    with pytest.raises(OSError, match=r"1 of the jobs failed; 1 could not start.*c: no thanks"):
        Cluster(jobs=2).run(tasks, tmp_path, quiet=True)
    assert (first / "gpus").stat().st_mtime <= (second / "gpus").stat().st_mtime
    assert (first / "gpus").read_text() == "3"
    assert not stranded.exists()


def test_a_preempted_task_is_started_again(tmp_path):
    Cluster().run([task(tmp_path / "a", jobs.be_preempted_once)], tmp_path, quiet=True)
    assert (tmp_path / "a" / "starts").read_text() == "xx"


def test_slurm_must_be_there(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="no sbatch"):
        Cluster("slurm")


@pytest.mark.slow
def test_a_grid_runs_through_the_local_executor(tiny_run, tmp_path):
    runs = sweep({"method": ["vanilla", "romance"]}, out=tmp_path, quiet=True, **TINY)
    assert_same_run(runs[1], tiny_run)
    logs = list((tmp_path / ".jobs").glob("*.out"))
    assert len(logs) == 2
    assert sweep({"method": ["vanilla", "romance"]}, out=tmp_path, quiet=True, **TINY) == runs
    assert list((tmp_path / ".jobs").glob("*.out")) == logs


@pytest.mark.slow
def test_a_run_that_slurm_requeues_resumes(tiny_run, tmp_path):
    partition = os.environ.get("JROMANCE_SLURM_PARTITION")
    if not (partition and shutil.which("sbatch")):
        pytest.skip("JROMANCE_SLURM_PARTITION does not name a partition to submit to")

    def requeue():
        deadline = time.monotonic() + 600
        while not any(tmp_path.glob("*/checkpoints/512")) and time.monotonic() < deadline:
            time.sleep(0.01)
        (log,) = Path(tmp_path, ".jobs").glob("*.out")
        job = log.name.partition("_")[0]
        subprocess.run(["scontrol", "requeue", job], check=True)

    threading.Thread(target=requeue, daemon=True).start()
    slurm = {"partition": partition, "cpus-per-task": "1", "mem": "4G", "time": 30}
    (run,) = sweep(
        {"method": ["romance"]},
        out=tmp_path,
        cluster="slurm",
        slurm=slurm,
        checkpoint_seconds=0,
        **TINY,
    )
    assert "Resuming from step" in next((tmp_path / ".jobs").glob("*.out")).read_text()
    assert_same_run(run, tiny_run)
