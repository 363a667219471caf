"""From a grid of settings to its tables: training, audits, cross-play and a report."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jax

from jromance.commands.audit import audit as audit_team
from jromance.commands.evaluate import evaluate
from jromance.commands.report import report
from jromance.commands.sweep_points import Points, batched, points_of, train_together
from jromance.evaluation.evaluator import Limits
from jromance.loading.saved import usual_limits
from jromance.loading.team import LIMITS
from jromance.methods.schedule import audit_stages
from jromance.settings.resolution import read_given, resolve, usable
from jromance.settings.schema import AuditSettings, EnvSettings, TrainSettings
from jromance.settings.values import flatten
from jromance.storage.folder import checked_label, open_folder, require_room_for_runs
from jromance.storage.results import Run
from jromance.training.cluster.scheduler import Cluster, Task, are_finished
from jromance.training.cluster.shares import sparing_gpus
from jromance.training.compiled_stage import CompiledStage
from jromance.training.cost import FIXED_SECONDS, rough_seconds
from jromance.training.launch import Options
from jromance.training.memory import Footprint
from jromance.training.plan import Plan
from jromance.training.progress import Progress
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike
from jromance.utils.types import Setting, Values

AUDITS, CROSS_PLAY, REPORT = "audits", "cross-play", "report"
MOST_CROSSED = 16
"""Runs of one game. The tests of cross-play grow with their square."""


@sparing_gpus()
def sweep(
    vary: Mapping[str, Setting],
    *,
    out: PathLike,
    audit: bool | str | Mapping[str, Setting] = True,
    label: str | None = None,
    dry_run: bool = False,
    cluster: str = "local",
    jobs: int | None = None,
    slurm: Mapping[str, Setting] | None = None,
    config: PathLike | None = None,
    track: Sequence[str] = (),
    checkpoint_seconds: float = 60,
    memory: float | None = None,
    quiet: bool = False,
    **given: Setting,
) -> list[Run]:
    """Train a run under `out` for each combination in `vary`, such as {"budget": [4, 8]}.

    Then audit them all at the same limits, play each against the others' attackers, and write
    `out/report`. `audit` is a preset or the settings for that; False only trains. `dry_run` prints
    the time and the memory that are needed, and returns no runs. `cluster` is "local" or "slurm",
    `jobs` how many run at once, and `slurm` sbatch's options. The rest are as in `train`. Called
    again, it skips what is finished and resumes the rest.
    """
    options, label = Options(track, checkpoint_seconds, memory, quiet), checked_label(label)
    launcher, root = Cluster(cluster.lower(), jobs, slurm or {}), require_room_for_runs(out)
    points = points_of(flatten(vary), config, flatten(given), root)
    batches, plans = batched(points)
    trainings = [
        Task(functools.partial(train_together, batch, options, label), list(batch))
        for batch in batches
    ]
    grid = _Grid(
        root, plans, options, _audit_values(audit, read_given(TrainSettings, config, given))
    )
    tests = [*grid.audits(), *grid.cross_play()] if grid.audit is not None else []
    if dry_run:
        print(*grid.costs(trainings, tests), sep="\n")
        return []
    if _stays_here(points, trainings, tests, launcher):
        for task in trainings + tests:
            task.call()  # Here it can show its progress bars.
    else:
        launcher.run(trainings + tests, root, quiet)
    if tests:
        Progress(quiet).say("Writing the report")
        report(root, out=root / REPORT)
    return [Run.of(open_folder(folder)) for folder in points]


def _audit_values(audit: bool | str | Mapping[str, Setting], common: Values) -> "_Audit | None":
    if audit is False or str(audit).lower() == "none":
        return None
    own = (
        flatten(audit) if isinstance(audit, Mapping) else {} if audit is True else {"preset": audit}
    )
    limits = {name: common[name] for name in Limits._fields if name in common}
    return _Audit(read_given(AuditSettings, None, own), limits)


def _stays_here(
    points: Points, trainings: list[Task], tests: list[Task], launcher: Cluster
) -> bool:
    """Whether this process does the work. Others could not import what its script defines."""
    values = (one for own in points.values() for one in own.values())
    from_script = next((one for one in values if str(one).startswith("__main__:")), None)
    is_serial = (launcher.jobs or 1) == 1 or not tests or from_script is not None
    if len(trainings) == 1 and launcher.kind == "local" and is_serial:
        return True
    if from_script:
        raise InputError(f"other processes cannot import {from_script}; move it into a file")
    return False


@dataclasses.dataclass(frozen=True)
class _Audit:
    given: Values
    limits: Values
    """Those that all runs were given."""

    def values(self, plan: Plan) -> Values:
        """A limit that is varied is the game's usual one here, so that the rows compare."""
        preset = {"preset": "smoke"} if plan.is_brief else {}
        limits = usual_limits(plan.settings.env)._asdict() | self.limits
        return usable(AuditSettings, preset | limits | self.given) | self.given

    def settings(self, plan: Plan) -> AuditSettings:
        return resolve(AuditSettings, self.values(plan), {"env": plan.settings.env})


