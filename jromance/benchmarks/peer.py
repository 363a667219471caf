"""Timing the QMIX of a JaxMARL checkout that the user supplies, in a process of its own."""

import importlib.util
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

from jromance.errors import InputError

TRAINER = Path("baselines", "QLearning", "qmix_rnn.py")
CONFIG = Path("baselines", "QLearning", "config", "alg", "ql_rnn_smax.yaml")
NEEDED_PACKAGES = ("flashbax", "hydra", "six", "wandb")
MATCHED_WORK = {
    "MAP_NAME": "2s3z",
    "HIDDEN_SIZE": 64,
    "MIXER_EMBEDDING_DIM": 32,
    "MIXER_HYPERNET_HIDDEN_DIM": 64,
    "NUM_EPOCHS": 1,
    "TEST_DURING_TRAINING": False,
}
WARM_ROLLOUTS, TIMED_ROLLOUTS = 34, 40  # It makes no update before its 32nd rollout.


def require_checkout(checkout: Path) -> None:
    for needed in (TRAINER, CONFIG):
        if not (checkout / needed).is_file():
            raise InputError(f"{checkout} is not a JaxMARL checkout: it has no {needed}")
    if missing := [name for name in NEEDED_PACKAGES if not importlib.util.find_spec(name)]:
        raise InputError(
            f"JaxMARL's trainer needs {', '.join(missing)}: in jromance's folder, "
            'run `pip install ".[peer]"`'
        )


def time_qmix(checkout: Path, seeds: int) -> dict[str, float]:
    """Its steps per second while learning, over all seeds, and its compile time."""
    command = [sys.executable, "-m", __name__, str(checkout.resolve()), str(seeds)]
    # This process already holds most of a GPU's memory.
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise InputError(f"JaxMARL's trainer failed: {cause}")
    return json.loads(done.stdout.splitlines()[-1])


def _measure(checkout: Path, seeds: int) -> dict[str, float]:
    sys.path.insert(0, str(checkout))
    import jax
    import numpy as np
    import wandb
    from omegaconf import OmegaConf

    trainer = runpy.run_path(str(checkout / TRAINER))
    config = OmegaConf.to_container(OmegaConf.load(checkout / CONFIG))
    assert isinstance(config, dict)
    rollout_steps = config["NUM_ENVS"] * config["NUM_STEPS"]
    total = (WARM_ROLLOUTS + TIMED_ROLLOUTS) * rollout_steps
    config |= MATCHED_WORK | {"TOTAL_TIMESTEPS": total, "WANDB_MODE": "offline"}
    # Its logging hook fires once per rollout and seed, which times them with no edit to its code.
    logged: list[float] = []
    wandb.log = lambda *_, **__: logged.append(time.perf_counter())
    env, _ = trainer["env_from_config"](config)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    started = time.perf_counter()
    train = jax.jit(jax.vmap(trainer["make_train"](config, env))).lower(keys).compile()
    compile_seconds = time.perf_counter() - started
    jax.block_until_ready(train(keys))
    jax.effects_barrier()
    seconds = float(np.median(np.diff(logged[::seeds][WARM_ROLLOUTS:])))
    return {"steps_per_second": seeds * rollout_steps / seconds, "compile_seconds": compile_seconds}


if __name__ == "__main__":
    print(json.dumps(_measure(Path(sys.argv[1]), int(sys.argv[2]))))
