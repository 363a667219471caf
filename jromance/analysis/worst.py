"""The worst case within each limit."""

import numpy as np
import pandas as pd

LIMITS = ["budget", "radius"]
STRONGEST = ", strongest"


def score_name(rows: pd.DataFrame) -> str:
    return "win_rate" if rows.win_rate.notna().all() else "mean_return"


def limit_text(budget: float, radius: float) -> str:
    """Such as "budget 8"."""
    words = [
        f"{name} {value:g}" if np.isfinite(value) else f"no {name}"
        for name, value in zip(LIMITS, (budget, radius), strict=True)
        if pd.notna(value)
    ]
    return ", ".join(words) or "no limit"


def comparable(rows: pd.DataFrame) -> pd.DataFrame:
    """`rows`, with a row for each strongest attacker that stands beside the mean of a set.

    An attack with a radius that also forces actions without limit gets a budget of infinity.
    """
    rows = rows.astype(dict.fromkeys([*LIMITS, "win_rate"], float))
    if "max_forced" in rows:
        rows["budget"] = rows.budget.mask(rows.budget.isna() & rows.max_forced.notna(), np.inf)
    if "strongest_return" not in rows or (ranked := rows.dropna(subset="strongest_return")).empty:
        return rows
    strongest = ranked.assign(
        attack=ranked.attack + STRONGEST,
        win_rate=ranked.strongest_win_rate.astype(float),
        mean_return=ranked.strongest_return,
    )
    return pd.concat([rows, strongest]).sort_index(kind="stable").reset_index(drop=True)


def along(limit: str, rows: pd.DataFrame, sweep: pd.DataFrame, per: list[str]) -> pd.DataFrame:
    """`rows`, and the points of the sweep at which nothing but `limit` is changed."""
    fixed = [*per, "attack", *(name for name in LIMITS if name != limit)]
    points = sweep.merge(rows[fixed].drop_duplicates(), on=fixed) if len(sweep) else None
    points = pd.concat([rows, points], ignore_index=True)
    return points[np.isfinite(points[limit])]


def worst_cases(
    rows: pd.DataFrame, sweep: pd.DataFrame, per: list[str], score: str | None = None
) -> pd.DataFrame:
    """For each of `per` and each limit in `rows`, the attack within it that did most harm.

    The sweep's smaller limits count, since an attacker can do more harm with less. The traitor,
    which has no limit, stands apart.
    """
    attacked = rows[rows.attack != "none"]
    points = sweep.assign(attack=[_at(*point) for point in sweep[["attack", *LIMITS]].to_numpy()])
    played = pd.concat([attacked, points]) if len(sweep) else attacked
    pairs = (
        attacked[[*per, *LIMITS]].drop_duplicates().merge(played, on=per, suffixes=("", "_used"))
    )
    used, allowed = pairs[[f"{name}_used" for name in LIMITS]], pairs[LIMITS]
    is_within = (used.fillna(0).to_numpy() <= allowed.fillna(0).to_numpy()).all(1)
    has_limit = used.notna().any(axis=1) == allowed.notna().any(axis=1)
    is_idle = used.fillna(0).eq(0).all(axis=1) & allowed.gt(0).any(axis=1)
    ranked = pairs[is_within & has_limit & ~is_idle].sort_values(
        [score or score_name(rows), "mean_return"], kind="stable"
    )
    return ranked.drop_duplicates([*per, *LIMITS]).sort_values([*LIMITS, *per])[rows.columns]


def _at(attack: str, budget: float, radius: float) -> str:
    if pd.notna(budget) and pd.notna(radius):
        return f"{attack} at {limit_text(budget, radius)}"
    return f"{attack} at {np.fmax(budget, radius):g}"
