"""A finished run, and closing a folder as one."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from jromance.analysis.curves import draw_curves
from jromance.analysis.terminal import game_title
from jromance.analysis.worst import LIMITS, comparable, worst_cases
from jromance.evaluation.recorder import Outcome
from jromance.storage import checkpoints, metrics
from jromance.storage.folder import RunFolder, open_folder
from jromance.storage.sheets import read_sheet
from jromance.utils.errors import InputError
from jromance.utils.paths import read_json
from jromance.utils.types import Row

FRESH = {"actions": "fresh", "observations": "fresh-obs"}
EPISODES, CURVES = "episodes.csv", "curves.png"
EPISODE_KINDS: dict[str, type] = {
    **{"team": str, "attack": str, "budget": int, "radius": float, "seed": int, "episode": int},
    **{"won": float, "return": float, "length": int, "forced": int, "largest_norm": float},
    "attacked_steps": str,
}


class _Row(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    seed: int


class _Result(_Row):
    team: Literal["before", "after", "pre-trained"] = "after"
    attack: str
    budget: int | None
    radius: float | None
    episodes: int
    win_rate: Annotated[float, Field(ge=0, le=1)] | None
    mean_return: float
    max_spent: int | float


class _Attacker(_Row):
    kind: Literal["actions", "observations"]
    place: int
    mean_return: float
    behaviour: list[float]


class _Skipped(_Row):
    attack: str
    reason: str


class _Probe(_Result):
    purpose: Literal["effort", "breaking", "unbounded"]


class _Breaking(_Row):
    threat: str
    limit: Literal["budget", "radius"]
    value: float | None
    low: float
    high: float | None


class _Warning(_Row):
    check: str
    message: str


TABLES: dict[str, TypeAdapter] = {
    "probes": TypeAdapter(list[_Probe]),
    "breaking": TypeAdapter(list[_Breaking]),
    "warnings": TypeAdapter(list[_Warning]),
    "results": TypeAdapter(Annotated[list[_Result], Field(min_length=1)]),
    "sweep": TypeAdapter(list[_Result]),
    "attackers": TypeAdapter(list[_Attacker]),
    "skipped": TypeAdapter(list[_Skipped]),
}


@dataclass(frozen=True)
class Run:
    """A finished run or audit. It can stand wherever its path can."""

    path: Path
    """Its folder."""
    env: str
    """Its environment's name."""
    label: str | None = field(default=None, compare=False)
    """What it was given as `label`."""

    @classmethod
    def of(cls, folder: RunFolder) -> "Run":
        """The run in a finished folder."""
        return cls(folder.path, folder.manifest.settings["env"], folder.manifest.label)

    def __fspath__(self) -> str:
        return str(self.path)

    def table(self, name: str) -> list[Row]:
        """One of `TABLES`. A run that has nothing for it has no file."""
        file = self.path / f"{name}.json"
        rows = read_json(file) if name == "results" or file.exists() else []
        try:
            checked = TABLES[name].validate_python(rows)
        except ValidationError as error:
            problem = error.errors()[0]
            where = [
                f"row {one + 1}" if isinstance(one, int) else one for one in problem["loc"][:2]
            ]
            cause = ": ".join([*where, problem["msg"]])
            raise InputError(f"{file} is damaged: {cause}") from None
        return [
            row | one.model_dump(exclude_unset=True) for row, one in zip(rows, checked, strict=True)
        ]

    @property
    def results(self) -> list[Row]:
        """The closing table: a row per attack and seed, as `evaluate` gives them."""
        return [
            row | ({"label": self.label} if self.label else {}) for row in self.table("results")
        ]

    @property
    def sweep(self) -> list[Row]:
        """An audit's rows for other budgets and radii."""
        return self.table("sweep")

    @property
    def worst(self) -> list[Row]:
        """For each threat model and seed, the row of the attack that did most harm within it."""
        rows, others = (
            comparable(pd.DataFrame(one))
            for one in (self.results, self.sweep + self.table("probes"))
        )
        worst = worst_cases(rows, others, ["seed"])[
            ["threat", *LIMITS, "seed", "attack", "episodes", "win_rate", "mean_return"]
        ]
        return worst.astype(object).where(worst.notna(), None).to_dict("records")

    @property
    def breaking(self) -> list[Row]:
        """An audit's breaking budgets and radius, for each seed."""
        return self.table("breaking")

    @property
    def warnings(self) -> list[Row]:
        """An audit's reasons to distrust it."""
        return self.table("warnings")

    @property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode of the closing tests."""
        path, rows = self.path / EPISODES, self.results + self.sweep
        optional = ("team", "budget", "radius", "won")
        episodes = read_sheet(
            path, EPISODE_KINDS, [one for one in EPISODE_KINDS if one not in optional]
        )
        wanted = {*optional[1:], *optional[:1] * ("team" in rows[0])}
        if missing := wanted - set(episodes):
            raise InputError(f"{path} is damaged: it has no column {min(missing)}")
        if len(episodes) != (played := sum(row["episodes"] for row in rows)):
            raise InputError(f"{path} is damaged: it has {len(episodes):,} of {played:,} episodes")
        # A spreadsheet takes a lone step for a number.
        steps = episodes.attacked_steps.str.strip().str.replace(r"[.,]0$", "", regex=True)
        episodes["attacked_steps"] = steps
        are_steps = steps.str.fullmatch(r"(\d{1,6}( +|$))*") & (
            steps.ne("") | episodes.forced.eq(0)
        )
        for name in episodes.columns.intersection(["team", "attack"]):
            spellings = {str(row.get(name)).lower().strip(): row.get(name) for row in rows}
            is_known = episodes[name].isin({row.get(name) for row in rows})
            respelt = episodes[name].str.lower().str.strip().map(spellings).fillna(episodes[name])
            episodes[name] = episodes[name].where(is_known, respelt)
        is_sound = {"attacked_steps": are_steps} | {
            name: episodes[name].isin({row.get(name) for row in rows})
            for name in episodes.columns.intersection(["team", "attack"])
        }
        for name, sound in is_sound.items():
            if not sound.all():
                raise InputError(
                    f"{path} is damaged: {name} cannot be {episodes[name][~sound].iloc[0]!r}"
                )
        return episodes

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each seed and log point."""
        folder = open_folder(self.path)
        points = metrics.read(folder)
        stages = {FRESH["actions"]: "search", FRESH["observations"]: "search-obs"}
        searches = [row for row in self.results if "search_steps" in row]
        ends = [(row["seed"], stages.get(row["attack"]), row["search_steps"]) for row in searches]
        metrics.require_rows(folder, points, ends)
        return points

    @property
    def curves(self) -> Path:
        """The path of its picture of learning curves."""
        return self.path / CURVES


def finish(folder: RunFolder, outcome: Outcome) -> None:
    """Saving the result is what marks the run as finished. Then nothing needs its checkpoints."""
    for name, rows in outcome.tables.items():
        if rows:
            folder.add(f"{name}.json", json.dumps(rows, indent=2) + "\n")
    episodes = outcome.episodes.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    folder.add(EPISODES, episodes)
    if folder.manifest.kind != "evaluation":
        game = game_title(folder.manifest.settings["env"], outcome.tables["results"][0])
        folder.add(CURVES, draw_curves(metrics.read(folder), game))
    checkpoints.save(folder.result, outcome.arrays)
    checkpoints.prune(folder.checkpoints, keep_latest=False)
