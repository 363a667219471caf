"""A stage, compiled for a batch of seeds. Only here does training get its seed axis."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.compiling import jit
from jromance.keys import seed_keys
from jromance.learners.team import Team
from jromance.methods.base import Metrics
from jromance.methods.stage import Stage, StageState
from jromance_envs.contract import run_in


def new_params(team: Team, seeds: Sequence[int]) -> Any:
    return jit(jax.vmap(team.init_params))(seed_keys(seeds, "team"))


class Program:
    def __init__(self, stage: Stage, seeds: Sequence[int]) -> None:
        self.stage = stage
        self._start_keys = seed_keys(seeds, f"start {stage.name}")
        self._keys = seed_keys(seeds, stage.name)
        self._init = jit(jax.vmap(stage.init))

    @functools.cached_property
    def shapes(self) -> StageState:
        params = jax.eval_shape(jax.vmap(self.stage.coach.team.init_params), self._keys)
        return self._init.eval_shape(params, self._start_keys)

    def init(self, params: Any) -> StageState:
        return self._init(params, self._start_keys)

    def compile(self) -> None:
        over_seeds = jit(jax.vmap(self._generation, (0, 0, None)), donate_argnums=0)
        self._compiled = over_seeds.lower(self.shapes, self._keys, np.int32(0)).compile()

    def generation(self, state: StageState, index: int) -> tuple[StageState, dict[str, np.ndarray]]:
        """Use up `state`. The metrics say, as "finite", which seeds are free of NaNs."""
        inputs = state, self._keys, np.int32(index)
        state, metrics = run_in(self.stage.env, lambda: self._compiled(*inputs))
        return state, jax.device_get(metrics)

    def _generation(
        self, state: StageState, key: Array, index: Array
    ) -> tuple[StageState, Metrics]:
        state, metrics = self.stage.generation(state, jax.random.fold_in(key, index), index)
        watched = (
            metrics,
            self.stage.coach.params(state.coach),
            self.stage.method.roster(state.method),
        )
        finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(watched)]).all()
        return state, metrics | {"finite": finite}
