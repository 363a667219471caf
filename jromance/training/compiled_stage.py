"""A stage, compiled for a batch of rows: the seeds of one run, or of each run in a sweep."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.methods.base import AttackerSet
from jromance.methods.schedule import RETURN_SCALE
from jromance.methods.stage import StageState
from jromance.settings.sweeps import SWEEPABLE
from jromance.settings.values import flatten
from jromance.training.plan import Plan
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


class CompiledStage:
    """Stage `index` of `plans`, which differ at most in settings that are `SWEEPABLE`."""

    def __init__(self, plans: Sequence[Plan], index: int) -> None:
        self._plan, self._index = max(plans, key=lambda plan: plan.settings.budget), index
        self.stage = self._plan.stages[index]
        seeds = [seed for plan in plans for seed in plan.seeds]
        self.spread = spread = self._plan.spread(len(seeds), self.stage.env)
        self.reseed(seeds)
        rows = [flatten(plan.settings.model_dump()) for plan in plans for _ in plan.seeds]
        varied = [name for name in SWEEPABLE if len({row.get(name) for row in rows}) > 1]
        self._swept = spread.place({name: np.array([row[name] for row in rows]) for name in varied})
        if self._plan.measures_scale(index):
            self.rescale(np.full(len(seeds), self.stage.env.spec.return_scale))
        self._init = spread.jit(self._start, (0, 0, 0))
        self._snapshot = spread.jit(self._networks, (0,))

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
        keys = self._start_keys
        params = jax.eval_shape(jax.vmap(self._plan.team.init_params), keys)
        return self._init.eval_shape(params, keys, self._swept)

    def init(self, params: Params) -> StageState:
        """The stage's first state, for teams with a row of `params` each."""
        return self._init(self.spread.place(params), self._start_keys, self._swept)

    def compile(self) -> None:
        """Compile a generation, which `generation` then plays."""
        over_rows = self.spread.jit(self._generation, (0, 0, 0, None), donate_argnums=0)
        self._compiled = over_rows.lower(
            self.shapes, self._keys, self._swept, np.int32(0)
        ).compile()

    def generation(self, state: StageState, index: int) -> tuple[StageState, dict[str, np.ndarray]]:
        """Use up `state`. The metrics say, as "finite", which rows are free of NaNs."""
        inputs = state, self._keys, self._swept, np.int32(index)
        state, metrics = run_in(self.stage.env, lambda: self._compiled(*inputs))
        return state, self.spread.fetch(metrics)

    def snapshot(self, state: StageState) -> Snapshot:
        """A copy, which outlives the state."""
        return jax.tree.map(np.array, self.spread.fetch(self._snapshot(state)))

    def _stage(self, swept: Values) -> Any:
        return self._plan.build(swept)[self._index] if swept else self.stage

    def _start(self, params: Params, key: Array, swept: Values) -> StageState:
        return self._stage(swept).init(params, key)

    def _networks(self, state: StageState) -> Snapshot:
        method = self.stage.method
        attacker_sets = (
            pick(state.method)
            for pick in (method.saved_attackers, method.tested_attackers, method.trained_attackers)
        )
        return Snapshot(self.stage.learner.params(state.coach), state.first_params, *attacker_sets)

    def _generation(
        self, state: StageState, key: Array, swept: Values, index: Array
    ) -> tuple[StageState, Metrics]:
        state, metrics = self._stage(swept).generation(state, jax.random.fold_in(key, index), index)
        watched = jax.tree.leaves((metrics, self._networks(state)))
        return state, metrics | {
            "finite": jnp.array([jnp.isfinite(one).all() for one in watched]).all()
        }
