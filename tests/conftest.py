import os
from pathlib import Path

import jax
import pytest

from games import TINY
from jromance.api import audit, train

jax.config.update("jax_numpy_rank_promotion", "raise")
# Recent GPUs multiply float32 in TF32 by default, which is too coarse for hand-worked numbers.
jax.config.update("jax_default_matmul_precision", "highest")
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["JAX_NUM_CPU_DEVICES"] = "1"  # So that commands round as this process does.
jax.config.update("jax_num_cpu_devices", 1)


@pytest.fixture(scope="session", autouse=True)
def shared_compilation(tmp_path_factory):
    """Tests, and the processes that they start, compile each program once."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "xla"))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """ROMANCE on the tiny game, two seeds. Tests only read it."""
    return train(out=tmp_path_factory.mktemp("runs") / "tiny", quiet=True, **TINY)


@pytest.fixture(scope="session")
def tiny_audit(tmp_path_factory):
    """A whole audit of the example policy, with the example attack. Tests only read it."""
    sizes = {"preset": "smoke", "log": {"final_episodes": 64}, "budget": 2, "radius": 2}
    own = {"env": "examples.relay:Relay", "attacks": "examples.ambush:Ambush"}
    return audit(
        "examples.echo:Echo", out=tmp_path_factory.mktemp("audit"), quiet=True, **own, **sizes
    )


@pytest.fixture(scope="session")
def reference():
    """The folder of teams, attackers and episodes from the real game; see docs/fidelity.md."""
    if not (folder := os.environ.get("JROMANCE_REFERENCE_DATA")):
        pytest.skip("JROMANCE_REFERENCE_DATA does not name the data from the real game")
    return Path(folder)


@pytest.fixture
def tables_only(monkeypatch):
    """Reports draw no figures, which take most of their time."""
    monkeypatch.setattr("jromance.analysis.figures.FIGURES", {})
