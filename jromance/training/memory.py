"""How much memory a run will take, from shapes alone, and how many seeds fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax

from jromance.learners.base import Learner
from jromance.learners.q_learning import QLearning
from jromance.rollout import RolloutState
from jromance.training.compiled_stage import CompiledStage
from jromance.utils import machine
from jromance.utils.cores import jobs_at_once
from jromance.utils.devices import Spread
from jromance.utils.errors import InputError
from jromance.utils.types import PyTree
from jromance_envs import Env

# Fitted to the peaks in docs/performance.md.
COMPILING_BYTES = 1.4e9  # Python, JAX and the compiler.
ATTACKER_BYTES = 0.55e9  # More, to compile attackers that learn.
RUNNING_BYTES = 1e9  # What is left once the compiler's memory is released.
SAVING_COPIES = 1.3  # Of an accelerator's state: on the host, and compressed.
WINDOW_COPIES = 4  # Of a turn's frames, as they are reshaped for the replays.
ACTIVATIONS = 32  # Numbers kept for the backward pass, per hidden unit.
USABLE_SHARE = 0.9  # Of the host's memory, and of the part of a GPU's that JAX may use.


@dataclass(frozen=True)
class Footprint:
    """The needs of one seed, in its most demanding stage."""

    env: Env
    state: float
    working: float
    compiling: float
    largest: str
    """The setting that most of it hangs on."""
    limit: float | None
    """In bytes, if the user gave one."""
    may_share: bool = False
    """Whether spare cores would each hold a seed's state too."""

    @classmethod
    def of(cls, programs: Sequence[CompiledStage], env: Env, limit_gb: float | None = None) -> Self:
        """The needs of these stages, under a user's limit if there is one."""
        needs = [_needs(program) for program in programs] or [(1.0, 0.0, "seeds")]
        state, working, largest = max(needs, key=lambda need: need[0] + need[1])
        learns = any(jax.tree.leaves(program.shapes.method) for program in programs)
        compiling = COMPILING_BYTES + ATTACKER_BYTES * learns
        limit, may_share = limit_gb and limit_gb * 1e9, any(one.may_share for one in programs)
        return cls(env, state, working, compiling, largest, limit, may_share)

    def on_host(self, rows: int) -> float:
        """The peak comes while compiling, or while a checkpoint passes through."""
        return self._on_host(rows, self.may_share and self.has_room_to_share(rows))

    def has_room_to_share(self, rows: int) -> bool:
        """Whether so many seeds also fit if spare cores hold copies of them."""
        return self._on_host(rows, True) <= self._host_room

    @property
    def _host_room(self) -> float:
        host = machine.host_memory() * USABLE_SHARE / jobs_at_once()
        return (self.limit if _is_cpu() else None) or host

    def _on_host(self, rows: int, may_share: bool) -> float:
        spread = Spread.over_devices(rows, self.env, may_share)
        state = spread.padded_rows * self.state
        held = _is_cpu() * (state * spread.shares + spread.padded_rows * self.working)
        # Resuming has one device's rows twice. Beside an accelerator, the host has them all once.
        passing = (
            state * spread.shares / len(spread.devices) if _is_cpu() else state * SAVING_COPIES
        )
        return held + max(self.compiling, RUNNING_BYTES + passing)

    def on_device(self, rows: int) -> float:
        """The bytes that so many seeds take on each device."""
        return Spread.over_devices(rows, self.env).rows_each * (self.state + self.working)

    def require_room(self, rows: int) -> None:
        """Refuse so many seeds at once if they do not fit."""
        if shortage := self._shortage(rows):
            what, setting = ("one seed", self.largest) if rows == 1 else ("this batch", "seeds")
            or_jobs = " or --jobs" if jobs_at_once() > 1 else ""
            raise InputError(f"{what} {shortage}; lower {setting}{or_jobs}")

    def most_rows(self) -> int:
        """How many seeds can run at once. It refuses if none can."""
        self.require_room(1)
        low, high = 1, 2**20
        while low < high:
            middle = math.ceil((low + high) / 2)
            low, high = (low, middle - 1) if self._shortage(middle) else (middle, high)
        return low

    def describe(self, rows: int) -> str:
        """The estimate for so many seeds, as a line of text."""
        host = f"Memory: about {self.on_host(rows) / 1e9:.1f} GB"
        return (
            host if _is_cpu() else f"{host}, and {self.on_device(rows) / 1e9:.1f} GB on each device"
        )

    def _shortage(self, rows: int) -> str | None:
        places = {"": (self.on_host(rows), self._host_room)}
        if not _is_cpu():
            # This is 75% of a GPU by default, and JAX allocates no more, whatever the user gave.
            device = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
            allowed = min(self.limit or device * USABLE_SHARE, device)
            places[" on the device"] = self.on_device(rows), allowed
        for place, (needed, room) in places.items():
            if needed > room:
                return f"needs about {needed / 1e9:.1f} GB{place} of the {room / 1e9:.1f} there are"
        return None


def _needs(program: CompiledStage) -> tuple[float, float, str]:
    stage, shapes, rows = program.stage, program.shapes, program.spread.padded_rows
    section, window = stage.section, stage.settings.window + 1
    attackers = "obs_attacker" if stage.method.attack.uses_radius else "attacker"
    games = jax.tree.leaves(shapes.games, lambda one: isinstance(one, RolloutState))
    parts = {
        f"{section}.replay_windows": _bytes(shapes.coach) / rows,
        f"{attackers}.replay_windows": _bytes(shapes.method) / rows,
        f"{section}.envs": _bytes([one.frame for one in games]) / rows * window * WINDOW_COPIES,
    }
    working = parts[f"{section}.envs"]
    if isinstance(learner := stage.learner, Learner):
        spec, batch = stage.env.spec, learner.batch_windows * window
        numbers = ACTIVATIONS * learner.setup.settings.team.hidden_size + 4 * spec.observation_size
        backward = 4.0 * batch * spec.num_agents * numbers
        setting = f"{section}.{'batch_windows' if isinstance(learner, QLearning) else 'envs'}"
        parts[setting], working = parts.get(setting, 0) + backward, working + backward
    state = _bytes(shapes) / rows
    return state, working, max(parts, key=parts.__getitem__)


def _bytes(shapes: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def _is_cpu() -> bool:
    return jax.default_backend() == "cpu"
