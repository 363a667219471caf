"""Alternating training (Algorithm 2). Pre-training, hardening and audits are all such stages."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jromance.attacks.base import NO_ATTACK
from jromance.learners.base import Clock, Frozen, Learner
from jromance.learners.batch import Batch
from jromance.methods.base import Method, Turn
from jromance.rollout import PAPERS_BALL, Ball, Rollout, RolloutParams
from jromance.settings.stages import StageSettings
from jromance.utils.types import Metrics, Params, State
from jromance_envs import Env

TOTALS = ("episodes", "rewards", "updates", "extra_steps")
"""Metrics that are sums over a generation. Extra steps are those played outside its turns."""


class StageState(NamedTuple):
    """All that a stage carries from turn to turn. Its fields are the keys of a checkpoint."""

    coach: State
    """The learner's."""
    method: State
    games: State
    first_params: Params
    """The team as the stage found it."""
    average: Params = None
    """A running mean of the team's weights, if the stage keeps one."""


@dataclass(frozen=True)
class Stage:
    """A generation is some attacker turns, then some team turns.

    Every turn advances the same games. So all methods play the same number of steps and give the
    team the same number of updates, whether or not anyone uses the attacker turns.
    """

    name: str
    env: Env
    learner: Learner | Frozen
    method: Method
    budget: Array | int
    settings: StageSettings
    attacker_turns: int
    team_turns: int
    radius: Array | float = 0.0
    ball: Ball = PAPERS_BALL

    @property
    def section(self) -> str:
        """Where its settings stand."""
        return "obs_search" if self.name == "search-obs" else self.name

    @property
    def turns(self) -> int:
        """The turns of a generation."""
        return self.attacker_turns + self.team_turns

    @property
    def generation_steps(self) -> int:
        """The steps that a seed plays in a generation."""
        return self.turns * self.settings.envs * self.settings.window

    @property
    def generations(self) -> int:
        """The generations that it takes to reach the stage's steps."""
        return math.ceil(self.settings.steps / self.generation_steps)

    def init(self, params: Params, key: Array) -> StageState:
        """The state before the first generation, for a team with these params."""
        method_key, games_key = jax.random.split(key)
        method, turn = self.method.init(method_key), self.turn(params, jnp.int32(0), jnp.int32(0))
        games = self.method.start_games(method, turn, games_key)
        example = jax.eval_shape(
            lambda: Batch.of(self.method.play_turn(method, games, turn, key)[1])
        )
        average = params if self._averaging else None
        return StageState(self.learner.init(params, example), method, games, params, average)

    def team(self, state: StageState) -> Params:
        """The team that is tested and saved."""
        return state.average if self._averaging else self.learner.params(state.coach)

    def restart(self, state: StageState, key: Array) -> StageState:
        """The same state, with new games."""
        turn = self.turn(self.learner.params(state.coach), jnp.int32(0), jnp.int32(0))
        return state._replace(games=self.method.start_games(state.method, turn, key))

    def generation(self, state: StageState, key: Array, index: Array) -> tuple[StageState, Metrics]:
        """Play generation `index`, counted from 0."""
        progress = index / self.generations
        select_key, turns_key, conclude_key = jax.random.split(key, 3)

        def play_turn(state: StageState, number: Array) -> tuple[StageState, tuple[Metrics, ...]]:
            play_key, method_key, team_key = jax.random.split(
                jax.random.fold_in(turns_key, number), 3
            )
            turn = self.turn(self.learner.params(state.coach), index, number)
            games, windows = self.method.play_turn(state.method, state.games, turn, play_key)
            method, method_metrics = self.method.update(
                state.method, windows, method_key, turn.clock
            )
            batch = Batch.of(windows)
            coach, team_metrics = self._learn(state.coach, batch, team_key, turn.clock)
            step = batch.outcomes
            totals = {"episodes": step.done[:-1].sum(), "rewards": step.reward[1:].sum()}
            totals["updates"] = team_metrics.pop("updates")
            state = state._replace(coach=coach, method=method, games=games)
            return state, (method_metrics, team_metrics, totals)

        state = state._replace(method=self.method.select(state.method, select_key, progress))
        state, by_turn = jax.lax.scan(play_turn, state, jnp.arange(self.turns))
        params = self.learner.params(state.coach)
        method, metrics = self.method.conclude(state.method, params, conclude_key, progress)
        own_turns = np.s_[: self.attacker_turns], np.s_[self.attacker_turns :]
        for logs, turns in zip(by_turn, own_turns, strict=False):
            metrics |= {name: values[turns].mean() for name, values in logs.items()}
        metrics |= {name: values.sum() for name, values in by_turn[-1].items()}
        metrics.setdefault("extra_steps", jnp.int32(0))
        if self._averaging:
            # Early on the span is shorter, so that the mean does not lag behind a fast start.
            rate = jnp.minimum(1 / (self._averaging * (index + 1)), 1)
            state = state._replace(average=optax.incremental_update(params, state.average, rate))
        return state._replace(method=method), metrics

    @property
    def _averaging(self) -> float:
        return getattr(self.settings, "averaging", 0.0)

    def turn(self, params: Params, generation: Array, number: Array) -> Turn:
        """That turn of that generation, for a team with these params."""
        clock = Clock(
            generation=generation,
            progress=generation / self.generations,
            turn=number,
            is_attackers=number < self.attacker_turns,
            attacker_turn=generation * self.attacker_turns + number,
            team_turn=generation * self.team_turns + number - self.attacker_turns,
        )
        steps = (generation + number / self.turns) * self.generation_steps
        team = self.learner.behaviour_params(params, steps)
        rollout = Rollout(self.env, self.learner.behaviour_policy, NO_ATTACK, self.ball)
        sides = RolloutParams(team, None, jnp.int32(self.budget), self.radius)
        return Turn(rollout, sides, self.settings.envs, self.settings.window, clock)

    def _learn(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        """The team remembers every turn, but is updated only in its own."""
        if isinstance(learner := self.learner, Frozen):
            return state, {"updates": jnp.int32(0)}
        is_wanted = ~clock.is_attackers | self.method.shares_attacker_turns
        state = learner.remember(state, batch, is_wanted)

        @functools.partial(jax.jit, inline=True)  # So that it is traced once.
        def update() -> tuple[State, Metrics]:
            after, metrics = learner.update(state, batch, key, clock)
            return after, {"updates": jnp.int32(1)} | metrics

        if not self.attacker_turns:
            return update()
        zeros = jax.tree.map(jnp.zeros_like, update.eval_shape()[1])
        return jax.lax.cond(clock.is_attackers, lambda: (state, zeros), update)
