"""The interface of an attack whose parameters learn."""

from typing import Any

from jax import Array

from jromance.attacks.base import Attack
from jromance.utils.types import Params


class LearningAttack(Attack):
    """An attack with a loss. Each turn of new games gives it one step of Adam on that loss.

    In a test it first learns against the frozen team, and in training it learns beside the team.
    """

    learning_rate: float = 3e-3
    """Adam's."""

    def init_params(self, key: Array, feature_size: int) -> Params:
        """New weights. `feature_size` is the length of `features(scene)`."""
        raise NotImplementedError

    def loss(self, params: Params, frames: Any, key: Array) -> Array:
        """A scalar to lower, from a `Frame` [steps + 1, games, ...] that these params played."""
        raise NotImplementedError