@dataclasses.dataclass(frozen=True)
class _Grid:
    root: Path
    plans: dict[Path, Plan]
    options: Options
    audit: _Audit | None

    def audits(self) -> Iterator[Task]:
        assert self.audit is not None
        for team, plan in self.plans.items():
            self.audit.settings(plan)  # Bad settings are refused before anything trains.
            out, options = self.root / AUDITS / team.name, dataclasses.asdict(self.options)
            call = functools.partial(
                audit_team, team, out=out, **options, **self.audit.values(plan)
            )
            yield Task(call, [out], [team])

    def cross_play(self) -> Iterator[Task]:
        """Each pair has a folder, so that a grid can grow."""
        assert self.audit is not None
        games: dict[str, list[Path]] = {}
        for team, plan in self.plans.items():
            games.setdefault(repr(plan.manifest().game), []).append(team)
        for teams in (one for one in games.values() if 1 < len(one) <= MOST_CROSSED):
            settings = self.audit.settings(self.plans[teams[0]])
            if settings.preset == "quick" or settings.generator == "random":
                continue  # They save no attackers.
            given = {
                name: getattr(settings, name) for kind in settings.methods for name in LIMITS[kind]
            }
            given |= {
                name: value
                for name, value in self.audit.given.items()
                if name.partition(".")[0] in EnvSettings.model_fields
            }
            given["episodes"] = settings.log.final_episodes
            audits = [self.root / AUDITS / team.name for team in teams]
            for team in teams:
                outs = [self.root / CROSS_PLAY / team.name / one.name for one in audits]
                call = functools.partial(_cross_play, team, audits, outs, given)
                yield Task(call, outs, [team, *audits])

    def costs(self, trainings: list[Task], tests: list[Task]) -> Iterator[str]:
        """A line for each job that is left, and one for them all."""
        seconds, left = 0.0, [task for task in trainings + tests if not task.is_finished]
        for task in left:
            teams = task.needs[:1] or [one for one in task.folders if not are_finished([one])]
            plans = [self.plans[team] for team in teams]
            lead, rows = plans[0], sum(len(plan.seeds) for plan in plans)
            if len(task.needs) > 1:  # Cross-play.
                own, needs = float(FIXED_SECONDS + len(task.folders) * rows), ""
            elif task.needs:
                assert self.audit is not None
                settings = self.audit.settings(lead)
                own = max(60 * settings.minutes * rows * (not lead.is_brief), 4 * FIXED_SECONDS)
                needs = f" {self._memory([_as_audit(lead, settings)])}"
            else:
                steps = rows * sum(one.generations * one.generation_steps for one in lead.stages)
                own = rough_seconds(lead.stages, rows)
                needs = f" {self._memory(plans)}. Steps: {steps / 1e6:,.1f}M"
            seconds += own
            yield f"{task.name}. Time: about {_clock(own)}.{needs}"
        how = "roughly" if jax.default_backend() == "cpu" else "at least"
        total = len(trainings + tests)
        yield (
            f"{total - len(left)} of {total} jobs are finished. "
            f"One after another on this machine, the rest take {how} {_clock(seconds)}."
        )

    def _memory(self, plans: list[Plan]) -> str:
        lead, rows = plans[0], sum(len(plan.seeds) for plan in plans)
        programs = [CompiledStage(plans, index) for index in range(len(lead.stages))]
        footprint = Footprint.of(programs, lead.env, self.options.memory)
        return footprint.describe(min(rows, footprint.most_rows()))


def _as_audit(plan: Plan, settings: AuditSettings) -> Plan:
    """An audit of the team before its training, which has the same shapes."""
    kinds = [] if settings.preset == "quick" else list(settings.methods)
    build = functools.partial(audit_stages, plan.env, plan.team, settings, kinds)
    return dataclasses.replace(plan, kind="audit", settings=settings, build=build)


def _cross_play(team: Path, audits: list[Path], outs: list[Path], given: Values) -> None:
    for attackers, out in zip(audits, outs, strict=True):
        evaluate(team, {f"{AUDITS}/{attackers.name}": attackers}, out=out, **given)


def _clock(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
