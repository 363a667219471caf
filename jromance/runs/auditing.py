"""How robust a frozen team is: fresh attackers of both kinds, and every fixed attack."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jromance.devices import take_rows
from jromance.errors import InputError, UnplayableError
from jromance.methods.catalog import audit_stages
from jromance.paths import PathLike
from jromance.runs.contestant import Contestant
from jromance.runs.environments import with_former_options
from jromance.runs.folder import former_defaults
from jromance.runs.launching import Options, launch
from jromance.runs.opponents import QUICK_ATTACKS, Attacks, attack_ids, identities
from jromance.runs.own import named
from jromance.runs.plan import Plan
from jromance.runs.results import FRESH, Run
from jromance.runs.search_log import SearchLog
from jromance.settings.presets import Values
from jromance.settings.reading import known_to, validate
from jromance.settings.resolving import read_given, resolve
from jromance.settings.schema import AuditSettings, Kind

STRONG_ATTACKS: dict[Kind, tuple[str, ...]] = {
    "actions": ("wolfpack", "traitor"),
    "observations": ("pgd",),
}


def audit(
    team: Any,
    *,
    attacks: Attacks = (),
    out: PathLike | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    memory: float | None = None,
    quiet: bool = False,
    **given: Any,
) -> Run:
    """Train attackers against each seed of `team`, and test it under them and the fixed attacks.

    `team` and any further `attacks` are as in `evaluate`, and the other arguments as in `train`.
    The environment and the limits default to the team's.
    """
    plan = plan_audit(team, attacks, named(read_given(AuditSettings, config, given)), out)
    return launch({out: plan}, Options(track, checkpoint_seconds, memory, quiet))[0]


def plan_audit(team: Any, attacks: Attacks, given: Values, out: PathLike | None = None) -> Plan:
    validate(AuditSettings, given)
    former = former_defaults(out)
    one = Contestant.load(team, with_former_options(given, former))
    inherited = one.usual_limits._asdict() | known_to(AuditSettings, former)
    settings = resolve(AuditSettings, given | one.made.values, inherited)
    finder = dataclasses.replace(one.finder, kinds=list(settings.methods))
    opponents, skipped = finder.find("none"), {}
    for name in (
        name for kind in settings.methods for name in QUICK_ATTACKS[kind] + STRONG_ATTACKS[kind]
    ):
        try:
            opponents |= finder.find(name)
        except UnplayableError as error:
            skipped[name] = str(error).partition(": ")[2]
    if reason := skipped.get("random"):  # Fresh attackers force the worst action too.
        if settings.kind == "actions":
            raise InputError(f"attacks on actions cannot be played: {reason}")
        skipped[FRESH["actions"]] = reason
    further = finder.find(attacks)
    kinds = [kind for kind in settings.methods if FRESH[kind] not in skipped]
    plan = Plan(
        kind="audit",
        title="audit",
        settings=settings,
        seeds=one.seeds,
        env=one.env,
        team=one.team,
        build=functools.partial(audit_stages, one.env, one.team, settings, kinds),
        params_for=lambda seeds: take_rows(one.params, np.searchsorted(one.seeds, seeds)),
        logbook=SearchLog,
        opponents=opponents | further,
        team_digest=one.digest,
        subject=one.subject,
        further_attacks=identities(
            {name: further[name] for name in further if name not in opponents}
        ),
        attack_ids=attack_ids(further),
        skipped=skipped,
    )
    _ = plan.stages  # Building them refuses settings that do not suit the environment.
    return plan
