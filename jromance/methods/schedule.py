"""The stages of a run and of an audit."""

from collections.abc import Callable, Sequence
from typing import Any

from jromance.attacks.base import NO_ATTACK, Attack
from jromance.learners.base import Frozen, Learner, with_setup
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.methods.fixed import Fixed
from jromance.methods.stage import Stage
from jromance.networks.team import Team
from jromance.rollout import Ball
from jromance.settings.kinds import Kind
from jromance.settings.parts import method_spec
from jromance.settings.schema import AuditSettings, RunSettings
from jromance.settings.values import replaced
from jromance.utils.types import Values
from jromance_envs import Env

RETURN_SCALE = "return_scale"
"""Among the traced values, a measured one that takes the place of the spec's."""
SEARCH_STAGES: dict[Kind, str] = {"actions": "search", "observations": "search-obs"}


def training_stages(
    env: Env,
    learner: Learner,
    make_method: Callable[[MethodSetup], Method],
    attacks: Sequence[tuple[Attack, AttackerSet | None]],
    swept: Values,
) -> list[Stage]:
    """Pre-training, unless there is a team to start from, then hardening.

    `swept` are traced values that take the place of those in the learner's settings.
    """
    given = learner.setup.settings
    settings, scale = _with_traced(given, env, swept)
    pretrain, harden, stages = settings.pretrain, settings.harden, []
    if settings.init is None and pretrain.steps:
        sides = with_setup(learner, settings=settings, stage=pretrain), Fixed(NO_ATTACK)
        stages.append(Stage("pretrain", env, *sides, 0, pretrain, 0, pretrain.team_turns))
    if harden.steps:
        team = with_setup(learner, settings=settings, stage=harden)
        method = make_method(MethodSetup(env, team, settings, harden, scale, attacks, given.budget))
        team = with_setup(team, methods_regularizer=method.regularizer)
        has_turns = "harden.attacker_turns" not in method_spec(settings.method).unused
        turns, ball = (harden.attacker_turns * has_turns, harden.team_turns), Ball.of(settings)
        stages.append(
            Stage(
                "harden", env, team, method, settings.budget, harden, *turns, settings.radius, ball
            )
        )
    return stages


def audit_stages(
    env: Env, team: Team, given: AuditSettings, kinds: Sequence[Kind], traced: Values
) -> list[Stage]:
    """Methods' attacker turns alone. For ROMANCE that is Algorithm 1, the paper's EGA."""
    (settings, scale), stages = _with_traced(given, env, traced), []
    for kind in kinds:
        if (name := settings.methods[kind]) != "random":  # Which has nothing to learn.
            search = settings.search_for(kind)
            method = MethodSetup(env, team, settings, search, scale, (), given.budget).build(name)
            sides, turns = (env, Frozen(team.policy), method), (search.attacker_turns, 0)
            stages.append(
                Stage(
                    SEARCH_STAGES[kind],
                    *sides,
                    settings.budget,
                    search,
                    *turns,
                    settings.radius,
                    Ball.of(settings),
                )
            )
    return stages


def _with_traced[RunSettingsT: RunSettings](
    settings: RunSettingsT, env: Env, traced: Values
) -> tuple[RunSettingsT, Any]:
    """The settings and the scale of returns, with traced values in place."""
    own = {name: value for name, value in traced.items() if name != RETURN_SCALE}
    return replaced(settings, own), traced.get(RETURN_SCALE, env.spec.return_scale)
