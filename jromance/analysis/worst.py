"""The worst case for each kind of attack."""

import pandas as pd

LIMITS = ["budget", "radius"]


def score_name(rows: pd.DataFrame) -> str:
    return "win_rate" if rows.win_rate.notna().all() else "mean_return"


def limit_text(budget: float, radius: float) -> str:
    """Such as "budget 8"."""
    given = zip(LIMITS, (budget, radius), strict=True)
    return ", ".join(f"{name} {value:g}" for name, value in given if pd.notna(value)) or "no limit"


def with_smaller_limits(rows: pd.DataFrame, sweep: pd.DataFrame, per: list[str]) -> pd.DataFrame:
    """`rows`, and the sweep's points below their limits as further attacks within those.

    An attacker can do more harm with less: what it does depends on the share that it has left.
    """
    if sweep.empty:
        return rows
    points = sweep.merge(
        rows[[*per, "attack", *LIMITS]], on=[*per, "attack"], suffixes=("_used", "")
    )
    used, limit = points.budget_used.fillna(points.radius_used), points.budget.fillna(points.radius)
    points = points.assign(attack=points.attack + " at " + used.map("{:g}".format))
    return pd.concat(
        [rows, points[(used > 0) & (used < limit)].reindex(columns=rows.columns)], ignore_index=True
    )


def worst_cases(rows: pd.DataFrame, per: list[str], score: str | None = None) -> pd.DataFrame:
    """For each of `per` and each limit, the row of the attack that did most harm.

    Only attacks within the same limit compete, so the traitor, which has none, stands apart.
    """
    attacked = rows[rows.attack != "none"].sort_values(
        [score or score_name(rows), "mean_return"], kind="stable"
    )
    return attacked.drop_duplicates([*per, *LIMITS]).sort_values([*LIMITS, *per])
