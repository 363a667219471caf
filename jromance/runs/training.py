"""Pre-training and hardening a team."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jromance.errors import InputError
from jromance.learners.team import Team
from jromance.methods.catalog import training_stages
from jromance.methods.stage import StageState
from jromance.referee import Opponent, Referee
from jromance.runs.checkpoints import Arrays
from jromance.runs.environments import make_env
from jromance.runs.launching import Plan, launch
from jromance.runs.metrics import Row
from jromance.runs.program import new_params
from jromance.runs.results import FIXED_ATTACKS, Run, result_rows
from jromance.runs.saved import Saved, pack
from jromance.settings.presets import Values
from jromance.settings.reading import flatten, read_given, validate
from jromance.settings.resolving import resolve
from jromance.settings.schema import TrainSettings

NETWORK_SETTINGS = (
    "learner",
    "team.hidden_size",
    "team.mixer_size",
    "team.hypernet_size",
    "team.qplex_heads",
)


def train(
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    quiet: bool = False,
    **given: Any,
) -> Run:
    """Pre-train a team and harden it, or resume doing so in `out`.

    `given` are settings, such as `env="smax/3m", seeds=3, harden={"steps": 2e6}`. They
    override those in the TOML file `config`.
    """
    return launch(plan_training(read_given(config, given)), out, track, checkpoint_seconds, quiet)


def plan_training(given: Values) -> Plan:
    chosen = validate(TrainSettings, given)
    start = Saved.load(chosen.init) if chosen.init is not None else None
    if start:
        env, env_values = start.make_env(given)
        _, start_params = start.team(env)
        given = given | {"init": os.path.realpath(Path(given["init"]).expanduser())}
    else:
        env, env_values = make_env(given, {"env": chosen.env})
    settings = resolve(TrainSettings, given | env_values, _inherited(start, given) if start else {})
    team = Team(env.spec, settings.learner, settings.team)
    seeds = list(range(settings.first_seed, settings.first_seed + settings.seeds))
    stages = training_stages(env, team, settings)
    if start:
        _require_same_networks(start, settings)
        start_params = _for_seeds(start, start_params, seeds)

    def conclude(referee: Referee, state: StageState, steps: int) -> tuple[list[Row], Arrays]:
        stage, budget, log = stages[-1], settings.budget, settings.log
        params = stage.coach.params(state.coach)
        own = Opponent(stage.method.test_attack, stage.method.roster(state.method))
        opponents = dict(FIXED_ATTACKS)
        if own.roster is not None:
            roster = referee.strongest(params, own, budget, log.episodes, settings.attacker.keep)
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
            for row in result_rows(referee, team_params, opponents, budget, log.final_episodes)
        ]
        return rows, pack(params, own.roster, steps)

    return Plan(
        kind="train",
        title=f"{settings.method} {settings.learner}",
        settings=settings,
        seeds=seeds,
        stages=stages,
        first_params=lambda: start_params if start else new_params(team, seeds),
        first_steps=start.steps if start else 0,
        team_digest=start.team_digest if start else None,
        conclude=conclude,
    )


def _inherited(start: Saved, given: Values) -> Values:
    """A starting team brings its networks and its seeds."""
    saved = start.folder.manifest.settings
    names = {*NETWORK_SETTINGS, "team.last_action", "first_seed"}
    if "first_seed" not in given:
        names.add("seeds")
    return {name: value for name, value in saved.items() if name in names}


def _require_same_networks(start: Saved, settings: TrainSettings) -> None:
    saved, wanted = start.folder.manifest.settings, flatten(settings.model_dump())
    for name in NETWORK_SETTINGS:
        if saved.get(name, wanted[name]) != wanted[name]:
            raise InputError(
                f"the team in {start.folder.path} has {name} {saved[name]}, not {wanted[name]}"
            )


def _for_seeds(start: Saved, params: Any, seeds: list[int]) -> Any:
    """Each seed starts from the team with its number, or all from the only one."""
    if len(start.seeds) == 1:
        rows = np.zeros(len(seeds), int)
    elif set(seeds) <= set(start.seeds):
        rows = np.searchsorted(start.seeds, seeds)
    else:
        raise InputError(
            f"{start.folder.path} has seeds {start.seeds[0]} to {start.seeds[-1]}, so seed "
            f"{min(set(seeds) - set(start.seeds))} has no team to start from"
        )
    return jax.tree.map(lambda leaf: leaf[rows], params)
