"""`smac/MAP`: compiled programs call out to game processes, a whole batch at a time."""

import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import EnvError, HostedEnv, Result, TimeStep
from jromance_envs.smac.pool import NO_EPISODE, Answer, Pool
from jromance_envs.smac.process import PYTHON_VARIABLE, GameError
from jromance_envs.smac_sim import SmacSim, named_map
from jromance_envs.smac_sim.encoding import teammates_in

MAX_PROCESSES = 256
SET_UP = (
    "To set it up: (1) in a virtual environment of its own, `pip install "
    "git+https://github.com/oxwhirl/smac.git` (PyPI's smac is another project), and set "
    f"{PYTHON_VARIABLE} to that environment's python; (2) install StarCraft II and set SC2PATH "
    "to the folder that holds Versions; (3) copy SMAC's maps to $SC2PATH/Maps/SMAC_Maps. "
    "See envs/starcraft.md"
)


class Smac(HostedEnv):
    """The state is the episode's ticket in the pool. Keys are unused: the game has its own luck."""

    simulator: SmacSim

    def __init__(
        self,
        map_name: str,
        processes: int = 8,
        timeout_seconds: float = 180,
        retries: int = 3,
        max_steps: int | None = None,
        game_version: str | None = None,
    ) -> None:
        if not 1 <= processes <= MAX_PROCESSES:
            raise EnvError(f"processes must be between 1 and {MAX_PROCESSES}, not {processes}")
        if not 0 < timeout_seconds <= 86_400:
            raise EnvError(
                f"timeout_seconds must be over 0 and at most a day, not {timeout_seconds}"
            )
        if not 0 <= retries <= 1000:
            raise EnvError(f"retries must be between 0 and 1000, not {retries}")
        self.map_name, self.capacity = map_name, processes
        self.simulator = named_map(map_name, max_steps)
        self.spec = self.simulator.spec
        game = {"map_name": map_name, "max_steps": max_steps, "game_version": game_version}
        self._pool = Pool(game, processes, timeout_seconds, retries)
        self._lock = threading.Lock()
        self._failure: Exception | None = None

    @property
    def lost_episodes(self) -> int:
        return self._pool.lost_episodes

    def open(self) -> None:
        name, self._failure = f"smac/{self.map_name}", None
        if os.name != "posix":
            raise EnvError(f"{name} needs Linux or macOS")
        try:
            first = self._pool.probe()
        except GameError as error:
            raise EnvError(f"{name} cannot start: {_diagnose(error)} ({error}). {SET_UP}") from None
        self.versions = first["versions"]
        for field in ("observations", "state", "action_mask"):
            found, wanted = np.shape(first[field]), getattr(self._shapes, field).shape
            if found != wanted:
                raise EnvError(f"{name} gives {field} of shape {found}, not {wanted}. {SET_UP}")

    def close(self) -> None:
        with self._lock:
            self._pool.close()

    def run(self, program: Callable[[], Result]) -> Result:
        # Python handles no signal inside a compiled program, and here one can last for hours.
        with ThreadPoolExecutor(1) as aside:
            try:
                result = aside.submit(lambda: jax.block_until_ready(program())).result()
            except KeyboardInterrupt:
                self._failure = EnvError("the games were interrupted")
                raise
        if self._failure:
            raise self._failure
        return result

    def reset(self, key: Array, wanted: Array | bool = True) -> tuple[Array, TimeStep]:
        def start(wanted: np.ndarray, _: np.ndarray) -> list[Answer | None]:
            answers = iter(self._pool.start(int(wanted.sum())))
            return [next(answers) if is_wanted else None for is_wanted in wanted]

        # Passing the key makes each game of a vmap ask for an episode of its own.
        return self._call(start, jnp.asarray(wanted), jax.random.bits(key, (1,)))

    def step(self, state: Array, actions: Array, key: Array) -> tuple[Array, TimeStep]:
        def step(episodes: np.ndarray, actions: np.ndarray) -> list[Answer | None]:
            return self._pool.step(episodes.tolist(), actions.tolist())

        return self._call(step, state, actions)

    @functools.cached_property
    def _shapes(self) -> TimeStep:
        timestep = jax.eval_shape(self.simulator.reset, jax.random.key(0))[1]
        return timestep._replace(dropped=timestep.won)

    def _call(
        self, ask: Callable[..., list[Answer | None]], scalar: Array, vector: Array
    ) -> tuple[Array, TimeStep]:
        def on_host(scalars: Array, vectors: Array) -> Any:
            batch, count = scalars.shape, math.prod(scalars.shape)
            inputs = np.asarray(scalars).ravel(), np.asarray(vectors).reshape(count, -1)
            rows = [self._read(answer) for answer in self._answers(ask, *inputs)]
            return jax.tree.map(lambda *leaves: np.reshape(leaves, batch + leaves[0].shape), *rows)

        shapes = jax.ShapeDtypeStruct((), jnp.int32), self._shapes
        episode, timestep = jax.pure_callback(
            on_host, shapes, scalar, vector, vmap_method="broadcast_all"
        )
        alive = ~timestep.action_mask[:, 0]  # Only the dead may do nothing.
        visible = teammates_in(self.simulator.tables, timestep.observations)
        return episode, timestep._replace(alive=alive, visible=visible)

    def _answers(self, ask: Callable[..., list[Answer | None]], *inputs: np.ndarray) -> list[Any]:
        """An error cannot leave a compiled program, so it ends all games and `run` raises it."""
        with self._lock:
            if not self._failure:
                try:
                    return ask(*inputs)
                except EnvError as error:
                    self._failure = error
        return [{"terminated": True}] * len(inputs[0])

    def _read(self, answer: Answer | None) -> tuple[np.ndarray, TimeStep]:
        fields = {"episode": NO_EPISODE, "action_mask": True}
        fields |= answer or {"truncated": True, "dropped": True}
        arrays: dict[str, Any] = {
            name: np.full(like.shape, fields.get(name, 0), like.dtype)
            for name, like in self._shapes._asdict().items()
            if like is not None
        }
        return np.array(fields["episode"], np.int32), TimeStep(**arrays)


def _diagnose(error: GameError) -> str:
    if error.kind in ("ImportError", "ModuleNotFoundError"):
        return "oxwhirl's SMAC is missing, or another package has its name"
    if "SC2Map" in str(error):
        return "the map is missing"
    return "StarCraft II is missing" if error.kind == "FileNotFoundError" else "its launch failed"
