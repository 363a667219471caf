"""All that a report knows of one environment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pandas as pd

from jromance.analysis.terminal import IN_SIMULATOR, search_ending

EQUAL_ENOUGH = 0.01  # Episodes differ in length, so no two runs of ROMANCE play the same steps.


@dataclass(frozen=True)
class Study:
    """Every frame has the columns `method`, which labels a kind of team, and `run`."""

    env: str
    family: str
    """Such as smac-sim. Only maps of one family and version share a table."""
    version: str
    can_win: bool
    max_steps: int
    results: pd.DataFrame
    """A row per method, attack, limit and seed, with all the `steps` of the team's training.

    `made_for` is the method that saved attackers were made for, if it is in the study.
    """
    sweep: pd.DataFrame
    probes: pd.DataFrame
    """The audits' further tests, each with its `purpose`."""
    breaking: pd.DataFrame
    warnings: pd.DataFrame
    episodes: pd.DataFrame
    metrics: pd.DataFrame
    attackers: pd.DataFrame
    skipped: pd.DataFrame
    caveat: str | None = None
    """The game's own, which goes with every result."""
    departures: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By method, the settings of its training that are not this game's defaults."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The attacks that the user chose, in order, with the names to show."""

    def shown(self, attack: str) -> str:
        """What tables and figures call an attack."""
        return self.columns.get(attack, attack)

    @property
    def methods(self) -> list[str]:
        """The labels of the rows, in order."""
        return list(self.results.method.unique())

    def cautions(self) -> Iterator[str]:
        """What would make a comparison unfair, or a figure weaker than it looks."""
        if self.caveat:
            yield f"{self.env}: {self.caveat}."
        by_method = self.results.groupby("method", sort=False)
        means = by_method.steps.mean()
        if (steps := means.dropna()).max() > (1 + EQUAL_ENOUGH) * steps.min():
            listed = (f"{method} {count:,.0f}" for method, count in steps.items())
            yield f"Unequal steps of training: {'; '.join(listed)}."
        if len(means) > 1 and len(unknown := means.index[means.isna()]):
            yield f"The steps of training are not known for {', '.join(unknown)}."
        counts = by_method.seed.nunique()
        if counts.nunique() > 1:
            listed = (f"{method} has {count}" for method, count in counts.items())
            yield f"Missing seeds: {'; '.join(listed)}."
        for row in self.warnings.drop_duplicates(["method", "message"]).itertuples():
            yield f"{row.method}: {row.message}."
        suites = by_method.suite.agg(lambda own: " and ".join(own.dropna().unique()))
        if (suites := suites[suites != ""]).nunique() > 1:
            each = "; ".join(f"{method} {suite}" for method, suite in suites.items())
            yield f"Unequal suites: {each}."
        if len(made := self.results.dropna(subset="made_in_simulator").attack.unique()):
            yield f"{', '.join(made)}: {IN_SIMULATOR}."
        for row in self.skipped.drop_duplicates(["method", "attack"]).itertuples():
            yield f"{row.method} was not tested under {row.attack}: {row.reason}."
        for method, rows in by_method:
            for (attack, *_), cell in rows.groupby(
                ["attack", "budget", "radius"], sort=False, dropna=False
            ):
                if missing := sorted(set(rows.seed) - set(cell.seed)):
                    seeds = ", ".join(map(str, missing))
                    yield f"Missing seeds: {method} under {attack} lacks {seeds}."
                if len(capped := cell[cell.converged.eq(False)]):
                    yield f"{method} under {attack}: {search_ending(capped)}."
