"""From settings to stages."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jromance.attacks.base import Attack
from jromance.attacks.learned import LearnedAttack
from jromance.attacks.random import RandomAttack
from jromance.errors import InputError
from jromance.learners.returns import Returns
from jromance.learners.team import Team
from jromance.methods.base import Method
from jromance.methods.coaching import Coach, QLearning
from jromance.methods.population import Population
from jromance.methods.romance import Romance
from jromance.methods.stage import Stage
from jromance.rollout import Arena, Sides
from jromance.settings.schema import AuditSettings, RunSettings, TrainSettings
from jromance_envs import Env


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a method is made from."""

    env: Env
    team: Team
    settings: RunSettings
    window: int

    def returns(self, td_lambda: float) -> Returns:
        return Returns(self.settings.discount, td_lambda, self.settings.bootstrap_time_outs)

    def population(self, **changes: Any) -> Population:
        settings, spec = self.settings.attacker.model_copy(update=changes), self.env.spec
        if settings.smoothing * (spec.num_agents + 1) >= 1:
            raise InputError(
                f"attacker.smoothing leaves no room for a policy over {spec.num_agents} agents; "
                f"set it well below {1 / (spec.num_agents + 1):.3g}"
            )
        attack = LearnedAttack.for_testing(spec.num_agents, settings)
        attack = dataclasses.replace(
            attack, smoothing=settings.smoothing, exploration=settings.exploration
        )
        start = jax.vmap(Arena(self.env, self.team.policy, attack).start, (None, 0))
        keys = jax.random.split(jax.random.key(0), self.window + 1)
        frames = jax.eval_shape(start, Sides(None, None, jnp.int32(0)), keys).frame
        returns = self.returns(settings.td_lambda)
        return Population(attack, settings, returns, spec.return_scale, frames)

    def romance(self) -> Romance:
        population = self.population()
        return Romance(
            **vars(population),
            archive_settings=self.settings.archive,
            arena=Arena(self.env, self.team.policy, population.attack),
            budget=self.settings.budget,
        )


METHODS: dict[str, Callable[[Setup], Method]] = {
    "vanilla": lambda setup: Method(Attack()),
    "random": lambda setup: Method(RandomAttack()),
    "rarl": lambda setup: setup.population(population=1, diversity_weight=0.0),
    "rap": lambda setup: setup.population(diversity_weight=0.0),
    "romance": Setup.romance,
}


def training_stages(env: Env, team: Team, settings: TrainSettings) -> list[Stage]:
    """Pre-training, unless there is a team to start from, then hardening."""
    pretrain, harden = settings.pretrain, settings.harden
    setup = Setup(env, team, settings, harden.window)
    stages = []
    if settings.init is None and pretrain.steps:
        coach = QLearning(team, pretrain, setup.returns(pretrain.td_lambda))
        method = METHODS["vanilla"](setup)
        stages.append(Stage("pretrain", env, coach, method, 0, pretrain, 0, pretrain.team_turns))
    if harden.steps:
        coach = QLearning(team, harden, setup.returns(harden.td_lambda), harden.mixer_sees_budget)
        method = METHODS[settings.method](setup)
        budget = 0 if settings.method == "vanilla" else settings.budget
        turns = (harden.attacker_turns, harden.team_turns)
        stages.append(Stage("harden", env, coach, method, budget, harden, *turns))
    return stages


def audit_stage(env: Env, team: Team, settings: AuditSettings) -> Stage:
    """Algorithm 1 alone, the paper's EGA."""
    search = settings.search
    method = Setup(env, team, settings, search.window).romance()
    return Stage(
        "search", env, Coach(team), method, settings.budget, search, search.attacker_turns, 0
    )
