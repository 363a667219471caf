"""What `train` and `audit` both do around their stages."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from jromance.errors import InputError
from jromance.methods.stage import Stage, StageState
from jromance.paths import PathLike
from jromance.referee import Referee
from jromance.runs import machine
from jromance.runs.checkpoints import Arrays
from jromance.runs.driver import Driver
from jromance.runs.environments import playing, require_games
from jromance.runs.folder import Manifest, claim_folder
from jromance.runs.metrics import Row
from jromance.runs.monitor import Monitor
from jromance.runs.program import Program
from jromance.runs.results import Run, finish, tidy
from jromance.runs.trackers import find_trackers
from jromance.settings.resolving import in_effect
from jromance.settings.schema import RunSettings


@dataclasses.dataclass(frozen=True)
class Plan:
    kind: Literal["train", "audit"]
    title: str
    settings: RunSettings
    seeds: list[int]
    stages: list[Stage]
    first_params: Callable[[], Any]
    first_steps: int
    team_digest: str | None
    conclude: Callable[[Referee, StageState, int], tuple[list[Row], Arrays]]
    """From the last state and the steps done, the closing table and what to keep."""


def launch(
    plan: Plan, out: PathLike | None, track: Sequence[str], checkpoint_seconds: float, quiet: bool
) -> Run:
    """Start the run, resume it, or find it finished."""
    if math.isnan(checkpoint_seconds) or checkpoint_seconds < 0:
        raise InputError(
            f"checkpoint_seconds cannot be {checkpoint_seconds}: it should be 0 or more"
        )
    trackers = find_trackers(track)
    env, policy = plan.stages[0].env, plan.stages[0].coach.team.policy
    programs = [Program(stage, plan.seeds) for stage in plan.stages]
    for program in programs:
        machine.require_room(program.shapes, program.stage.name)
        stage = program.stage
        require_games(env, len(plan.seeds), f"{stage.name}.envs", stage.settings.envs)
    manifest = Manifest(
        kind=plan.kind,
        settings=in_effect(plan.settings),
        seeds=plan.seeds,
        team_digest=plan.team_digest,
        first_steps=plan.first_steps,
        env_spec=dataclasses.asdict(env.spec),
        device=machine.device_name(),
        versions=machine.versions(),
    )
    monitor, label = Monitor(quiet), f"{plan.title} {plan.settings.env}"
    with playing(env), claim_folder(out, label, manifest) as folder:
        if folder.is_finished:
            monitor.say(f"{folder.path} is already finished")
            return tidy(folder)
        first, last = plan.seeds[0], plan.seeds[-1]
        seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
        settings = plan.settings
        limit = (
            f"radius {settings.radius:g}"
            if settings.on_observations
            else f"budget {settings.budget}"
        )
        monitor.say(f"{label}, {limit}, {seeds}")
        monitor.say(f"Device: {manifest.device}\nFolder: {folder.path}")
        referee = Referee(env, policy, plan.seeds)
        driver = Driver(
            folder,
            referee,
            plan.settings.log,
            monitor,
            trackers,
            checkpoint_seconds,
            plan.kind == "train",
        )
        with monitor:
            state, steps = driver.drive(programs, plan.first_params(), plan.first_steps)
        monitor.say("Testing")
        finish(folder, *plan.conclude(referee, state, steps))
        return tidy(folder)
