"""Pre-training and hardening a team."""

import os
from collections.abc import Sequence
from typing import Any

from jromance.learners.team import Team
from jromance.methods.catalog import training_stages
from jromance.methods.stage import StageState
from jromance.paths import PathLike, user_path
from jromance.referee import Limits, Opponent, Referee
from jromance.runs.checkpoints import Arrays
from jromance.runs.environments import make_env
from jromance.runs.launching import Plan, launch
from jromance.runs.metrics import Row
from jromance.runs.program import new_params
from jromance.runs.results import Run, fixed_attacks, result_rows
from jromance.runs.saved import pack
from jromance.runs.starting import Start
from jromance.settings.presets import Values
from jromance.settings.reading import validate
from jromance.settings.resolving import read_given, resolve
from jromance.settings.schema import TrainSettings


def train(
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    quiet: bool = False,
    **given: Any,
) -> Run:
    """Pre-train a team and harden it, or resume doing so in `out`.

    `given` are settings, such as `env="smax/3m", seeds=3, harden={"steps": 2e6}`. They
    override those in the TOML file `config`.
    """
    values = read_given(TrainSettings, config, given)
    return launch(plan_training(values, out), out, track, checkpoint_seconds, quiet)


def plan_training(given: Values, out: PathLike | None = None) -> Plan:
    chosen = validate(TrainSettings, given)
    start = Start.load(chosen.init, out) if chosen.init is not None else None
    if start:
        env, env_values = start.saved.make_env(given)
        _, start_params = start.saved.team(env)
        given = given | {"init": os.path.realpath(user_path(given["init"]))}
    else:
        env, env_values = make_env(given, {"env": chosen.env})
    settings = resolve(TrainSettings, given | env_values, start.inherited(given) if start else {})
    team = Team(env.spec, settings.learner, settings.team)
    seeds = list(range(settings.first_seed, settings.first_seed + settings.seeds))
    stages = training_stages(env, team, settings)
    if start:
        start.require_networks(settings)
        start_params = start.for_seeds(start_params, seeds)

    def conclude(referee: Referee, state: StageState, steps: int) -> tuple[list[Row], Arrays]:
        stage, limits, log = stages[-1], Limits(settings.budget, settings.radius), settings.log
        params = stage.coach.params(state.coach)
        own = Opponent(stage.method.test_attack, stage.method.roster(state.method))
        opponents = fixed_attacks(settings.on_observations)
        if own.roster is not None:
            roster = referee.strongest(params, own, limits, log.episodes, settings.keep)
            opponents["own"] = own = own._replace(roster=roster)
        is_hardened = stage.name == "harden"
        teams = (
            {"before": state.first_params, "after": params}
            if is_hardened
            else {"pre-trained": params}
        )
        rows = [
            {"team": when} | row
            for when, team_params in teams.items()
            for row in result_rows(referee, team_params, opponents, limits, log.final_episodes)
        ]
        return rows, pack(params, own.roster, steps)

    def first_params() -> Any:
        if start is None:
            return new_params(team, seeds)
        if "learner" in start.saved.values:
            return start_params
        return new_params(team, seeds) | {"agent": start_params["agent"]}  # It came with no mixer.

    return Plan(
        kind="train",
        title=f"{settings.method} {settings.learner}",
        settings=settings,
        seeds=seeds,
        stages=stages,
        first_params=first_params,
        first_steps=start.steps if start else 0,
        team_digest=start.digest if start else None,
        conclude=conclude,
    )
