"""The learner interface."""

from typing import NamedTuple

from jax import Array


class Clock(NamedTuple):
    """Where a stage stands. All seeds share it, so a branch on it stays a branch under vmap."""

    generation: Array
    progress: Array
    """From 0 to 1 over the stage."""
    turn: Array
    is_attackers: Array
    attacker_turn: Array
    team_turn: Array
    """These two count that side's turns over the whole stage."""
