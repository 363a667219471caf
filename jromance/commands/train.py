"""Pre-training and hardening a team."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import jax

from jromance.attacks.base import NO_ATTACK, Attack
from jromance.evaluation.evaluator import Opponent
from jromance.evaluation.preparation import needs_preparing
from jromance.learners.team import Team
from jromance.loading.attacks import AttackFinder, attack_ids, identities, met_in_training
from jromance.loading.environments import make_env, with_former_options
from jromance.loading.start import Start
from jromance.loading.user_code import named
from jromance.methods.catalog import training_stages
from jromance.settings.presets import Values
from jromance.settings.resolution import read_given, resolve
from jromance.settings.schema import Kind, TrainSettings
from jromance.settings.values import known_to, validate
from jromance.storage.folder import former_defaults
from jromance.storage.results import Run
from jromance.training.launch import Options, launch
from jromance.training.plan import Plan
from jromance.training.team_callback import TeamCallback
from jromance.utils.errors import InputError
from jromance.utils.jit import jit
from jromance.utils.keys import seed_keys
from jromance.utils.paths import PathLike, as_text, user_path
from jromance_envs import HostedEnv


def train(
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    memory: float | None = None,
    quiet: bool = False,
    **given: Any,
) -> Run:
    """Pre-train a team and harden it, or resume doing so in `out`.

    `given` are settings, such as `env="smax/3m", seeds=3, harden={"steps": 2e6}`. They
    override those in the TOML file `config`. `memory` is the GB that a device may use.
    """
    plan = plan_training(read_given(TrainSettings, config, given), out)
    return launch({out: plan}, Options(track, checkpoint_seconds, memory, quiet))[0]


def plan_training(given: Values, out: PathLike | None = None) -> Plan:
    former = former_defaults(out)
    given = with_former_options(named(given), former)
    given.pop("attack_kind", None)  # The attack itself says.
    chosen = validate(TrainSettings, given)
    start = Start.load(chosen.init, out) if chosen.init is not None else None
    made = start.saved.make_env(given) if start else make_env(given, {"env": chosen.env})
    env, given, inherited = made.env, given | made.values, known_to(TrainSettings, former)
    if start:
        _, start_params = start.saved.team(env)
        given |= {"init": as_text(os.path.realpath(user_path(given["init"])))}
        inherited |= start.inherited(given)
    settings = resolve(TrainSettings, given, inherited)
    team = Team(env.spec, settings.learner, settings.team)
    finder = AttackFinder(
        made, team, list(settings.methods), familiar=met_in_training(settings.model_dump())
    )
    if settings.method == "wall" and isinstance(env, HostedEnv):
        raise InputError("wall needs a simulator, and the real game cannot be branched")
    met = finder.find(settings.attack or (["wolfpack"] if settings.method == "wall" else []))
    attack = _fixed_attack(met) if settings.attack else NO_ATTACK
    kinds: list[Kind] = attack.kinds or list(settings.methods)
    if attack.uses_radius:
        settings = resolve(TrainSettings, given, inherited | {"attack_kind": "observations"})
    seeds = list(range(settings.first_seed, settings.first_seed + settings.seeds))
    if start:
        start.require_networks(settings)
        start.for_seeds(start_params, seeds)  # Refuses a seed that has no team.

    def params_for(seeds: list[int]) -> Any:
        if start and "learner" in start.saved.values:
            return start.for_seeds(start_params, seeds)
        new = jax.device_get(jit(jax.vmap(team.init_params))(seed_keys(seeds, "team")))
        # A checkpoint may come with no mixer.
        return new | {"agent": start.for_seeds(start_params, seeds)["agent"]} if start else new

    log_attacks = dataclasses.replace(finder, kinds=kinds[-1:]).find(settings.log.attack or [])
    plan = Plan(
        kind="train",
        title=f"{settings.method} {settings.learner}",
        settings=settings,
        seeds=seeds,
        env=env,
        team=team,
        build=functools.partial(training_stages, env, team, settings, attack),
        params_for=params_for,
        callback=TeamCallback,
        opponents=finder.usual(kinds) | met,
        first_steps=start.steps if start else 0,
        team_digest=start.digest if start else None,
        first_extra_steps=start.extra_steps(seeds) if start else {},
        further_attacks=identities(met | log_attacks),
        attack_ids=attack_ids(met),
        log_attack=next(iter(log_attacks.values()), None),
    )
    assert plan.stages  # Building them refuses settings that do not suit the environment.
    return plan


def _fixed_attack(found: dict[str, Opponent]) -> Attack:
    (name, opponent), *_ = found.items()
    if name == "wolfpack":
        raise InputError("Wolfpack must keep up with the team: train against it with --method wall")
    if needs_preparing(opponent):
        raise InputError(
            f"{name} is made for a frozen team; --attack takes one that needs no training"
        )
    if opponent.attacker_set is not None:
        raise InputError(
            f"{name} holds learned attackers; --attack takes one that needs no training"
        )
    return opponent.attack
