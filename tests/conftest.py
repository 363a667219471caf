import os
from pathlib import Path

import jax
import pytest

from games import TINY
from jromance.api import train

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session", autouse=True)
def shared_compilation(tmp_path_factory):
    """Tests, and the processes that they start, compile each program once."""
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("xla")))
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["PYTHONPATH"] = os.path.dirname(__file__)  # noqa: PTH120
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """ROMANCE on the tiny game, two seeds. Tests only read it."""
    return train(out=tmp_path_factory.mktemp("runs") / "tiny", quiet=True, **TINY)


@pytest.fixture(scope="session")
def reference():
    """The folder of teams, attackers and episodes from the real game; see docs/fidelity.md."""
    if not (folder := os.environ.get("JROMANCE_REFERENCE_DATA")):
        pytest.skip("JROMANCE_REFERENCE_DATA does not name the data from the real game")
    return Path(folder)
