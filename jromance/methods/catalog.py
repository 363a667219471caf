"""From settings to stages."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jromance.attacks.base import NO_ATTACK, Attack
from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.attacks.hybrid import HybridAttack
from jromance.attacks.learned import LearnedAttack, feature_size
from jromance.attacks.pool import PoolAttack, PoolParams
from jromance.attacks.wolfpack import Wolfpack
from jromance.learners.q_learning import Coach, QLearning
from jromance.learners.returns import Returns
from jromance.learners.team import AnyTeam, Team
from jromance.methods.base import Method
from jromance.methods.romance.evolution import Romance
from jromance.methods.romance.population import Population
from jromance.methods.romao.pool import Romao
from jromance.methods.romao.td3 import Td3
from jromance.methods.stage import Stage
from jromance.methods.wall import Wall
from jromance.rollout import Ball, Rollout
from jromance.settings.presets import Values
from jromance.settings.schema import AuditSettings, Kind, RunSettings, TrainSettings
from jromance.settings.stages import HardenSettings, SearchSettings
from jromance.settings.values import replaced
from jromance.utils.errors import InputError
from jromance_envs import Env

RETURN_SCALE = "return_scale"
"""Among the traced values, a measured one that takes the place of the spec's."""
RANDOM_ATTACKS = 0.1
"""The share of steps at which smoothing attacks by default: the paper's 0.02 for five agents."""


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a method is made from."""

    env: Env
    team: AnyTeam
    settings: RunSettings
    stage: HardenSettings | SearchSettings
    return_scale: Any
    attack: Attack = NO_ATTACK
    """The one that the method `fixed` trains against."""
    largest_budget: int | None = None
    """Given in a sweep, where the budget in `settings` is traced."""

    def returns(self, td_lambda: float) -> Returns:
        return Returns(self.settings.discount, td_lambda, self.settings.bootstrap_time_outs)

    def population(self, **changes: Any) -> Population:
        spec = self.env.spec
        settings = self.settings.attacker_for(spec.num_agents).model_copy(update=changes)
        smoothing = (
            RANDOM_ATTACKS / spec.num_agents if settings.smoothing == "auto" else settings.smoothing
        )
        if smoothing * (spec.num_agents + 1) >= 1:
            raise InputError(
                f"attacker.smoothing leaves no room for a policy over {spec.num_agents} agents; "
                f"set it well below {1 / (spec.num_agents + 1):.3g}"
            )
        attack = LearnedAttack.for_testing(spec.num_agents, settings)
        attack = dataclasses.replace(attack, smoothing=smoothing, exploration=settings.exploration)
        frames = self.rollout(attack).frame_shapes(None, self.stage.window + 1)
        returns = self.returns(settings.td_lambda)
        return Population(attack, settings, returns, self.return_scale, frames)

    def romance(self) -> Romance:
        population = self.population()
        return Romance(
            **vars(population),
            archive_settings=self.settings.archive,
            rollout=self.rollout(population.attack),
            budget=self.settings.budget,
            largest_budget=self.settings.budget
            if self.largest_budget is None
            else self.largest_budget,
        )

    def romao(self, **changes: Any) -> Romao:
        settings, stage = self.settings.obs_attacker.model_copy(update=changes), self.stage
        hybrid = HybridAttack.from_settings(self.env.spec, self.settings)
        attack = PoolAttack(hybrid, self.env.spec.num_agents)
        size = feature_size(self.env)
        row = jax.eval_shape(
            jax.vmap(lambda key: hybrid.init_params(key, size)),
            jax.random.split(jax.random.key(0), 1),
        )
        frames = self.rollout(attack).frame_shapes(
            PoolParams(row, *jnp.zeros(5)), stage.window + 1, stage.envs
        )
        td3 = Td3(hybrid, settings, self.returns(settings.td_lambda))
        return Romao(
            attack,
            settings,
            td3,
            self.return_scale,
            frames,
            stage.attacker_turns,
            meets_team=isinstance(stage, HardenSettings),
        )

    def wall(self) -> Wall:
        wolfpack = Wolfpack(self.team, self.env.spec.num_agents)
        return Wall(wolfpack, self.env, self.settings.budget, self.return_scale)

    def rollout(self, attack: Attack) -> Rollout:
        return Rollout(self.env, self.team.policy, attack, self.ball)

    @property
    def ball(self) -> Ball:
        return Ball(self.settings.norm, self.settings.victims)


METHODS: dict[str, Callable[[Setup], Method]] = {
    "vanilla": lambda setup: Method(NO_ATTACK),
    "random": lambda setup: Method(FIXED_ATTACKS["random"]),
    "rarl": lambda setup: setup.population(population=1, diversity_weight=0.0),
    "rap": lambda setup: setup.population(diversity_weight=0.0),
    "romance": Setup.romance,
    "wall": Setup.wall,
    "random-obs": lambda setup: Method(FIXED_ATTACKS["obs-mode2"]),
    "one-agent": lambda setup: setup.romao(pool_size=1),
    "romao": Setup.romao,
    "fixed": lambda setup: Method(setup.attack),
}
SEARCH_STAGES: dict[Kind, str] = {"actions": "search", "observations": "search-obs"}


def training_stages(
    env: Env, team: Team, settings: TrainSettings, attack: Attack, swept: Values
) -> list[Stage]:
    """Pre-training, unless there is a team to start from, then hardening.

    `swept` are traced values that take the place of those in `settings`.
    """
    scale = swept.get(RETURN_SCALE, env.spec.return_scale)
    swept = {name: value for name, value in swept.items() if name != RETURN_SCALE}
    largest_budget, settings = settings.budget, replaced(settings, swept)
    pretrain, harden = settings.pretrain, settings.harden
    setup = Setup(env, team, settings, harden, scale, attack, largest_budget)
    stages = []
    if settings.init is None and pretrain.steps:
        coach = QLearning(team, pretrain, setup.returns(pretrain.td_lambda))
        method = METHODS["vanilla"](setup)
        stages.append(Stage("pretrain", env, coach, method, 0, pretrain, 0, pretrain.team_turns))
    if harden.steps:
        coach = QLearning(team, harden, setup.returns(harden.td_lambda), harden.mixer_sees_budget)
        method = METHODS[settings.method](setup)
        turns = (harden.attacker_turns, harden.team_turns)
        budget = settings.budget * method.attack.uses_budget
        stages.append(
            Stage("harden", env, coach, method, budget, harden, *turns, settings.radius, setup.ball)
        )
    return stages


def audit_stages(
    env: Env, team: AnyTeam, settings: AuditSettings, kinds: Sequence[Kind], traced: Values
) -> list[Stage]:
    """Methods' attacker turns alone. For ROMANCE that is Algorithm 1, the paper's EGA."""
    stages, scale = [], traced.get(RETURN_SCALE, env.spec.return_scale)
    for kind in kinds:
        if (name := settings.methods[kind]) != "random":  # Which has nothing to learn.
            search = settings.search_for(kind)
            method = METHODS[name](setup := Setup(env, team, settings, search, scale))
            budget, turns = settings.budget * method.attack.uses_budget, (search.attacker_turns, 0)
            sides = env, Coach(team), method
            stages.append(
                Stage(
                    SEARCH_STAGES[kind], *sides, budget, search, *turns, settings.radius, setup.ball
                )
            )
    return stages
