"""Gradient steps with a target network, for team and attackers alike."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

import jax
import optax
from jax import Array

from jromance.utils.types import Params, State


def due_before(pace: float, turn: Array) -> Array:
    """How many events fall before `turn`, at `pace` a turn. Whole numbers keep it from drifting."""
    ratio = Fraction(pace).limit_denominator(2**15)
    (whole, part), period = divmod(ratio.numerator, ratio.denominator), ratio.denominator
    return whole * turn + part * (turn // period) + part * (turn % period) // period


def due(pace: float, turn: Array) -> Array:
    """How many fall in `turn`."""
    return due_before(pace, turn + 1) - due_before(pace, turn)


class TrainState(NamedTuple):
    """A network in training."""

    params: Params
    """Its weights."""
    target_params: Params
    """Those of its target network, which only `move_target` changes."""
    optimizer_state: State
    """The optimizer's moments."""

    def move_target(self, rate: float | Array) -> Self:
        """Move the target's weights that share of the way to the network's."""
        moved = optax.incremental_update(self.params, self.target_params, rate)
        return self._replace(target_params=moved)


@dataclass(frozen=True)
class Optimizer:
    """Adam or RMSprop, with clipped gradients."""

    name: str
    """Either "adam" or "rmsprop"."""
    max_grad_norm: float
    """Gradients are clipped to this norm."""

    @property
    def _transform(self) -> optax.GradientTransformation:
        # RMSprop as in PyMARL, which adds epsilon outside the root.
        rmsprop = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False)
        scaling = optax.scale_by_adam() if self.name == "adam" else rmsprop
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), scaling)

    def init(self, params: Params) -> TrainState:
        """The state of a network that starts to learn."""
        return TrainState(params, params, self._transform.init(params))

    def step(self, trainee: TrainState, grads: Params, learning_rate: float | Array) -> TrainState:
        """The state after one clipped step down `grads`."""
        steps, optimizer_state = self._transform.update(grads, trainee.optimizer_state)
        params = jax.tree.map(lambda old, step: old - learning_rate * step, trainee.params, steps)
        return trainee._replace(params=params, optimizer_state=optimizer_state)
