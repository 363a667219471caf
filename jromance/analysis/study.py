"""All that a report knows of one environment."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from jromance.analysis.terminal import search_ending


@dataclass(frozen=True)
class Study:
    """Every frame has the columns `method`, which labels a kind of team, and `run`."""

    env: str
    can_win: bool
    max_steps: int
    results: pd.DataFrame
    """A row per method, attack, limit and seed, with the team's `steps`."""
    sweep: pd.DataFrame
    episodes: pd.DataFrame
    metrics: pd.DataFrame
    attackers: pd.DataFrame
    skipped: pd.DataFrame

    @property
    def methods(self) -> list[str]:
        return list(self.results.method.unique())

    def cautions(self) -> Iterator[str]:
        """What would make a comparison unfair, or a figure weaker than it looks."""
        by_method = self.results.groupby("method", sort=False)
        steps = {method: sorted(rows.steps.dropna().unique()) for method, rows in by_method}
        if len({count for counts in steps.values() for count in counts}) > 1:
            listed = (
                f"{method} {' and '.join(f'{int(count):,}' for count in counts)}"
                for method, counts in steps.items()
                if counts
            )
            yield f"Unequal steps of training: {'; '.join(listed)}."
        if len(steps) > 1 and (unknown := [method for method in steps if not steps[method]]):
            yield f"The steps of training are not known for {', '.join(unknown)}."
        counts = by_method.seed.nunique()
        if counts.nunique() > 1:
            listed = (f"{method} has {count}" for method, count in counts.items())
            yield f"Missing seeds: {'; '.join(listed)}."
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
