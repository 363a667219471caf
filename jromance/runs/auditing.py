"""Training fresh attackers against a frozen team."""

from collections.abc import Sequence
from typing import Any

import jax

from jromance.methods.catalog import audit_stage
from jromance.methods.stage import StageState
from jromance.paths import PathLike
from jromance.referee import Limits, Opponent, Referee
from jromance.runs.checkpoints import Arrays
from jromance.runs.imported import implies_observations, load_team
from jromance.runs.launching import Plan, launch
from jromance.runs.metrics import Row
from jromance.runs.results import Run, fixed_attacks, result_rows
from jromance.runs.saved import pack
from jromance.settings.reading import validate
from jromance.settings.resolving import read_given, resolve
from jromance.settings.schema import AuditSettings


def audit(
    team: PathLike,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    quiet: bool = False,
    **given: Any,
) -> Run:
    """Train attackers against each seed of `team`, test it under the strongest, and save them.

    The other arguments are as in `train`. The environment and the limits default to the team's.
    """
    values = read_given(AuditSettings, config, given)
    validate(AuditSettings, values)
    saved = load_team(team)
    env, env_values = saved.make_env(values)
    networks, params = saved.team(env)
    inherited = saved.limits(env_values["env"])._asdict()
    inherited["kind"] = "observations" if implies_observations(saved, values) else "actions"
    settings = resolve(AuditSettings, values | env_values, inherited)
    stage = audit_stage(env, networks, settings)

    def conclude(referee: Referee, state: StageState, steps: int) -> tuple[list[Row], Arrays]:
        limits, log = Limits(settings.budget, settings.radius), settings.log
        evolved = Opponent(stage.method.test_attack, stage.method.roster(state.method))
        kept = referee.strongest(params, evolved, limits, log.episodes, settings.keep)
        opponents = fixed_attacks(settings.on_observations)
        name = "fresh-obs" if settings.on_observations else "fresh"
        opponents[name] = evolved._replace(roster=jax.tree.map(lambda leaf: leaf[:, :1], kept))
        rows = result_rows(referee, params, opponents, limits, log.final_episodes)
        return rows, pack(None, kept, steps)

    plan = Plan(
        kind="audit",
        title="audit",
        settings=settings,
        seeds=saved.seeds,
        stages=[stage],
        first_params=lambda: params,
        first_steps=0,
        team_digest=saved.team_digest,
        conclude=conclude,
    )
    return launch(plan, out, track, checkpoint_seconds, quiet)
