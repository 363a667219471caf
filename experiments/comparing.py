"""Per-seed figures with their provenance, and tables of them beside the papers'."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from experiments.declaring import Experiment
from experiments.scheduling import Cell
from jromance.analysis.plots import score
from jromance.analysis.statistics import PERCENT, POSITIVE, UNBOUNDED, estimate
from jromance.analysis.terminal import game_title
from jromance.loading.saved import usual_limits
from jromance.loading.studies import read_sources
from jromance.settings.resolution import departures
from jromance.settings.schema import AuditSettings, RunSettings, TrainSettings
from jromance.storage.folder import open_folder
from jromance.storage.results import Run
from jromance.utils.errors import InputError

PAPERS = Path(__file__).parent / "papers"
COLUMNS = (
    *("env", "team", "attack", "budget", "radius", "seed", "episodes", "win_rate", "mean_return"),
    *("max_spent", "search_steps", "converged", "effort", "suite", "steps", "settings"),
    *("version", "jax", "device", "env_version", "caveat", "breaks_at"),
)
CHOSEN = ("preset", "method", "learner", "attack_kind", "generator")
THREATS = {"paper's actions": "paper", "any actions": "any", "observations": "obs"}
"""An audit also gives the columns worst-NAME and breaking-NAME."""


def per_seed(cells: Iterable[Cell]) -> pd.DataFrame:
    """`settings` are the team's, then any audit's, where they depart from the defaults."""
    rows = []
    for cell in cells:
        (source,) = read_sources([folder := open_folder(cell.folder)])
        manifest, subject = folder.manifest, source.subject
        settings = _departures(TrainSettings, subject.settings)
        settings += (
            _departures(AuditSettings, manifest.settings) if manifest.kind == "audit" else []
        )
        facts = {
            "env": manifest.settings["env"],
            "settings": " ".join(settings),
            "version": manifest.versions["jromance"],
            "jax": manifest.versions["jax"],
            "device": manifest.device,
        }
        if source.caveat:
            facts |= {"env_version": manifest.game.version, "caveat": source.caveat}
        for row in _rows(Run.of(folder), cell.shows):
            extra_steps = subject.extra_steps.get(row["seed"], 0)
            facts["steps"] = subject.steps and subject.steps + extra_steps
            rows.append(row | facts | {"team": cell.team, "attack": row["attack"] + cell.suffix})
    kinds = dict.fromkeys(("budget", "search_steps", "effort", "steps"), "Int64")
    kinds |= dict.fromkeys(("radius", "win_rate", "breaks_at"), "float")
    return pd.DataFrame(rows, columns=COLUMNS).astype(kinds)


def beside_the_papers(rows: pd.DataFrame, experiment: Experiment | None = None) -> list[list[str]]:
    """One environment's table, heading first. A paper's figure follows ours in parentheses.

    Each of an experiment's teams has a line, run or not. With none, no paper is consulted.
    """
    env, can_win = rows.env.iloc[0], bool(rows.win_rate.notna().any())
    breaks_at = rows.reindex(columns=["breaks_at"]).breaks_at
    rows = rows.assign(
        score=breaks_at.fillna(score(rows, can_win)),
        limit=rows.budget.astype(float).fillna(rows.radius),
    )
    attacks = list(rows.attack.unique())
    groups = rows.groupby(["attack", "limit"], dropna=False)
    columns = dict(sorted(groups, key=lambda group: attacks.index(group[0][0])))
    varies = rows.groupby("attack").limit.nunique() > 1
    teams, published = (
        (experiment.teams, _published(experiment.paper, env)) if experiment else ({}, {})
    )

    def cell(team: str, attack: str, limit: float, scores: pd.Series, seeds: int) -> str:
        is_limit = attack.startswith("breaking")
        bounds = POSITIVE if is_limit else PERCENT if can_win else UNBOUNDED
        ours = len(scores) and estimate(scores, bounds).text(".2f" if is_limit else ".1f")
        fewer = f"(n={len(scores)})" if 0 < len(scores) < seeds else ""
        theirs = published.get((team, attack, None if attack == "none" else limit))
        return " ".join(filter(None, [ours, fewer, theirs is not None and f"({theirs:.1f})"]))

    def line(team: str) -> list[str]:
        scores = {key: column.score[column.team == team] for key, column in columns.items()}
        seeds = max(map(len, scores.values()))
        return [team, str(seeds), *(cell(team, *key, own, seeds) for key, own in scores.items())]

    heading = [f"{attack} at {limit:g}" if varies[attack] else attack for attack, limit in columns]
    title = game_title("win %" if can_win else "return", _rules(rows))
    return [[title, "seeds", *heading], *map(line, dict.fromkeys([*teams, *rows.team]))]


def _rules(rows: pd.DataFrame) -> dict[str, str]:
    """The version and the caveat of the game, which all rows of a table must share."""
    facts = rows.reindex(columns=["env_version", "caveat"]).drop_duplicates()
    if len(facts) > 1:
        raise InputError(f"these results come from several versions of {rows.env.iloc[0]}")
    return facts.iloc[0].dropna().to_dict()


def _rows(run: Run, shows: Sequence[str] | None) -> Iterator[dict]:
    played = [row for row in run.results if row.get("team") != "before"]
    for row in played + _summaries(run):
        if shows is None or row["attack"] in shows:
            yield row
        if shows and "five best" in shows and row["attack"] == "fresh":
            # The random generator saves none: its one attack stands for them.
            wins, returns = (
                row.get("saved_win_rate", row["win_rate"]),
                row.get("saved_return", row["mean_return"]),
            )
            yield row | {"attack": "five best", "win_rate": wins, "mean_return": returns}


def _summaries(run: Run) -> list[dict]:
    """An audit's worst cases and breaking limits. Unbroken, the last limit held counts."""
    if "suite" not in run.results[0]:
        return []
    rows = [row | {"attack": "worst"} for row in run.worst]
    for row in run.breaking:
        value = row["low"] if row["value"] is None else row["value"]
        kept = {name: row.get(name) for name in ("threat", "seed", "effort")}
        rows.append(kept | {"attack": "breaking", "breaks_at": value})
    common = {name: run.results[0].get(name) for name in ("suite", "env_version", "caveat")}
    return [
        row | common | {"attack": f"{row['attack']}-{THREATS[row['threat']]}"}
        for row in rows
        if row["threat"] in THREATS
    ]


def _departures(model: type[RunSettings], settings: dict) -> list[str]:
    chosen = {name: settings[name] for name in CHOSEN if name in settings}
    return [f"{name}={value}" for name, value in (chosen | departures(model, settings)).items()]


def _published(paper: str, env: str) -> dict[tuple[str, str, float | None], float]:
    """That paper's figures for this map, which come from StarCraft II. SMAX is another game."""
    family, _, map_name = env.partition("/")
    figures = pd.read_csv(PAPERS / f"{paper}.csv")
    if family not in ("smac-sim", "smac") or map_name not in figures:
        return {}
    figures = figures.fillna({"limit": usual_limits(env).budget}).dropna(subset=map_name)
    return {
        (team, attack, None if attack == "none" else limit): figure
        for team, attack, limit, figure in figures[["team", "attack", "limit", map_name]].to_numpy()
    }
