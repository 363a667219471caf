"""Reading run folders into studies, one for each environment."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from jromance.analysis.study import Study
from jromance.analysis.worst import LIMITS, score_name
from jromance.errors import InputError
from jromance.runs import checkpoints, metrics
from jromance.runs.folder import RunFolder, Subject
from jromance.runs.labels import env_labels, team_labels
from jromance.runs.results import EPISODES, FRESH, Run

RESULT_COLUMNS = (
    *("attack", "budget", "radius", "seed", "episodes", "win_rate", "mean_return", "max_spent"),
    *("max_attacked_steps", "search_steps", "converged"),
)
EPISODE_COLUMNS = (
    "attack",
    "budget",
    "radius",
    "seed",
    "episode",
    "won",
    "return",
    "length",
    "forced",
    "largest_norm",
    "attacked_steps",
)
ATTACKER_COLUMNS = ("kind", "seed", "place", "mean_return", "behaviour")


@dataclasses.dataclass(frozen=True)
class Source:
    folder: RunFolder
    subject: Subject
    team_digest: str
    env: str = ""
    method: str = ""

    @property
    def name(self) -> str:
        return str(self.folder.path)

    @property
    def fresh(self) -> str:
        """What this audit's attackers on actions are called beside others'."""
        generator = self.folder.manifest.settings.get("generator", "ega")
        return "fresh" if generator == "ega" else f"fresh-{generator}"


def read_sources(folders: Sequence[RunFolder]) -> list[Source]:
    teams = {folder.path: _trained(folder) for folder in folders if folder.manifest.kind == "train"}
    known = {source.team_digest: source.subject for source in teams.values()}
    sources = []
    for folder in folders:
        digest = folder.manifest.team_digest or ""
        # An audit of format 1 knows its team by the digest alone.
        subject = (
            known.get(digest) or folder.manifest.subject or Subject(name=folder.path.resolve().name)
        )
        sources.append(teams.get(folder.path) or Source(folder, subject, digest))
    envs = env_labels([source.folder.manifest for source in sources])
    methods = team_labels(
        [
            (env, one.subject, one.team_digest, one.folder.manifest)
            for env, one in zip(envs, sources, strict=True)
        ]
    )
    return [
        dataclasses.replace(source, env=env, method=method)
        for source, env, method in zip(sources, envs, methods, strict=True)
    ]


def studies(sources: Sequence[Source]) -> Iterator[Study]:
    for env in dict.fromkeys(source.env for source in sources):
        own = [source for source in sources if source.env == env]
        frames = [_frames(source) for source in own]
        joined = {name: _joined(one[name] for one in frames) for name in frames[0]}
        results, sweep = (_one_per_cell(joined.pop(name)) for name in ("results", "sweep"))
        # A copy of a run is no further seed, and of two searches one curve is drawn.
        curve = joined["metrics"].groupby(["method", "seed", "stage", "attack"], dropna=False).run
        joined["metrics"] = joined["metrics"][curve.transform("first") == joined["metrics"].run]
        spec = own[0].folder.manifest.env_spec
        yield Study(env, spec["can_win"], spec["max_steps"], results, sweep, **joined)


def _trained(folder: RunFolder) -> Source:
    arrays = checkpoints.load(folder.result)
    subject = Subject(
        name=folder.path.resolve().name,
        settings=folder.manifest.settings,
        steps=int(arrays["steps"][0]),
    )
    return Source(folder, subject, checkpoints.team_digest(arrays))


def _frames(source: Source) -> dict[str, pd.DataFrame]:
    run, kind = Run.of(source.folder), source.folder.manifest.kind
    try:
        frames = {
            "results": _final(pd.DataFrame(run.results), RESULT_COLUMNS),
            "sweep": _final(pd.DataFrame(run.sweep), RESULT_COLUMNS),
            "episodes": _final(
                run.episodes if (run.path / EPISODES).exists() else pd.DataFrame(), EPISODE_COLUMNS
            ),
            "metrics": pd.DataFrame(columns=metrics.COLUMNS)
            if kind == "evaluation"
            else run.metrics,
            "skipped": pd.DataFrame(run.table("skipped"), columns=["attack", "reason"]),
            "attackers": pd.DataFrame(run.table("attackers"), columns=ATTACKER_COLUMNS),
        }
        frames["metrics"] = frames["metrics"].astype({"seed": int, "steps": int})
        if frames["results"].empty:
            raise ValueError("rows are missing")
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{run.path} has a missing or damaged table: {error}") from None
    searches = {"search": "fresh", "search-obs": FRESH["observations"]}
    frames["metrics"]["attack"] = frames["metrics"].stage.map(searches)
    frames["attackers"]["attack"] = "own" if kind == "train" else "fresh"
    labels: dict[str, Any] = {"method": source.method, "run": source.name}
    for name in ("results", "sweep"):
        frames[name] = (
            frames[name]
            .assign(steps=source.subject.steps, is_audit=kind == "audit")
            .astype({"steps": float})
        )
    return {
        name: frame.replace({"attack": {"fresh": source.fresh}}).assign(**labels)
        for name, frame in frames.items()
    }


def _final(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Without the rows of a team before its hardening."""
    rows = (rows[rows.team != "before"] if "team" in rows else rows).reindex(columns=columns)
    numbers = {*LIMITS, "win_rate", "max_attacked_steps", "search_steps"} & set(columns)
    return rows.astype(dict.fromkeys(numbers, float) | {"seed": int, "attack": object})


def _joined(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    frames = list(frames)
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def _one_per_cell(rows: pd.DataFrame) -> pd.DataFrame:
    """Of two tests of a cell, the longer counts. Of two searches, the one that did more harm."""
    cell = ["method", "attack", *LIMITS, "seed"]
    rows = rows.assign(is_audit=rows.groupby(cell, dropna=False).is_audit.transform("any"))
    precedence = rows.assign(episodes=-rows.episodes.where(rows.converged.isna(), 0))
    kept = precedence.sort_values(["episodes", score_name(rows)], kind="stable").drop_duplicates(
        cell
    )
    first_seen = rows.groupby(cell, sort=False, dropna=False).ngroup()
    return rows.loc[first_seen[kept.index].sort_values().index]
