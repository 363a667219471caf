"""How robust a frozen team is: the suite of attacks, and its worst cases."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jromance.defense.module import DefendedTeam
from jromance.evaluation.suite import members
from jromance.loading.attacks import Attacks, attack_ids, identities
from jromance.loading.defense import load_defense
from jromance.loading.environments import with_former_options
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.methods.schedule import audit_stages
from jromance.settings.resolution import read_given, resolve
from jromance.settings.schema import AuditSettings
from jromance.settings.values import known_to, validate
from jromance.storage.folder import former_defaults
from jromance.storage.results import FRESH, Run
from jromance.training.launch import Options, launch
from jromance.training.plan import Plan
from jromance.training.search_callback import SearchCallback
from jromance.utils.devices import take_rows
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike
from jromance.utils.types import Setting, TeamLike, Values
from jromance_envs import HostedEnv


def audit(
    team: TeamLike,
    *,
    attacks: Attacks = (),
    defense: PathLike | bool = False,
    quick: bool = False,
    out: PathLike | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    memory: float | None = None,
    quiet: bool = False,
    **given: Setting,
) -> Run:
    """Play the suite against each seed of `team`, and find the limits at which it breaks.

    `team`, `defense` and any further `attacks` are as in `evaluate`, and the other arguments as in
    `train`. `quick` is short for that preset. The environment and the limits default to the team's.
    """
    if quick and str(given.setdefault("preset", "quick")).lower() != "quick":
        raise InputError(f"quick is a preset itself, so it cannot go with preset {given['preset']}")
    plan = plan_audit(team, attacks, named(read_given(AuditSettings, config, given)), out, defense)
    return launch({out: plan}, Options(track, checkpoint_seconds, memory, quiet))[0]


def plan_audit(
    team: TeamLike,
    attacks: Attacks,
    given: Values,
    out: PathLike | None = None,
    defense: PathLike | bool = False,
) -> Plan:
    """Load and check all that an audit needs."""
    validate(AuditSettings, given)
    former = former_defaults(out)
    one = LoadedTeam.load(team, with_former_options(given, former))
    inherited = one.usual_limits._asdict() | known_to(AuditSettings, former)
    if isinstance(one.env, HostedEnv) and one.env.simulator is None:
        inherited["in_simulator"] = False
    settings = resolve(AuditSettings, given | one.made.values, inherited)
    finder = dataclasses.replace(one.finder, kinds=list(settings.methods))
    opponents, skipped = finder.playable(members(settings))
    opponents |= one.own_attackers(finder.kinds)
    kinds = [] if settings.preset == "quick" else list(settings.methods)
    if "random" in skipped and kinds:  # Fresh attackers force the worst action too.
        skipped[FRESH["actions"]] = skipped["random"]
        kinds.remove("actions")
    further, defended = finder.find(attacks), load_defense(one, defense) if defense else None
    played = (
        DefendedTeam(defended.policy, one.team, defended.policy.defense) if defended else one.team
    )
    params = defended.params if defended else one.params
    simulator = (
        one.env.simulator if isinstance(one.env, HostedEnv) and settings.in_simulator else None
    )
    plan = Plan(
        kind="audit",
        title="audit",
        settings=settings,
        seeds=one.seeds,
        env=one.env,
        team=played,
        build=functools.partial(audit_stages, simulator or one.env, played, settings, kinds),
        params_for=lambda seeds: take_rows(params, np.searchsorted(one.seeds, seeds)),
        callback=SearchCallback,
        opponents=opponents | further,
        team_digest=one.digest,
        subject=defended.subject if defended else one.subject,
        further_attacks=identities(
            {name: further[name] for name in further if name not in opponents}
        ),
        attack_ids=attack_ids(further),
        defense_digest=defended.digest if defended else "",
        skipped=skipped,
    )
    _ = plan.stages  # Building them refuses settings that do not suit the environment.
    return plan
