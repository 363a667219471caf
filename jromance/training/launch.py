"""What `train`, `audit` and `sweep` all do around their stages."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jromance.loading.environments import playing, require_games
from jromance.settings.resolution import in_effect
from jromance.storage import checkpoints
from jromance.storage.folder import RunFolder, claim_folder
from jromance.storage.results import Run, finish
from jromance.training import groups
from jromance.training.compiled_stage import CompiledStage
from jromance.training.loop import TrainLoop
from jromance.training.memory import Footprint
from jromance.training.plan import Plan
from jromance.training.progress import Progress
from jromance.training.trackers import find_trackers
from jromance.utils import machine
from jromance.utils.errors import DivergedError, InputError, Stopped
from jromance.utils.paths import PathLike


@dataclasses.dataclass(frozen=True)
class Options:
    """How a run is carried out. None of this changes its results."""

    track: Sequence[str] = ()
    checkpoint_seconds: float = 60
    memory: float | None = None
    quiet: bool = False

    def __post_init__(self) -> None:
        if not self.checkpoint_seconds >= 0:
            raise InputError(
                f"checkpoint_seconds cannot be {self.checkpoint_seconds}: it should be 0 or more"
            )
        if self.memory is not None and not 0 < self.memory < math.inf:
            raise InputError(f"memory cannot be {self.memory}: it should be a number of GB")
        find_trackers(self.track)


class Job(NamedTuple):
    plan: Plan
    folder: RunFolder


def launch(
    plans: Mapping[PathLike | None, Plan], options: Options, progress: Progress | None = None
) -> list[Run]:
    """Start each run in its folder, resume it, or find it finished.

    Plans may differ in settings that are `SWEEPABLE`. As many as fit share one program.
    """
    lead, progress = next(iter(plans.values())), progress or Progress(options.quiet)
    programs = _programs(list(plans.values()))
    footprint = Footprint.of(programs, lead.env, options.memory)
    most_rows = footprint.most_rows()
    for stage in lead.stages:
        rows = min(most_rows, len(lead.seeds) * len(plans))
        require_games(stage.env, rows, f"{stage.section}.envs", stage.settings.envs)

    diverged: list[DivergedError] = []

    def run_together(jobs: list[Job]) -> None:
        batch = [job.plan for job in jobs]
        rows = sum(len(plan.seeds) for plan in batch)
        progress.say(footprint.describe(rows))
        has_room = footprint.has_room_to_share(rows)
        is_whole = len(batch) == len(plans) and batch[0].seeds == lead.seeds
        try:
            own = programs if is_whole and has_room else _programs(batch, has_room)
            _run(jobs, own, options, progress)
        except DivergedError as error:
            diverged.append(error)
            if others := [job for job in jobs if job.folder.path != error.folder]:
                run_together(others)  # They go on from their last checkpoint.

    def run_group(plan: Plan, path: Path) -> bool:
        progress.say(f"Group: {_seed_range(plan.seeds)}")
        groups.set_aside_if_outdated(path, plan.manifest())
        with claim_folder(path, plan.name, plan.manifest()) as part:
            if not part.is_finished:
                run_together([Job(plan, part)])
            return part.is_finished

    with playing(lead.env), contextlib.ExitStack() as stack:
        jobs = [
            Job(plan, stack.enter_context(claim_folder(out, plan.name, plan.manifest())))
            for out, plan in plans.items()
        ]
        by_step: dict[str, list[Job]] = {}
        try:
            for job in jobs:
                progress.say(_introduction(job))
                if job.folder.is_finished:
                    continue
                if len(parts := groups.split(job.folder, most_rows)) == 1:
                    latest = checkpoints.latest(job.folder.checkpoints)
                    by_step.setdefault(latest.name if latest else "", []).append(job)
                    continue
                if all(run_group(job.plan.for_seeds(seeds), path) for path, seeds in parts.items()):
                    groups.merge(job.folder, list(parts))
            size = max(most_rows // len(lead.seeds), 1)
            for level in by_step.values():
                for first in range(0, len(level), size):
                    run_together(level[first : first + size])
        except Stopped as stop:
            where = f" with --out {jobs[0].folder.path}" if len(jobs) == 1 else ""
            raise Stopped(
                f"{stop}; repeat the command{where} to resume", stop.signal_number
            ) from None
        if diverged:
            raise diverged[0]
        return [Run.of(job.folder) for job in jobs]


def _programs(plans: list[Plan], has_room: bool = True) -> list[CompiledStage]:
    return [CompiledStage(plans, index, has_room) for index in range(len(plans[0].stages))]


def _run(
    jobs: list[Job], programs: list[CompiledStage], options: Options, progress: Progress
) -> None:
    with contextlib.ExitStack() as stack:
        books = [
            plan.callback(plan, folder, find_trackers(options.track), stack)
            for plan, folder in jobs
        ]
        if books[0].resumed > books[0].plan.first_steps:
            progress.say(f"Resuming from step {books[0].resumed:,}")
        with progress:
            TrainLoop(books, programs, progress, options.checkpoint_seconds).run()
    progress.say("Testing")
    for book in books:
        finish(book.folder, book.conclude(progress))
    if peak := machine.peak_device_memory():
        progress.say(f"Peak memory on the device: {peak / 1e9:.1f} GB")


def _introduction(job: Job) -> str:
    plan, folder = job
    if folder.is_finished:
        return f"{folder.path} is already finished"
    used = in_effect(plan.settings)
    limits = [f"{name} {used[name]:g}" for name in ("budget", "radius") if name in used]
    what = ", ".join([plan.name, *limits, _seed_range(plan.seeds)])
    return f"{what}\nDevice: {plan.manifest().device}\nFolder: {folder.path}"


def _seed_range(seeds: list[int]) -> str:
    return f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}"
