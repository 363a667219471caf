"""Training HyAR's latent space: the warm-up, then upkeep."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.hyar import Hyar, Moves
from jromance.learners.optimizer import Optimizer, TrainState
from jromance.learners.replay_buffer import ReplayBuffer

OPTIMIZER = Optimizer("adam", max_grad_norm=10.0)


class RepresentationState(NamedTuple):
    trainee: TrainState
    warm_up: ReplayBuffer
    """Random moves. Kept for good, so that the space never narrows to what the actor does."""
    later: ReplayBuffer


@dataclass(frozen=True)
class Representation:
    hyar: Hyar

    def init(self, key: Array, turn: Moves) -> RepresentationState:
        """`turn` shows the shapes of one turn's moves."""
        capacity = self.hyar.settings.warm_up_turns * len(turn.victims)
        trainee = OPTIMIZER.init(self.hyar.init_params(key, turn.features.shape[-1]))
        return RepresentationState(trainee, *(ReplayBuffer.empty(turn, capacity) for _ in range(2)))

    def remember(
        self, state: RepresentationState, moves: Moves, is_warm_up: Array
    ) -> RepresentationState:
        """Keep moves for the upkeep, and those of the warm-up for good."""
        return state._replace(
            warm_up=state.warm_up.add(moves, is_warm_up), later=state.later.add(moves)
        )

    def improve(
        self, state: RepresentationState, key: Array, updates: Array, learning_rate: Array
    ) -> RepresentationState:
        """Take `updates` gradient steps and, if there were any, calibrate."""
        settings = self.hyar.settings

        def sample(key: Array, count: int) -> tuple[Moves, Array]:
            keys = jax.random.split(key, 3)
            halves = (
                state.warm_up.sample(keys[0], count // 2),
                state.later.sample(keys[1], count // 2),
            )
            return jax.tree.map(lambda *parts: jnp.concatenate(parts), *halves), keys[2]

        def update(index: Array, trainee: TrainState) -> TrainState:
            batch = sample(jax.random.fold_in(key, index), settings.batch_size)
            return OPTIMIZER.step(
                trainee, jax.grad(self.hyar.loss)(trainee.params, *batch), learning_rate
            )

        def calibrated() -> Any:
            batch = sample(jax.random.fold_in(key, updates), settings.calibration_size)
            return self.hyar.calibrate(trainee.params, *batch)

        trainee = jax.lax.fori_loop(0, updates, update, state.trainee)
        params = jax.lax.cond(updates > 0, calibrated, lambda: trainee.params)
        return state._replace(trainee=trainee._replace(params=params))
