"""Timing the trainers of a JaxMARL checkout that the user supplies."""

import importlib.util
import itertools
import runpy
import statistics
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jromance.benchmarks.processes import Figures, answer, measure_apart, seconds_since_start, serve
from jromance.utils.errors import InputError

QMIX, MAPPO = "QLearning/qmix_rnn.py", "MAPPO/mappo_rnn_smax.py"
TRAINERS = {
    QMIX: "QLearning/config/alg/ql_rnn_smax.yaml",
    MAPPO: "MAPPO/config/mappo_homogenous_rnn_smax.yaml",
}
FOLDER = Path("baselines")
NEEDED_PACKAGES = ("distrax", "flashbax", "hydra", "six", "wandb")
MATCHED_QMIX = {
    "HIDDEN_SIZE": 64,
    "MIXER_EMBEDDING_DIM": 32,
    "MIXER_HYPERNET_HIDDEN_DIM": 64,
    "NUM_EPOCHS": 1,
    "TEST_DURING_TRAINING": False,
}
MATCHED = {QMIX: MATCHED_QMIX, MAPPO: {}}  # Its MAPPO runs at no other size than its own.
ROLLOUTS = {QMIX: (34, 40), MAPPO: (1, 6)}
"""Those that warm up, and those that are timed. Its QMIX makes no update before the 32nd."""
TARGET = 0.9


def require_checkout(checkout: Path) -> None:
    """Refuse a folder that lacks JaxMARL's trainers, or an environment that cannot run them."""
    for needed in (*TRAINERS, *TRAINERS.values()):
        if not (checkout / FOLDER / needed).is_file():
            raise InputError(f"{checkout} is not a JaxMARL checkout: it has no {FOLDER / needed}")
    if missing := [name for name in NEEDED_PACKAGES if not importlib.util.find_spec(name)]:
        raise InputError(
            f"JaxMARL's trainer needs {', '.join(missing)}: in jromance's folder, "
            'run `pip install ".[peer]"`'
        )


def time_qmix(checkout: Path, seeds: int) -> Figures:
    """Its steps per second while learning, over all seeds, and its compile time."""
    return measure_apart(__name__, "matched", str(checkout.resolve()), QMIX, seeds)


def time_mappo(checkout: Path, seeds: int) -> Figures:
    """The same for its MAPPO, which runs one seed at a time."""
    return measure_apart(__name__, "matched", str(checkout.resolve()), MAPPO, 1)


def time_to_target(checkout: Path, most_seconds: float) -> Figures:
    """The time that its MAPPO, as shipped, takes to reach `TARGET`: None if it is cut off."""
    return measure_apart(__name__, "to_target", str(checkout.resolve()), most_seconds)


def _matched(checkout: str, script: str, seeds: int) -> Figures:
    (trainer, config), (warm, timed) = _load(checkout, script), ROLLOUTS[script]
    rollout_steps = config["NUM_ENVS"] * config["NUM_STEPS"]
    config |= MATCHED[script] | {"TOTAL_TIMESTEPS": (warm + timed) * rollout_steps}
    logged: list[float] = []
    run, compile_seconds = _compile(
        trainer, config, seeds, lambda _: logged.append(time.perf_counter())
    )
    run()
    times = logged[::seeds][warm:]
    seconds = statistics.median(later - earlier for earlier, later in itertools.pairwise(times))
    return {"steps_per_second": seeds * rollout_steps / seconds, "compile_seconds": compile_seconds}


def _to_target(checkout: str, most_seconds: float) -> Figures:
    figures: Figures = {"seconds": None, "steps": 0, "win_rate": None}
    threading.Timer(most_seconds, answer, [figures]).start()

    def note(metrics: dict[str, Any]) -> None:
        # Its MAPPO plays no tests, and logs the wins of its training episodes.
        wins = float(metrics["win_rate"])
        figures.update(steps=int(metrics["env_step"]), win_rate=wins if wins >= 0 else None)
        if wins >= TARGET:
            answer(figures | {"seconds": seconds_since_start()})

    run, figures["compile_seconds"] = _compile(*_load(checkout, MAPPO), 1, note)
    run()
    return figures


def _load(checkout: str, script: str) -> tuple[dict[str, Any], dict[Any, Any]]:
    sys.path.insert(0, checkout)
    from omegaconf import OmegaConf

    config = OmegaConf.to_container(OmegaConf.load(Path(checkout, FOLDER, TRAINERS[script])))
    assert isinstance(config, dict)
    trainer = runpy.run_path(str(Path(checkout, FOLDER, script)))
    return trainer, config | {"MAP_NAME": "2s3z", "WANDB_MODE": "offline"}


def _compile(
    trainer: dict[str, Any], config: dict[Any, Any], seeds: int, note: Callable[[Any], None]
) -> tuple[Callable[[], None], float]:
    import jax
    import wandb

    # Its logging hook fires once per rollout and seed, which times them with no edit to its code.
    wandb.log = lambda metrics, **_: note(metrics)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    if make_env := trainer.get("env_from_config"):
        function = jax.vmap(trainer["make_train"](config, make_env(config)[0]))
    else:  # Its MAPPO runs one seed, and makes its own game.
        function, keys = trainer["make_train"](config), keys[0]
    started = time.perf_counter()
    train = jax.jit(function).lower(keys).compile()

    def run() -> None:
        jax.block_until_ready(train(keys))
        jax.effects_barrier()

    return run, time.perf_counter() - started


if __name__ == "__main__":
    serve({"matched": _matched, "to_target": _to_target})
