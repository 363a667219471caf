"""How robust a frozen team is: the suite of attacks, and its worst cases."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jromance.defense.module import DefendedTeam
from jromance.evaluation.suite import members
from jromance.loading.attacks import Attacks, attack_ids, identities
from jromance.loading.defense import load_defense
from jromance.loading.environments import with_former_options
from jromance.loading.several import Labels, Lineup
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.methods.schedule import audit_stages
from jromance.settings.resolution import read_given, resolve, usable
from jromance.settings.schema import AuditSettings
from jromance.settings.several import split_limits
from jromance.settings.values import flatten, known_to, validate
from jromance.storage.folder import former_defaults, new_path, require_room_for_runs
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
    team: TeamLike | Sequence[TeamLike],
    *,
    attacks: Attacks = (),
    defense: PathLike | bool = False,
    quick: bool = False,
    label: Labels = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    memory: float | None = None,
    quiet: bool = False,
    **given: Setting,
) -> Run | list[Run]:
    """Play the suite against each seed of `team`, and find the limits at which it breaks.

    `team`, `defense`, `label` and any further `attacks` are as in `evaluate`, and the other
    arguments as in `train`. `quick` is short for that preset. The environment and the limits
    default to the team's. Several teams, budgets or radii give a list of audits, in folders
    under `out`.
    """
    if quick and str(given.setdefault("preset", "quick")).lower() != "quick":
        raise InputError(f"quick is a preset itself, so it cannot go with preset {given['preset']}")
    options = Options(track, checkpoint_seconds, memory, quiet)
    first, lists = split_limits(flatten(given))
    values = named(read_given(AuditSettings, config, first))
    variations, lineup = _variations(values, lists), Lineup.of(team, attacks, label)
    if is_single := lineup.is_single and not lists:
        folders: list[Any] = [out]
    else:
        root = new_path("audits") if out is None else require_room_for_runs(out)
        folders = [root] if lineup.is_single else lineup.folders(root)
    teams = lineup.load(
        values if not is_single else with_former_options(values, former_defaults(out))
    )
    plans = {}
    for one, entry, folder in zip(teams, lineup.entries, folders, strict=True):
        further = lineup.attacks_for(one, attacks)
        for name, own in variations.items():
            place = folder / name if name else folder
            plans[place] = plan_audit(one, further, own, place, defense, entry.label)
    runs = [launch({place: plan.begun_now()}, options)[0] for place, plan in plans.items()]
    return runs[0] if is_single else runs


def _variations(values: Values, lists: Mapping[str, list[float]]) -> dict[str, Values]:
    """By its folder's name, each audit's settings. A further limit repeats only its own kind."""
    validate(AuditSettings, values)
    found = {",".join(f"{name}={own[0]:.12g}" for name, own in lists.items()): values}
    for name, kind in (("budget", "actions"), ("radius", "observations")):
        for limit in lists.get(name, [])[1:]:
            own = usable(AuditSettings, values | {name: limit, "kind": kind})
            found[f"{name}={limit:.12g}"] = own
    return found


def plan_audit(
    one: LoadedTeam,
    attacks: Attacks,
    given: Values,
    out: PathLike | None = None,
    defense: PathLike | bool = False,
    label: str | None = None,
) -> Plan:
    """Load and check all that an audit needs."""
    former = former_defaults(out)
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
        label=label,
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
