"""The league: who shares the team's games, and a budget that keeps them hard."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jromance.attacks.pgd import HastyPgd
from jromance.attacks.schedules import Scheduled
from jromance.learners.base import Clock, Regularizer
from jromance.learners.q_learning import QLearning
from jromance.methods.base import Method, MethodSetup
from jromance.methods.composition import Extended, Extension, Mixture
from jromance.methods.fixed import Fixed
from jromance.methods.league.consistency import Consistency
from jromance.methods.league.evolution import MOST_ISLANDS, Evolution
from jromance.settings.presets import Q_TEMPERATURE
from jromance.settings.schema import TrainSettings
from jromance.utils.types import Metrics, Params

SETTLING_EPISODES = 2000
"""So many wins beyond the aim multiply the budget by e."""


class Pressure(NamedTuple):
    """How hard the team is pressed, and how it has fared against the plans in this generation."""

    level: Array
    """The budget in training, as a multiple of the run's."""
    successes: Array
    episodes: Array


class League(Extension):
    """Evolving plans attack the actions in most games, and gradients the observations in the rest.

    The plans' budget rises while the team mostly wins, since games that it cannot lose teach it
    nothing.
    """

    def __init__(self, setup: MethodSetup) -> None:
        assert isinstance(setup.settings, TrainSettings)
        self.run, self.settings, self.spec = setup.settings, setup.settings.league, setup.env.spec
        envs = setup.stage.envs
        planned = max(envs - round(self.settings.misleading * envs), 1)
        if MOST_ISLANDS < planned < envs:
            planned -= planned % MOST_ISLANDS  # Islands have equal shares of the games.
        misled, self.return_scale = envs - planned, setup.return_scale
        self.is_q_learning = isinstance(setup.team, QLearning)
        attack = Scheduled(self.spec.num_actions, self.settings.tournament)
        methods: list[Method] = [
            Evolution(attack, self.spec, planned, self.settings.plans),
            *[Fixed(HastyPgd())] * (misled > 0),
        ]
        super().__init__(Mixture(methods, [planned, misled][: len(methods)]))

    @property
    def regularizer(self) -> Regularizer | None:
        # PPO trains at temperature 1, whatever it plays at.
        run, weight = self.run, self.settings.consistency_weight
        temperature = (run.team.temperature or Q_TEMPERATURE) if self.is_q_learning else 1
        return Consistency(run.radius, run.norm, weight, temperature) if weight else None

    @property
    def uses_return_scale(self) -> bool:
        return not self.spec.can_win

    def init_own(self, key: Array) -> Pressure:
        return Pressure(jnp.float32(1), jnp.float32(0), jnp.int32(0))

    def limits(self, state: Extended, budget: Array, radius: Array) -> tuple[Array, Array]:
        return jnp.round(budget * state.own.level), radius

    def update(
        self, state: Extended, windows: Any, key: Array, clock: Clock
    ) -> tuple[Extended, Metrics]:
        """In a game without wins, a success is the return of a good episode."""
        state, metrics = super().update(state, windows, key, clock)
        steps, own = windows[0].frames.timestep, state.own
        gains = steps.won if self.spec.can_win else steps.reward / self.return_scale
        successes, episodes = gains[1:].sum(), steps.done[1:].sum()
        surplus = successes - self.settings.win_rate * episodes
        level = (own.level * jnp.exp(surplus / SETTLING_EPISODES)).clip(
            1, self.settings.most_budgets
        )
        own = Pressure(level, own.successes + successes, own.episodes + episodes)
        return state._replace(own=own), metrics

    def conclude(
        self, state: Extended, team: Params, key: Array, progress: Array
    ) -> tuple[Extended, Metrics]:
        level, successes, episodes = state.own
        metrics = {
            "budget": self.run.budget * level,
            "success_rate": successes / jnp.maximum(episodes, 1),
        }
        return state._replace(own=self.init_own(key)._replace(level=level)), metrics
