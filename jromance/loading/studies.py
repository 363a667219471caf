"""Reading run folders into studies, one for each environment."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from jromance.analysis.order import by_number
from jromance.analysis.study import Study
from jromance.analysis.terminal import warning_lines
from jromance.analysis.worst import LIMITS, ball_text, comparable, score_name
from jromance.loading.attacks import LEARNED, NAMES
from jromance.loading.labels import attack_labels, env_labels, team_labels
from jromance.loading.saved import Saved
from jromance.settings.parts import method_spec
from jromance.settings.resolution import departures
from jromance.settings.schema import TrainSettings
from jromance.storage import metrics, migrations
from jromance.storage.folder import RunFolder, Subject
from jromance.storage.results import EPISODE_KINDS, EPISODES, FRESH, Run
from jromance.utils.paths import as_text

RESULT_COLUMNS = (
    *("attack", "budget", "radius", "seed", "episodes", "win_rate", "mean_return", "max_spent"),
    *("max_forced", "max_norm", "max_attacked_steps", "search_steps", "converged"),
    *("strongest_win_rate", "strongest_return", "norm", "victims", "threat", "effort", "suite"),
    *("trained_against", "made_in_simulator", "purpose"),
)
EPISODE_COLUMNS = tuple(EPISODE_KINDS)[1:]
BREAKING_COLUMNS = (
    "threat",
    "limit",
    "seed",
    "value",
    "low",
    "high",
    "attack",
    "measure",
    "norm",
    "victims",
)
ATTACKER_COLUMNS = ("kind", "seed", "place", "mean_return", "behaviour")


@dataclasses.dataclass(frozen=True)
class Source:
    folder: RunFolder
    subject: Subject
    team_digest: str
    env: str = ""
    method: str = ""
    seed: int | None = None
    """For a team from outside that shares a label with others, its number among them."""

    @property
    def name(self) -> str:
        """The folder's path, as text."""
        return as_text(self.folder.path)

    @functools.cached_property
    def attack_ids(self) -> dict[str, str]:
        """By the name in its rows, the digest of each attack that is not built in."""
        manifest = self.folder.manifest
        if migrations.named_attacks(manifest.format_version):
            return {name: one for name, one in manifest.attack_ids.items() if name != "own"}
        names = dict.fromkeys(row["attack"] for row in Run.of(self.folder).results)
        others = [name for name in names if name not in NAMES and not LEARNED.fullmatch(name)]
        return migrations.attack_ids(manifest.attacks, others)

    @property
    def caveat(self) -> str | None:
        """What must be said with any result of its game."""
        game = self.folder.manifest.game
        said = Run.of(self.folder).results[0].get("caveat")
        return str(said) if said else migrations.caveat(game.name, game.version)

    @property
    def fresh(self) -> str:
        """What this audit's attackers on actions are called beside others'."""
        generator = self.folder.manifest.settings.get("generator", "ega")
        return "fresh" if generator == "ega" else f"fresh-{generator}"


def read_sources(folders: Sequence[RunFolder]) -> list[Source]:
    """The folders, each with the labels of its game and its team."""
    teams = {folder.path: _trained(folder) for folder in folders if folder.manifest.kind == "train"}
    known = {source.team_digest: source.subject for source in teams.values()}
    sources = []
    for folder in folders:
        manifest = folder.manifest
        digest = f"{manifest.team_digest}{manifest.defense}"
        # A team has one name, wherever it lay. An audit of format 1 knows it by the digest alone.
        subject = manifest.subject or Subject(name=as_text(folder.path.resolve().name))
        sources.append(
            teams.get(folder.path) or Source(folder, known.setdefault(digest, subject), digest)
        )
    envs = env_labels([source.folder.manifest for source in sources])
    methods = team_labels(
        [
            (env, one.subject, one.team_digest, one.folder.manifest)
            for env, one in zip(envs, sources, strict=True)
        ]
    )
    return [
        dataclasses.replace(source, env=env, method=method, seed=seed)
        for source, env, (method, seed) in zip(sources, envs, methods, strict=True)
    ]


def in_usual_order(sources: Sequence[Source]) -> list[Source]:
    """By game and by row, as they come, but in the order of any numbers in their names."""
    envs, methods = by_number(one.env for one in sources), by_number(one.method for one in sources)
    return sorted(sources, key=lambda one: (envs.index(one.env), methods.index(one.method)))


