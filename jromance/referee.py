"""Playing exactly N whole episodes for each seed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import Attack
from jromance.compiling import jit
from jromance.keys import seed_keys
from jromance.learners.policy import Policy
from jromance.methods.base import Roster
from jromance.rollout import Arena, Frame, Sides
from jromance_envs.contract import Env, HostedEnv, run_in

BATCH = 128  # Episodes played at once. A fixed size lets any number share one program.


class Opponent(NamedTuple):
    """An attack and, if it was learned, its attackers: [seeds, attackers], or [1, ...] for all."""

    attack: Attack
    roster: Roster | None = None


class Limits(NamedTuple):
    """An attack heeds the one that applies to it."""

    budget: int = 0
    radius: float = 0.0


class Scores(NamedTuple):
    """[seeds, episodes]"""

    won: np.ndarray
    returns: np.ndarray
    spent: np.ndarray
    """Forced actions, or else the largest L1 norm in a step."""


class Referee:
    """Plays teams, whose params have a row per seed. Episodes of one `purpose` start alike."""

    def __init__(self, env: Env, policy: Policy, seeds: Sequence[int]) -> None:
        self.env, self.policy, self.seeds = env, policy, seeds
        self._program = functools.cache(self._compile)

    def play(
        self, team: Any, opponent: Opponent, limits: Limits, episodes: int, purpose: str
    ) -> Scores:
        """A roster's attackers take the episodes in turn."""
        numbers = np.arange(episodes)
        present = np.asarray(opponent.roster.present) if opponent.roster else np.ones((1, 1), bool)
        turns = numbers % present.sum(1, keepdims=True)
        slots = np.take_along_axis(np.argsort(~present, axis=1, stable=True), turns, axis=1)
        return self._play(team, opponent, limits, numbers, slots, purpose)

    def strongest(
        self, team: Any, opponent: Opponent, limits: Limits, episodes: int, count: int
    ) -> Roster:
        """Each seed's `count` most harmful attackers, worst for the team first.

        They are ranked on episodes of their own, so that luck here does not inflate a test.
        """
        assert opponent.roster is not None
        roster = jax.device_get(opponent.roster)
        seeds, size = len(roster.present), 1 + np.flatnonzero(roster.present.any(0))[-1]
        slots, numbers = np.divmod(np.arange(size * episodes), episodes)
        scores = self._play(team, opponent, limits, numbers, slots[None], "ranking")
        wins, returns = (score.reshape(seeds, size, -1).mean(-1) for score in scores[:2])
        order = np.lexsort((returns, wins, ~roster.present[:, :size]))[:, :count]
        return jax.tree.map(lambda leaf: leaf[np.arange(seeds)[:, None], order], roster)

    def _play(
        self,
        team: Any,
        opponent: Opponent,
        limits: Limits,
        numbers: np.ndarray,
        slots: np.ndarray,
        purpose: str,
    ) -> Scores:
        params = jax.device_get(opponent.roster.params) if opponent.roster else None
        keys, program = seed_keys(self.seeds, purpose), self._program(opponent.attack)
        rows = np.arange(len(self.seeds))[:, None]
        typed = np.int32(limits.budget), _rounded_down(limits.radius)

        def play_batch(first: int) -> Any:
            batch = np.arange(first, min(first + BATCH, len(numbers)))
            if not isinstance(self.env, HostedEnv):  # There, spare episodes would cost real time.
                batch = np.pad(batch, (0, BATCH - len(batch)), "edge")
            attackers = jax.tree.map(lambda leaf: leaf[rows % len(leaf), slots[:, batch]], params)
            inputs = team, attackers, keys, typed, numbers[batch]
            return jax.device_get(run_in(self.env, lambda: program(*inputs)))

        batches = [play_batch(first) for first in range(0, len(numbers), BATCH)]
        return Scores(
            *(np.hstack(parts)[:, : len(numbers)] for parts in zip(*batches, strict=True))
        )

    def _compile(self, attack: Attack) -> Callable[..., Any]:
        arena = Arena(self.env, self.policy, attack)

        def tally(totals: Array, before: Frame, after: Frame) -> Array:
            norm = jnp.abs(before.perturbation.offset).sum() if before.perturbation else 0.0
            return jnp.stack([totals[0] + after.timestep.reward, jnp.maximum(totals[1], norm)])

        def episode(team: Any, attacker: Any, key: Array, limits: Any, number: Array) -> Any:
            sides, key = Sides(team, attacker, *limits), jax.random.fold_in(key, number)
            last, (total, norm) = arena.play_episode(sides, key, tally, jnp.zeros(2))
            forced = last.budget - last.budget_left
            return last.timestep.won, total, norm if attack.uses_radius else forced

        over_episodes = jax.vmap(episode, (None, 0, None, None, 0))
        return jit(jax.vmap(over_episodes, (0, 0, 0, None, None)))


def _rounded_down(radius: float) -> np.float32:
    """The nearest float32 could lie outside the radius."""
    nearest = np.float32(radius)
    return np.nextafter(nearest, np.float32(0)) if float(nearest) > radius else nearest
