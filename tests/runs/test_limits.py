"""What a container, Slurm and the other jobs leave to a run."""

import os
from types import SimpleNamespace

import jax
import psutil
import pytest

from jromance.api import InputError, sweep
from jromance.commands import sweep_points as sweeping
from jromance.training import memory
from jromance.training.cluster.shares import shares
from jromance.utils import cgroups, cores, machine

V2 = "0::/a/b", "/", "cgroup2 cgroup2 rw"
V1 = "4:memory:/a/b\n3:cpu,cpuacct:/a/b\n0::/", "/", "cgroup cgroup rw,cpu,cpuacct,memory"
DOCKER = "4:memory:/docker/1", "/docker/1", "cgroup cgroup rw,memory"


@pytest.fixture
def contain(tmp_path, monkeypatch):
    """A machine of 64 GB and 32 cores, and a function that puts this process in a cgroup."""
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * 10**9))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def contain(layout, files):
        groups, root, kind = layout
        (tmp_path / "cgroup").write_text(groups)
        (tmp_path / "mountinfo").write_text(f"1 2 0:3 {root} {tmp_path}/c\\040g rw - {kind}\n")
        for name, text in files.items():
            (tmp_path / "c g" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "c g" / name).write_text(f"{text}\n")

    return contain


@pytest.mark.parametrize(
    ("layout", "files", "limit"),
    [
        (V2, {"a/b/memory.max": 5000, "a/memory.max": "max"}, 5000),
        (V2, {"a/b/memory.max": "max", "a/memory.max": 4000, "a/c/memory.max": 1}, 4000),
        (V2, {"a/b/memory.max": "max"}, 64 * 10**9),
        (V1, {"a/b/memory.limit_in_bytes": 2**63, "a/memory.limit_in_bytes": 3000}, 3000),
        (DOCKER, {"memory.limit_in_bytes": 2000}, 2000),
        (DOCKER, {"memory.stat": "rss 1\nhierarchical_memory_limit 1000"}, 1000),
    ],
)
def test_a_container_limits_the_memory(contain, layout, files, limit):
    contain(layout, files)
    assert machine.host_memory() == limit


@pytest.mark.parametrize(
    ("layout", "files", "count"),
    [
        (V2, {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        (V1, {"a/b/cpu.cfs_quota_us": 50, "a/b/cpu.cfs_period_us": 100}, 1),
        (V1, {"a/b/cpu.cfs_quota_us": -1, "a/b/cpu.cfs_period_us": 100}, 32),
    ],
)
def test_a_container_limits_the_cores(contain, layout, files, count):
    contain(layout, files)
    assert cores.usable_cores() == count


@pytest.mark.parametrize(
    ("variables", "granted"),
    [
        ({"MEM_PER_NODE": 100}, 100 * 2**20),
        ({"MEM_PER_NODE": 0}, 64 * 10**9),
        ({"MEM_PER_CPU": 100, "CPUS_ON_NODE": 4}, 400 * 2**20),
        ({"MEM_PER_GPU": 100, "GPUS_ON_NODE": 2}, 200 * 2**20),
    ],
)
def test_slurm_limits_the_memory(contain, monkeypatch, variables, granted):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert machine.host_memory() == granted


def footprint(state, limit=None):
    return memory.Footprint(None, state, 0, 0, "envs", limit)


def test_jobs_side_by_side_share_the_memory(contain, monkeypatch):
    footprint(5e9).require_room(1)
    monkeypatch.setenv("JROMANCE_JOBS_AT_ONCE", "8")
    with pytest.raises(InputError, match=r"of the 7\.2 there are; lower envs or --jobs"):
        footprint(5e9).require_room(1)


def test_no_limit_gives_more_of_a_gpu_than_jax_will(contain, monkeypatch):
    monkeypatch.setattr(memory, "_is_cpu", lambda: False)
    gpu = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 6e9})
    monkeypatch.setattr(memory, "jax", SimpleNamespace(local_devices=lambda: [gpu]))
    with pytest.raises(InputError, match=r"on the device of the 6\.0 there are"):
        footprint(7e9, limit=8e9).require_room(1)


@pytest.mark.parametrize(
    ("visible", "count", "expected"),
    [
        ("4,5,6", 1, [("4,5,6", None)]),
        ("4, 5,GPU-a1,7", 2, [("4,GPU-a1", None), ("5,7", None)]),
        ("4,5,-1,6", 3, [("4", "0.375"), ("5", "0.75"), ("4", "0.375")]),
        ("", 2, [(None, None)] * 2),
        (None, 2, [("0", None), ("1", None)]),
    ],
)
def test_jobs_side_by_side_share_the_gpus(monkeypatch, visible, count, expected):
    gpus = [SimpleNamespace(platform="gpu", local_hardware_id=index) for index in range(2)]
    monkeypatch.setattr(jax, "local_devices", lambda: gpus)
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    names = "CUDA_VISIBLE_DEVICES", "XLA_CLIENT_MEM_FRACTION"
    assert [tuple(map(share.get, names)) for share in shares(count)] == expected


def test_a_sweep_plans_without_preallocating(monkeypatch, tmp_path):
    def plan(*arguments):
        raise InputError(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))

    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    monkeypatch.setattr(sweeping, "plan_training", plan)
    with pytest.raises(InputError, match="false"):
        sweep({"budget": [1, 2]}, out=tmp_path)
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ
