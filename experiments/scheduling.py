"""From experiments to folders, and to the tasks that fill them.

A folder's name follows from what it holds, so experiments share every run that they can.
"""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from experiments.declaring import DEFENSES, Audit, Experiment, Settings, Test
from jromance.api import audit, defend, evaluate
from jromance.commands.sweep_points import spelt, train_together
from jromance.loading.saved import usual_limits
from jromance.settings.presets import PAPER, PAPER_OBSERVATIONS
from jromance.settings.resolution import resolve, usable
from jromance.settings.schema import AuditSettings, TrainSettings
from jromance.settings.sweeps import SWEEPABLE
from jromance.settings.values import flatten
from jromance.storage.folder import MANIFEST, open_folder
from jromance.training.cluster.scheduler import Task, are_finished
from jromance.training.launch import Options
from jromance_envs import catalog

PRETRAINING = {"method": "vanilla", "harden.steps": 0}
UNSEEN_SEEDS = {"first_seed": 1000, "seeds": 2}
UNSEEN_SEARCH = {"kind": "actions", "search.steps": 2_097_152}
EQUAL_EFFORT = {"minutes": 0}
"""With time to spend, the planners would try harder against some rows than against others."""
# At smoke size: room for the widest experiment, and no long searches or fits.
SMOKE_TRAINING = {"harden.replay_windows": 64, "attacker.replay_windows": 32}
SMOKE_EPISODES, SMOKE_DEFENSE = 16, {"steps": 1024}


@dataclasses.dataclass(frozen=True)
class Choices:
    out: Path
    family: str = "smac-sim"
    seeds: int = 5
    preset: str = "default"
    maps: tuple[str, ...] = ()
    """Those to keep, or an environment of any other kind to play in place of them all."""
    teams: tuple[str, ...] = ()
    authors: Path | None = None

    def envs(self, experiment: Experiment) -> list[str]:
        own = [name for name in self.maps if ":" in name or "/" in name]
        wanted = {name.lower() for name in self.maps}
        maps = [name for name in experiment.maps if not wanted or name.lower() in wanted]
        names = [name if name in catalog.BUILT_IN else f"{self.family}/{name}" for name in maps]
        return [
            *map(catalog.canonical_name, own),
            *(name for name in names if name in catalog.BUILT_IN),
        ]


class Step(NamedTuple):
    task: Task
    steps: int
    """Of an environment, at most, over all seeds."""


class Cell(NamedTuple):
    """A folder that an experiment's report reads."""

    team: str
    folder: Path
    shows: tuple[str, ...] | None = None
    """Its attacks that become columns, if not all."""
    suffix: str = ""


@dataclasses.dataclass(frozen=True)
class Workshop:
    """All work in one environment."""

    choices: Choices
    env: str
    steps: dict[Path, Step] = dataclasses.field(default_factory=dict)
    _teams: dict[Path, Settings] = dataclasses.field(default_factory=dict)

    @property
    def root(self) -> Path:
        preset = self.choices.preset
        return self.choices.out / (spelt(self.env) + ("" if preset == "default" else f"-{preset}"))

    @property
    def is_smoke(self) -> bool:
        return self.choices.preset == "smoke"

    def schedule(self, experiment: Experiment) -> Iterator[Cell]:
        """Add the chosen teams' work. The cells also name what is finished for other teams."""
        has_curve = any("unseen" in test.attacks for test in experiment.tests)
        for label, settings in experiment.teams.items():
            settings = self._on_equal_terms(settings, experiment)
            is_chosen = not self.choices.teams or label in self.choices.teams
            home = self.root / self._slug(settings)
            if not (seeds := self.choices.seeds if is_chosen else _most_seeds(home)):
                continue
            shop = self if is_chosen else Workshop(self.choices, self.env)  # Whose work is dropped.
            # Log points test at a team's own budget, and the paper's WALL has another.
            is_apart = self.choices.preset == "paper" and settings.get("method") == "wall"
            folder = home / f"seeds-{seeds}" / "team"
            team = shop._team(settings, folder, seeds, has_curve and not is_apart)
            yield Cell(label, team, shows=())
            for test in experiment.tests:
                yield Cell(
                    label, shop._test(team, test), suffix=test.defense and f", {test.defense}"
                )
            for name, one in experiment.audits.items():
                yield Cell(
                    label, shop._audit(team, one, seeds), one.shows, f": {name}" * bool(name)
                )

    def tasks(self) -> list[Step]:
        """Teams that differ only in numbers train as one program."""
        batches: dict[str, dict[Path, Settings]] = {}
        for folder, values in self._teams.items():
            shape = {name: one for name, one in values.items() if name not in SWEEPABLE}
            batches.setdefault(repr(sorted(shape.items())), {})[folder] = values
        trainings = []
        for batch in batches.values():
            values = next(iter(batch.values()))
            needs = [Path(values[name]) for name in ("init", "log.attack") if name in values]
            task = Task(functools.partial(train_together, batch, Options()), list(batch), needs)
            settings = resolve(TrainSettings, values, {})
            steps = settings.harden.steps + (0 if settings.init else settings.pretrain.steps)
            trainings.append(Step(task, steps * settings.seeds * len(batch)))
        return [*trainings, *self.steps.values()]

    def _on_equal_terms(self, settings: Settings, experiment: Experiment) -> Settings:
        """Each method's `paper` preset has its own paper's steps. Here all take this paper's."""
        if self.choices.preset != "paper" or "method" not in settings:
            return settings
        if experiment.paper == "romao":
            return (PAPER_OBSERVATIONS if settings["method"] == "vanilla" else {}) | settings
        return {"harden.steps": PAPER["harden.steps"]} | settings

    def _slug(self, settings: Settings) -> str:
        """The method and its departures from the defaults."""
        if "method" not in settings:
            return f"start-{settings.get('learner', 'qmix')}"
        usual = flatten(
            resolve(TrainSettings, self._common({"method": settings["method"]}), {}).model_dump()
        )
        departures = (
            f"{name}={spelt(one)}" for name, one in settings.items() if one != usual[name]
        )
        if settings.items() >= PAPER_OBSERVATIONS.items():  # They would overrun a file's name.
            return f"{settings['method']},as-romao"
        return ",".join([settings["method"], *departures])

    def _common(self, values: Settings) -> Settings:
        return {"env": self.env, "preset": self.choices.preset} | values

    def _team(self, settings: Settings, folder: Path, seeds: int, has_curve: bool = False) -> Path:
        """With `has_curve`, its log points test the unseen attackers."""
        learner = {name: settings[name] for name in ("learner",) if name in settings}
        if "method" not in settings:
            self._teams[folder] = self._common(PRETRAINING | learner | {"seeds": seeds})
            return folder
        # Every method starts from the same teams, so a start with more seeds serves too.
        home = self.root / self._slug(learner)
        start_seeds = max(seeds, _most_seeds(home))
        if (folder / MANIFEST).exists():  # A team that has begun keeps its start and its log.
            begun = open_folder(folder).manifest.settings
            start_seeds = _seeds_of(Path(begun["init"])) or start_seeds
            if has_curve and "log.attack" not in begun:
                print(f"{folder} was trained with no curve under unseen attackers.")
            has_curve = "log.attack" in begun
        start = self._team(learner, home / f"seeds-{start_seeds}" / "team", start_seeds)
        values = self._common(settings | {"init": str(start), "seeds": seeds, "first_seed": 0})
        values |= usable(TrainSettings, SMOKE_TRAINING | values) if self.is_smoke else {}
        if has_curve:
            values["log.attack"] = str(self._unseen())
        self._teams[folder] = self._teams.get(folder, {}) | values
        return folder

    def _unseen(self) -> Path:
        team = self.root / "unseen" / "team"
        self._teams[team] = self._common(PRETRAINING | UNSEEN_SEEDS)
        return self._audit(team, Audit(UNSEEN_SEARCH, ()), UNSEEN_SEEDS["seeds"])

    def _audit(self, team: Path, one: Audit, seeds: int) -> Path:
        folder = team.parent / f"audit-{one.settings.get('generator', 'ega')}"
        given = {
            name: value
            for name, value in one.settings.items()
            if not (self.is_smoke and "steps" in name)
        }
        given = self._common({"budget": usual_limits(self.env).budget} | EQUAL_EFFORT | given)
        search = resolve(AuditSettings, given, {}).search.steps * (
            given.get("generator") != "random"
        )
        task = Task(functools.partial(audit, team, out=folder, **given), [folder], [team])
        self.steps[folder] = Step(task, search * seeds)
        return folder

    def _test(self, team: Path, test: Test) -> Path:
        attacks: dict[str, Any] = {name: name for name in test.attacks}
        if "unseen" in attacks:
            attacks["unseen"] = self._unseen()
        if attacks.pop("authors", None) and self.choices.authors and self.env.startswith("smac"):
            authors = self.choices.authors / self.env.partition("/")[2]
            attacks |= {"authors": authors} if authors.is_dir() else {}
        limits = {
            name: one for name in ("budget", "radius") if (one := getattr(test, name)) is not None
        }
        words = [
            *attacks,
            *(f"{name}={one}" for name, one in limits.items()),
            *filter(None, [test.defense]),
        ]
        folder = team.parent / "tests" / ",".join(words)
        limits = limits or {"budget": usual_limits(self.env).budget}  # And not each team's own.
        given = self._common(limits | ({"episodes": SMOKE_EPISODES} if self.is_smoke else {}))
        del given["preset"]
        fitting = None
        if test.defense:
            fitting = DEFENSES[test.defense] | {"out": team.parent / test.defense}
            fitting |= SMOKE_DEFENSE if self.is_smoke else {}
        needs = [team, *([attacks["unseen"]] if "unseen" in attacks else [])]
        self.steps[folder] = Step(
            Task(functools.partial(_test, team, attacks, folder, fitting, given), [folder], needs),
            0,
        )
        return folder


def _test(
    team: Path, attacks: dict[str, Any], out: Path, fitting: Settings | None, given: Settings
) -> None:
    if fitting:
        defend(team, env=given["env"], **fitting)
    evaluate(team, attacks, defense=fitting["out"] if fitting else False, out=out, **given)


def _seeds_of(team: Path) -> int:
    count = team.parent.name.removeprefix("seeds-")
    return int(count) if count.isdecimal() else 0


def _most_seeds(home: Path) -> int:
    return max((_seeds_of(team) for team in home.glob("*/team") if are_finished([team])), default=0)
