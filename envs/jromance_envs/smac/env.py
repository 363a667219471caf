"""`smac/MAP`: compiled programs call out to game processes, a whole batch at a time."""

import dataclasses
import difflib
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

from jromance_envs.contract import (
    EnvError,
    EnvSpec,
    HostedEnv,
    TimeStep,
    require_step_limit,
)
from jromance_envs.smac.layout import UNSIMULATED, own_size, teammates_in
from jromance_envs.smac.pool import NO_EPISODE, Answer, Pool
from jromance_envs.smac.process import PYTHON_VARIABLE, GameError, GameProcess
from jromance_envs.smac_sim import MAPS, named_map
from jromance_envs.smac_sim.encoding import FULL_RETURN

VERSION = "1"
USUAL_MAPS = (*MAPS, *UNSIMULATED)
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
        if map_name in MAPS:
            self.simulator = named_map(map_name, max_steps)
        spec = self.simulator.spec if self.simulator else _spec(map_name, timeout_seconds)
        steps = spec.max_steps if max_steps is None else max_steps
        require_step_limit(steps)
        self.spec = dataclasses.replace(spec, max_steps=steps, version=VERSION)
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

    def run[Result](self, program: Callable[[], Result]) -> Result:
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
        def floats(*shape: int) -> Any:
            return jax.ShapeDtypeStruct(shape, jnp.float32)

        def flags(*shape: int) -> Any:
            return jax.ShapeDtypeStruct(shape, bool)

        spec, agents = self.spec, self.spec.num_agents
        return TimeStep(
            observations=floats(agents, spec.observation_size),
            state=floats(spec.state_size),
            action_mask=flags(agents, spec.num_actions),
            alive=flags(agents),
            visible=flags(agents, agents),
            reward=floats(),
            **dict.fromkeys(("terminated", "truncated", "won", "dropped"), flags()),
        )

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
        visible = teammates_in(self.spec, timestep.observations)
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


def _spec(map_name: str, timeout_seconds: float) -> EnvSpec:
    """People add maps to their own copy of SMAC, so it is asked about any that we do not know."""
    if map_name in UNSIMULATED:
        return UNSIMULATED[map_name]
    process = GameProcess({"map_name": map_name}, timeout_seconds)
    try:
        process.send("sizes")
        sizes = process.receive()
    except GameError as error:
        close = difflib.get_close_matches(map_name, USUAL_MAPS, n=1, cutoff=0)[0]
        cause = "lacks it too" if error.kind == "KeyError" else f"cannot be asked ({error})"
        raise EnvError(
            f"{map_name!r} is none of SMAC's usual maps, and your SMAC {cause}; "
            f"did you mean 'smac/{close}'?"
        ) from None
    finally:
        process.end()
    names = ("n_agents", "n_actions", "obs_shape", "state_shape", "episode_limit")
    spec = EnvSpec(*(sizes[name] for name in names), FULL_RETURN)  # type: ignore[call-arg]
    if own_size(spec) is None:
        raise EnvError(f"the observations of smac/{map_name} are not laid out as SMAC's")
    return spec


def _diagnose(error: GameError) -> str:
    if error.kind in ("ImportError", "ModuleNotFoundError"):
        return "oxwhirl's SMAC is missing, or another package has its name"
    if "SC2Map" in str(error):
        return "the map is missing"
    return "StarCraft II is missing" if error.kind == "FileNotFoundError" else "its launch failed"
