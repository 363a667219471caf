"""Costing, running and reporting experiments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.comparing import beside_the_papers, per_seed
from experiments.declaring import Experiment
from experiments.scheduling import Cell, Choices, Step, Workshop
from jromance.analysis import markup
from jromance.analysis.page import Aside
from jromance.api import InputError, report
from jromance.settings.schema import TrainSettings
from jromance.settings.values import validate
from jromance.training.cluster.scheduler import Cluster, JobsFailedError, are_finished
from jromance.utils.errors import nearest
from jromance_envs import EnvError

STEPS_PER_SECOND, SECONDS_PER_JOB = 10_000, 45  # Roughly, for one CPU core on 2s3z.
NOTE = (
    "Ours is a mean over seeds, with its 95% interval. In parentheses is the paper's figure, from "
    "StarCraft II, where it prints one for this game and map."
)


def reproduce(
    experiments: Mapping[str, Experiment],
    out: Path,
    *,
    dry_run: bool = False,
    cluster: str = "local",
    jobs: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    **given: Any,
) -> None:
    launcher = Cluster(cluster.lower(), jobs, slurm or {})
    choices = _choices(experiments, out, given)
    shops: dict[str, Workshop] = {}
    cells: dict[str, list[Cell]] = {}
    for name, experiment in experiments.items():
        for env in choices.envs(experiment):
            shop = shops.setdefault(env, Workshop(choices, env))
            cells.setdefault(name, []).extend(shop.schedule(experiment))
    steps = [step for shop in shops.values() for step in shop.tasks()]
    if not steps:
        raise InputError("these experiments have no such teams on such maps")
    print(_cost(steps), flush=True)
    if dry_run:
        return
    try:
        launcher.run([step.task for step in steps], out)
    except JobsFailedError:
        _report_all(experiments, cells, out)
        raise
    _report_all(experiments, cells, out)


def _report_all(
    experiments: Mapping[str, Experiment], cells: Mapping[str, list[Cell]], out: Path
) -> None:
    for name, own in cells.items():
        if finished := [cell for cell in own if are_finished([cell.folder])]:
            _report(experiments[name], finished, out / "reports" / name)


def _choices(experiments: Mapping[str, Experiment], out: Path, given: dict[str, Any]) -> Choices:
    checked = validate(
        TrainSettings, {"seeds": given.pop("seeds", 5), "preset": given.pop("preset", "default")}
    )
    choices = Choices(out.resolve(), seeds=checked.seeds, preset=checked.preset, **given)
    maps = {name.lower() for one in experiments.values() for name in one.maps}
    labels = {label for one in experiments.values() for label in one.teams}
    short_names = {name.lower() for name in choices.maps if ":" not in name and "/" not in name}
    for what, typed, known in (("map", short_names, maps), ("team", set(choices.teams), labels)):
        for name in typed - known:
            raise InputError(
                f"these experiments have no {what} {name!r}; did you mean {nearest(name, known)!r}?"
            )
    if choices.authors and not any(choices.authors.glob("*/*.th")):
        raise InputError(f"{choices.authors} should hold a folder of .th files for each map")
    try:
        choices.envs(next(iter(experiments.values())))
    except EnvError as error:
        raise InputError(str(error)) from None
    return choices


def _cost(steps: Sequence[Step]) -> str:
    left = [step for step in steps if not step.task.is_finished]
    total = sum(step.steps for step in left)
    hours = (total / STEPS_PER_SECOND + SECONDS_PER_JOB * len(left)) / 3600
    return (
        f"{len(steps) - len(left)} of {len(steps)} jobs are finished. The rest take up to "
        f"{total / 1e6:,.1f}M steps: about {hours:,.1f} hours of one CPU core, more on large maps."
    )


def _report(experiment: Experiment, cells: list[Cell], out: Path) -> None:
    rows = per_seed(cells)
    asides = [
        Aside(f"{experiment.title}, on {env}", beside_the_papers(own, experiment), NOTE)
        for env, own in rows.groupby("env", sort=False)
    ]
    extra_files = {"results.csv": markup.csv(rows)}
    page = report([cell.folder for cell in cells], out=out, asides=asides, extra_files=extra_files)
    for aside in asides:
        print(f"\n{aside.title}\n{markup.markdown_rows(aside.rows)}")
    print(f"{NOTE}\nPage: {page}")
