"""A stage, compiled for a batch of rows: the seeds of one run, or of each run in a sweep."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.methods.base import AttackerSet
from jromance.methods.schedule import RETURN_SCALE
from jromance.methods.stage import Stage, StageState
from jromance.settings.sweeps import SWEEPABLE
from jromance.settings.values import flatten
from jromance.training.plan import Plan
from jromance.utils.devices import Spread, is_worth_sharing
from jromance.utils.keys import seed_keys
from jromance.utils.types import Metrics, Params, Values
from jromance_envs.contract import run_in


class Snapshot(NamedTuple):
    """The networks in a stage's state."""

    team: Params
    first_team: Params
    saved_attackers: AttackerSet | None
    tested_attackers: AttackerSet | None
    trained_attackers: AttackerSet | None


@dataclass(frozen=True)
class PureStage:
    """What is compiled of a stage, for one row. `swept` are the values that differ by row."""

    build: Callable[[Values], list[Stage]]
    index: int

    def start(self, params: Params, key: Array, swept: Values) -> StageState:
        """The stage's first state."""
        return self.build(swept)[self.index].init(params, key)

    def restart(self, state: StageState, key: Array, swept: Values) -> StageState:
        """The same state, with new games."""
        return self.build(swept)[self.index].restart(state, key)

    def networks(self, state: StageState) -> Snapshot:
        """The networks in `state`."""
        return _networks(self.build({})[self.index], state)

    def generation(
        self, state: StageState, key: Array, swept: Values, number: Array
    ) -> tuple[StageState, Metrics]:
        """Play that generation. The metrics say, as "finite", whether all is free of NaNs."""
        stage = self.build(swept)[self.index]
        state, metrics = stage.generation(state, jax.random.fold_in(key, number), number)
        watched = jax.tree.leaves((metrics, _networks(stage, state)))
        is_finite = jnp.isfinite(jnp.concatenate([jnp.ravel(one) for one in watched])).all()
        return state, metrics | {"finite": is_finite}


def _networks(stage: Stage, state: StageState) -> Snapshot:
    method = stage.method
    attacker_sets = (
        pick(state.method)
        for pick in (method.saved_attackers, method.tested_attackers, method.trained_attackers)
    )
    return Snapshot(stage.team(state), state.first_params, *attacker_sets)


class CompiledStage:
    """Stage `index` of `plans`, which differ at most in settings that are `SWEEPABLE`."""

    def __init__(self, plans: Sequence[Plan], index: int, has_room: bool = True) -> None:
        """`has_room` says whether the memory would hold each seed on two cores."""
        self._plan = max(plans, key=lambda plan: plan.settings.budget)
        self.stage, self._pure = self._plan.stages[index], PureStage(self._plan.build, index)
        seeds = [seed for plan in plans for seed in plan.seeds]
        self.may_share = is_worth_sharing(self._pure, self._plan.is_brief)
        self.spread = spread = Spread.over_devices(
            len(seeds), self.stage.env, self.may_share and has_room
        )
        self.reseed(seeds)
        rows = [flatten(plan.settings.model_dump()) for plan in plans for _ in plan.seeds]
        varied = [name for name in SWEEPABLE if len({row.get(name) for row in rows}) > 1]
        # With the limits as inputs, one program serves them all. A user's part may need numbers.
        varied += [] if self._plan.part_ids else ["budget", "radius"]
        self._swept = spread.place({name: np.array([row[name] for row in rows]) for name in varied})
        if self._plan.measures_scale(index):
            self.rescale(np.full(len(seeds), self.stage.env.spec.return_scale))
        self._init = spread.jit(self._pure.start, (0, 0, 0))
        self._snapshot = spread.jit(self._pure.networks, (0,), is_hasty=True)
        self._generation = spread.jit(self._pure.generation, (0, 0, 0, None), donate_argnums=0)

    def reseed(self, seeds: Sequence[int]) -> None:
        """Other seeds, as many, need no new compiling."""
        purposes = f"start {self.stage.name}", self.stage.name
        self._start_keys, self._keys = self.spread.place(
            [seed_keys(seeds, one) for one in purposes]
        )

    def rescale(self, return_scales: np.ndarray) -> None:
        """Set what each row's attackers take for the return of a good episode."""
        self._swept[RETURN_SCALE] = self.spread.place(np.float32(return_scales))

    @functools.cached_property
    def shapes(self) -> StageState:
        """Of the state on the devices, with any spare rows."""
        return self._init.eval_shape(*self._start_shapes)

    @functools.cached_property
    def _start_shapes(self) -> tuple[Params, Array, Values]:
        params = self.spread.jit(self._plan.team.init_params, (0,)).eval_shape(self._start_keys)
        return params, self._start_keys, self._swept

    def init(self, params: Params) -> StageState:
        """The stage's first state, for teams with a row of `params` each."""
        return self._init(self.spread.place(params), self._start_keys, self._swept)

    def restart(self, state: StageState) -> StageState:
        """Use up `state`, and give it back with new games."""
        program = self.spread.jit(self._pure.restart, (0, 0, 0), donate_argnums=0)
        return program(state, self._start_keys, self._swept)

    def begin_compiling(self) -> list[Future[Any]]:
        """Trace its programs, and have them compiled in the background."""
        return [
            self._generation.begin(self.shapes, self._keys, self._swept, np.int32(0)),
            self._init.begin(*self._start_shapes),
            self._snapshot.begin(self.shapes),
        ]

    def compile(self) -> None:
        """Wait until it is ready to play."""
        self._compiled, *_ = [program.result() for program in self.begin_compiling()]

    def generation(self, state: StageState, index: int) -> tuple[StageState, dict[str, np.ndarray]]:
        """Use up `state`. The metrics say, as "finite", which rows are free of NaNs."""
        inputs = state, self._keys, self._swept, np.int32(index)
        state, metrics = run_in(self.stage.env, lambda: self._compiled(*inputs))
        return state, self.spread.fetch(metrics)

    def snapshot(self, state: StageState) -> Snapshot:
        """A copy, which outlives the state."""
        return jax.tree.map(np.array, self.spread.fetch(self._snapshot(state)))
