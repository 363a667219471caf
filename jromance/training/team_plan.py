"""From settings to the plan of a training run."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace

import jax

from jromance.attacks.base import Attack
from jromance.attacks.learning import LearningAttack
from jromance.evaluation.evaluator import Opponent
from jromance.evaluation.preparation import needs_preparing
from jromance.learners.base import Learner, with_setup
from jromance.loading.attacks import AttackFinder, attack_ids, identities, met_in_training
from jromance.loading.environments import MadeEnv, make_env, with_former_options
from jromance.loading.part_contracts import check_learner, check_method, check_network, check_stage
from jromance.loading.parts import built_in_base, make_learner, method_maker, users_parts
from jromance.loading.start import Start
from jromance.loading.user_code import named
from jromance.methods.base import AttackerSet, MethodSetup
from jromance.methods.schedule import training_stages
from jromance.settings.kinds import Kind
from jromance.settings.resolution import resolve
from jromance.settings.schema import RECORDED, TrainSettings
from jromance.settings.values import flatten, known_to, validate
from jromance.storage.folder import checked_label, former_defaults
from jromance.training.plan import Plan
from jromance.training.team_callback import TeamCallback
from jromance.utils.code_digest import code_digest
from jromance.utils.devices import take_rows
from jromance.utils.errors import InputError
from jromance.utils.keys import seed_keys
from jromance.utils.paths import PathLike, as_text, user_path
from jromance.utils.programs import Program
from jromance.utils.types import Params, Values


def plan_training(given: Values, out: PathLike | None = None, label: str | None = None) -> Plan:
    """Load and check all that `given` names. `out` may hold the run, from an earlier release."""
    made, start, given, inherited = _inputs(given, out)
    env, settings = made.env, resolve(TrainSettings, given, inherited)
    seeds = list(range(settings.first_seed, settings.first_seed + settings.seeds))
    parts, team = users_parts(settings), make_learner(env.spec, settings, is_regularized=True)
    if "network" in parts:
        check_network(team)
    if parts:
        check_learner(team)
    params_for = _first_params(team, start, seeds)
    both: list[Kind] = ["actions", "observations"]
    finder = AttackFinder(made, team, both, familiar=met_in_training(settings.model_dump()))
    met = finder.find(settings.attacks)
    attacks = [_for_training(name, opponent) for name, opponent in met.items()]
    make_method, kinds = method_maker(settings), list(settings.methods)
    if attacks or "method" in parts:  # Only the method itself can say what it attacks.
        setup = MethodSetup(env, team, settings, settings.harden, env.spec.return_scale, attacks)
        check_method(method := make_method(setup), settings.harden.envs)
        if "observations" in (kinds := method.kinds or kinds):
            inherited["attack_kind"] = "both" if kinds[1:] else "observations"
            settings = resolve(TrainSettings, given, inherited)
            team = with_setup(team, settings=settings, stage=settings.harden)
    build = functools.partial(training_stages, env, team, make_method, attacks)
    usual = finder.usual(kinds)
    met = finder.find([name for name in finder.familiar if name not in usual | met]) | met
    log_attacks = replace(finder, kinds=kinds[-1:]).find(settings.log.attack or [])
    plan = Plan(
        kind="train",
        title=f"{settings.method} {settings.learner}",
        label=checked_label(label),
        settings=settings,
        seeds=seeds,
        env=env,
        team=team,
        build=build,
        params_for=params_for,
        callback=TeamCallback,
        opponents=usual | met,
        further_attacks=identities(met | log_attacks),
        attack_ids=attack_ids(met),
        first_steps=start.steps if start else 0,
        team_digest=start.digest if start else None,
        first_extra_steps=start.extra_steps(seeds) if start else {},
        lineage=start.lineage if start else {},
        log_attack=next(iter(log_attacks.values()), None),
        part_ids={name: code_digest(part.thing) for name, part in parts.items()},
    )
    last = plan.stages[-1]  # Building them refuses settings that do not suit the environment.
    if parts:
        check_stage(last)
    return plan


def _inputs(given: Values, out: PathLike | None) -> tuple[MadeEnv, Start | None, Values, Values]:
    """The game, any starting team, `given` with all options spelt out, and what is inherited."""
    former = former_defaults(out)
    given = with_former_options(named(given), former)
    given = {name: value for name, value in given.items() if name not in RECORDED}
    chosen = validate(TrainSettings, given)
    if chosen.hardware == "auto":  # A run that has begun keeps its own, wherever it goes on.
        at_hand = "cpu" if jax.default_backend() == "cpu" else "gpu"
        given["hardware"] = former.get("hardware", at_hand)
    start = Start.load(chosen.init, out) if chosen.init is not None else None
    made = start.saved.make_env(given) if start else make_env(given, {"env": chosen.env})
    given, inherited = given | made.values, known_to(TrainSettings, former)
    if start:
        start = start.in_game(made)
        given |= {"init": as_text(os.path.realpath(user_path(given["init"])))}
        inherited |= start.inherited(given)
    parts = users_parts(validate(TrainSettings, inherited | given))
    for name, part in parts.items():
        given |= flatten(part.options, f"{name}_options.")
    if "learner" in parts and (base := built_in_base(parts["learner"].thing)):
        inherited["learner_base"] = base
    return made, start, given, inherited


def _first_params(
    team: Learner, start: Start | None, seeds: list[int]
) -> Callable[[list[int]], Params]:
    """The function that gives some of these seeds the weights that they start from."""

    def new(seeds: list[int]) -> Params:
        program = Program(jax.vmap(team.init_params), team, is_hasty=True)
        return jax.device_get(program(seed_keys(seeds, "team")))

    if not start:
        return new
    start.require_networks(team.setup.settings)
    start.for_seeds(seeds)  # Refuses a seed that has no team.
    if "learner" in start.values:
        return start.for_seeds
    # A checkpoint may come with no mixer.
    return lambda seeds: new(seeds) | {"agent": start.for_seeds(seeds)["agent"]}


def _for_training(name: str, opponent: Opponent) -> tuple[Attack, AttackerSet | None]:
    if name == "wolfpack":
        raise InputError("Wolfpack must keep up with the team: train against it with --method wall")
    if needs_preparing(opponent) and not isinstance(opponent.attack, LearningAttack):
        raise InputError(f"{name} is made for a frozen team, so no team can train against it")
    return opponent.attack, opponent.attacker_set and take_rows(opponent.attacker_set, 0)