def read_studies(sources: Sequence[Source]) -> Iterator[Study]:
    """A study for each game among the sources. Games and rows keep their order."""
    for env in dict.fromkeys(source.env for source in sources):
        own = [one for one in sources if one.env == env]
        labels = attack_labels(
            [(digest, name) for one in own for name, digest in one.attack_ids.items()],
            {key: name for one in own for key, name in one.folder.manifest.attack_labels.items()},
        )
        methods = {one.team_digest: one.method for one in own}
        targets = {
            labels[digest]: methods[team]
            for one in own
            for digest, team in one.folder.manifest.attack_targets.items()
            if digest in labels and team in methods
        }
        frames = [_frames(source, labels, targets) for source in own]
        joined = {name: _joined(one[name] for one in frames) for name in frames[0]}
        results, sweep = (_one_per_cell(joined.pop(name)) for name in ("results", "sweep"))
        # A copy of a run is no further seed, and of two searches one curve is drawn.
        curve = joined["metrics"].groupby(["method", "seed", "stage", "attack"], dropna=False).run
        points = joined["metrics"][curve.transform("first") == joined["metrics"].run]
        extra = points.groupby(["method", "stage", "attack", "steps"], dropna=False).extra_steps
        joined["metrics"] = points.assign(steps=points.steps + extra.transform("mean").fillna(0))
        game = own[0].folder.manifest.game
        yield Study(
            env=env,
            family=game.name.partition("/")[0] if "/" in game.name else env,
            version=game.version,
            can_win=game.spec["can_win"],
            max_steps=game.spec["max_steps"],
            results=results,
            sweep=sweep,
            caveat=own[0].caveat,
            departures={
                method: departures(TrainSettings, settings)
                for method, settings in {one.method: one.subject.settings for one in own}.items()
            },
            **joined,
        )


def _trained(folder: RunFolder) -> Source:
    saved = Saved.of(folder, folder.result)
    return Source(folder, saved.subject, saved.team_digest)


def _frames(
    source: Source, attacks: dict[str, str], targets: dict[str, str]
) -> dict[str, pd.DataFrame]:
    """`attacks` labels them by digest, and `targets` gives the rows that some were made for."""
    run, kind, subject = Run.of(source.folder), source.folder.manifest.kind, source.subject
    episodes = run.episodes if (run.path / EPISODES).exists() else pd.DataFrame()
    points = pd.DataFrame(columns=metrics.COLUMNS) if kind == "evaluation" else run.metrics
    frames = {
        "results": _final(pd.DataFrame(run.results), RESULT_COLUMNS),
        "sweep": _final(pd.DataFrame(run.sweep), RESULT_COLUMNS),
        "probes": _final(pd.DataFrame(run.table("probes")), RESULT_COLUMNS),
        "breaking": pd.DataFrame(run.breaking, columns=BREAKING_COLUMNS),
        "warnings": pd.DataFrame(
            {
                "attack": None,
                "message": warning_lines(run.results, run.warnings) if kind == "audit" else [],
            }
        ),
        "episodes": _final(episodes, EPISODE_COLUMNS),
        "metrics": points.astype({"seed": int, "steps": int, "extra_steps": float}),
        "skipped": pd.DataFrame(run.table("skipped"), columns=["attack", "reason"]),
        "attackers": pd.DataFrame(run.table("attackers"), columns=ATTACKER_COLUMNS),
    }
    searches = {"search": "fresh", "search-obs": FRESH["observations"]}
    frames["metrics"]["attack"] = frames["metrics"].stage.map(searches)
    frames["attackers"]["attack"] = "own" if kind == "train" else "fresh"
    renamed = {name: attacks[digest] for name, digest in source.attack_ids.items()}
    renamed["fresh"] = source.fresh
    for name, frame in frames.items():
        attack = frame.attack.map(lambda name: renamed.get(name, name)).astype(object)
        frames[name] = frame.assign(attack=attack, method=source.method, run=source.name)
        if source.seed is not None:
            frames[name]["seed"] = source.seed
    ball = ball_text(*(source.folder.manifest.settings.get(name) for name in ("norm", "victims")))
    frames["episodes"].loc[frames["episodes"].radius.notna(), "attack"] += ball
    for name in ("results", "sweep", "probes"):
        rows = comparable(
            frames[name].assign(made_for=frames[name].attack.map(targets).astype(object))
        )
        extra = rows.seed.map(subject.extra_steps).astype(float)
        frames[name] = rows.assign(
            steps=extra.fillna(0) + (math.nan if subject.steps is None else subject.steps),
            is_undercounted=extra.isna()
            & method_spec(subject.settings.get("method", "")).plays_extra_steps,
            is_audit=kind == "audit",
            env_version=source.folder.manifest.game.version,
            caveat=source.caveat,
        )
    return frames


def _final(rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Without the rows of a team before its hardening."""
    rows = (rows[rows.team != "before"] if "team" in rows else rows).reindex(columns=columns)
    numbers = {
        *LIMITS,
        "win_rate",
        "max_forced",
        "max_attacked_steps",
        "search_steps",
        "effort",
    } & set(columns)
    return rows.astype(dict.fromkeys(numbers, float) | {"seed": int, "attack": object})


def _joined(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    frames = list(frames)
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)


def _one_per_cell(rows: pd.DataFrame) -> pd.DataFrame:
    """Of two tests of a cell, the longer counts. Of two searches, the one that did more harm."""
    cell = ["method", "attack", *LIMITS, "seed"]
    rows = rows.assign(is_audit=rows.groupby(cell, dropna=False).is_audit.transform("any"))
    is_crafted = rows.attack.str.match(r"(pgd|black-box)($| \()")
    is_search = rows.converged.notna() | rows.effort.notna() | is_crafted
    precedence = rows.assign(episodes=-rows.episodes.mask(is_search, 0))
    kept = precedence.sort_values(["episodes", score_name(rows)], kind="stable").drop_duplicates(
        cell
    )
    first_seen = rows.groupby(cell, sort=False, dropna=False).ngroup()
    return rows.loc[first_seen[kept.index].sort_values().index]
