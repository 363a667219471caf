"""Real worker processes. The last test needs a real Slurm, and skips without one."""

import functools
import json
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest
import submitit  # noqa: F401  Its first import resets logging, which would close a captured stream.

import fake_slurm
import jobs
from games import TINY
from helpers import assert_same_run
from jromance.api import InputError, sweep
from jromance.training.cluster.scheduler import Cluster, Task
from jromance.utils.cores import usable_cores


def task(folder, function=jobs.finish, needs=()):
    return Task(functools.partial(function, folder), [folder], needs)


def variables(folder):
    return json.loads((folder / "variables").read_text())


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


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", fake_slurm.install(tmp_path_factory.mktemp("slurm")))


@pytest.mark.parametrize(
    ("function", "reason"),
    [(jobs.fill_the_disk, "No space left on device: 'metrics.csv'"), (jobs.be_killed, "signal 9")],
)
def test_a_failure_of_the_machine_is_named(tmp_path, function, reason):
    with pytest.raises(OSError, match=reason):
        Cluster().run([task(tmp_path / "a", function)], tmp_path, quiet=True)
    assert "Traceback" not in next((tmp_path / ".jobs").glob("*.out")).read_text()


@pytest.mark.parametrize("kind", ["local", "slurm"])
@pytest.mark.parametrize("name", ["%j %t %A %a 5%", "a\\b", "[v2] *?{a,b} $HOME 'q' \"d\" #é日本"])
def test_any_folder_holds_the_jobs(slurm, tmp_path, kind, name, capsys):
    root = tmp_path / name
    Cluster(kind).run([task(root / "a")], root)
    (log,) = (root / ".jobs").glob("*.out")
    assert str(log) in capsys.readouterr().err
    assert (root / "a" / "result").is_dir()
    assert list(tmp_path.iterdir()) == [root]


def test_no_file_among_the_logs_is_replaced(tmp_path):
    Cluster().run([task(tmp_path / "a")], tmp_path, quiet=True)
    (log,) = (tmp_path / ".jobs").glob("*.out")
    log.write_text("mine")
    Cluster().run([task(tmp_path / "b")], tmp_path, quiet=True)
    assert log.read_text() == "mine"


def test_jobs_side_by_side_get_a_share_each(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    together = functools.partial(jobs.finish_with_the_others, count=2)
    folders = [tmp_path / "job1", tmp_path / "job2"]
    Cluster(jobs=8).run([task(folder, together) for folder in folders], tmp_path, quiet=True)
    assert [(folder / "gpus").read_text() for folder in folders] == ["5", "2"]
    assert variables(folders[0])["JROMANCE_JOBS_AT_ONCE"] == "2"


def test_a_preempted_task_is_started_again(slurm, tmp_path):
    Cluster("slurm").run([task(tmp_path / "a", jobs.be_preempted_once)], tmp_path, quiet=True)
    assert (tmp_path / "a" / "starts").read_text() == "xx"


@pytest.mark.parametrize(
    ("options", "kept", "dropped"),
    [
        ({"cpus-per-gpu": "2", "gpus_per_task": 1}, "--mem=16G", "--cpus-per-task"),
        ({"additional_parameters": {"mem-per-cpu": "1G"}}, "--cpus-per-task=4", "--mem="),
        ({"additional_parameters": {"mem-bind": "local"}, "MEM-PER-GPU": "1G"}, "1G", "--mem="),
        ({"additional_parameters": {"mem-bind": "local"}}, "--mem=16G", "--mem-per"),
    ],
)
def test_a_default_gives_way_only_to_its_rivals(slurm, tmp_path, options, kept, dropped):
    Cluster("slurm", slurm=options).run([task(tmp_path / "a")], tmp_path, quiet=True)
    script = next((tmp_path / ".jobs").glob("*_submission.sh")).read_text()
    assert kept in script
    assert dropped not in script


def test_a_job_does_not_inherit_the_sizes_of_the_login_node(slurm, tmp_path, monkeypatch):
    for name in ("SLURM_MEM_PER_CPU", "JAX_NUM_CPU_DEVICES", "JROMANCE_COUNTED_CORES"):
        monkeypatch.setenv(name, "500")
    Cluster("slurm").run([task(tmp_path / "a")], tmp_path, quiet=True)
    assert "SLURM_MEM_PER_CPU" not in variables(tmp_path / "a")
    assert variables(tmp_path / "a")["JAX_NUM_CPU_DEVICES"] == str(usable_cores())


def test_slurm_must_be_there(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="no sbatch"):
        Cluster("slurm")


@pytest.mark.slow
def test_a_grid_runs_through_the_local_executor(tiny_run, tmp_path):
    runs = sweep({"method": ["vanilla", "romance"]}, out=tmp_path, audit=False, quiet=True, **TINY)
    assert_same_run(runs[1], tiny_run)
    logs = list((tmp_path / ".jobs").glob("*.out"))
    assert len(logs) == 2
    assert (
        sweep({"method": ["vanilla", "romance"]}, out=tmp_path, audit=False, quiet=True, **TINY)
        == runs
    )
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
        audit=False,
        cluster="slurm",
        slurm=slurm,
        checkpoint_seconds=0,
        **TINY,
    )
    assert "Resuming from step" in next((tmp_path / ".jobs").glob("*.out")).read_text()
    assert_same_run(run, tiny_run)
