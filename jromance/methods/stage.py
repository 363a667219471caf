"""Alternating training (Algorithm 2). Pre-training, hardening and audits are all such stages."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.learners.base import Clock
from jromance.learners.q_learning import Coach
from jromance.methods.base import Method
from jromance.rollout import PAPERS_BALL, Ball, Rollout, RolloutParams, RolloutState
from jromance.settings.stages import StageSettings
from jromance.utils.types import Metrics
from jromance_envs import Env

TOTALS = ("episodes", "rewards", "updates", "extra_steps")
"""Metrics that are sums over a generation. Extra steps are those played outside its turns."""


class StageState(NamedTuple):
    coach: Any
    method: Any
    games: RolloutState
    first_params: Any
    """The team as the stage found it."""


@dataclass(frozen=True)
class Stage:
    """A generation is some attacker turns, then some team turns.

    Every turn advances the same games. So all methods play the same number of steps and give the
    team the same number of updates, whether or not anyone uses the attacker turns.
    """

    name: str
    env: Env
    coach: Coach
    method: Method
    budget: int
    settings: StageSettings
    attacker_turns: int
    team_turns: int
    radius: float = 0.0
    ball: Ball = PAPERS_BALL

    @property
    def rollout(self) -> Rollout:
        return Rollout(self.env, self.coach.policy, self.method.attack, self.ball)

    @property
    def section(self) -> str:
        """Where its settings stand."""
        return "obs_search" if self.name == "search-obs" else self.name

    @property
    def turns(self) -> int:
        return self.attacker_turns + self.team_turns

    @property
    def generation_steps(self) -> int:
        return self.turns * self.settings.envs * self.settings.window

    @property
    def generations(self) -> int:
        return math.ceil(self.settings.steps / self.generation_steps)

    def init(self, params: Any, key: Array) -> StageState:
        method_key, games_key = jax.random.split(key)
        method = self.method.init(method_key)
        sides = self._sides(params, method, self._clock(jnp.int32(0), jnp.int32(0)))
        shape = (self.method.size, self.settings.envs // self.method.size)
        games = self.rollout.start_many(sides, games_key, shape)
        _, windows = jax.eval_shape(
            lambda: self.rollout.collect(sides, games, key, self.settings.window)
        )
        return StageState(self.coach.init(params, windows), method, games, params)

    def generation(self, state: StageState, key: Array, index: Array) -> tuple[StageState, Metrics]:
        """Play generation `index`, counted from 0."""
        progress = index / self.generations
        select_key, turns_key, conclude_key = jax.random.split(key, 3)

        def play_turn(state: StageState, turn: Array) -> tuple[StageState, tuple[Metrics, ...]]:
            play_key, method_key, coach_key = jax.random.split(
                jax.random.fold_in(turns_key, turn), 3
            )
            clock = self._clock(index, turn)
            sides = self._sides(self.coach.params(state.coach), state.method, clock)
            games, windows = self.rollout.collect(
                sides, state.games, play_key, self.settings.window
            )
            method = self.method.remember(state.method, windows, clock)
            method, method_metrics = self.method.improve(method, method_key, clock)
            is_teams = ~clock.is_attackers
            coach = self.coach.remember(
                state.coach, windows, is_teams | self.method.shares_attacker_turns
            )
            coach, coach_metrics = self.coach.improve(coach, coach_key, clock)
            step = windows.frames.timestep
            totals = {"episodes": step.done[:-1].sum(), "rewards": step.reward[1:].sum()}
            totals["updates"] = coach_metrics.pop("updates", jnp.int32(0))
            state = state._replace(coach=coach, method=method, games=games)
            return state, (method_metrics, coach_metrics, totals)

        state = state._replace(method=self.method.select(state.method, select_key, progress))
        state, by_turn = jax.lax.scan(play_turn, state, jnp.arange(self.turns))
        params = self.coach.params(state.coach)
        method, metrics = self.method.conclude(state.method, params, conclude_key, progress)
        for sums, turns in zip(by_turn, (self.attacker_turns, self.team_turns), strict=False):
            metrics |= {name: values.sum() / turns for name, values in sums.items()}
        metrics |= {name: values.sum() for name, values in by_turn[-1].items()}
        metrics.setdefault("extra_steps", jnp.int32(0))
        return state._replace(method=method), metrics

    def _clock(self, generation: Array, turn: Array) -> Clock:
        return Clock(
            generation=generation,
            progress=generation / self.generations,
            turn=turn,
            is_attackers=turn < self.attacker_turns,
            attacker_turn=generation * self.attacker_turns + turn,
            team_turn=generation * self.team_turns + turn - self.attacker_turns,
        )

    def _sides(self, params: Any, method: Any, clock: Clock) -> RolloutParams:
        steps = (clock.generation + clock.turn / self.turns) * self.generation_steps
        team, attackers = (
            self.coach.policy_params(params, steps),
            self.method.attackers(method, clock),
        )
        return RolloutParams(team, attackers, jnp.int32(self.budget), self.radius)
