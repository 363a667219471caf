"""The worst case within each threat model."""

import numpy as np
import pandas as pd

LIMITS = ["budget", "radius"]
THREATS = ["paper's actions", "any actions", "observations", "traitor"]
STRONGEST = ", strongest"
NEEDED = ["attack", *LIMITS, "seed", "win_rate", "mean_return", "threat", "norm", "victims"]


def score_name(rows: pd.DataFrame) -> str:
    """The column that ranks these rows: the win rate, or else the return."""
    return "win_rate" if rows.win_rate.notna().all() else "mean_return"


def limit_text(budget: float, radius: float) -> str:
    """Such as "budget 8"."""
    words = [
        f"{name} {value:g}" if np.isfinite(value) else f"no {name}"
        for name, value in zip(LIMITS, (budget, radius), strict=True)
        if pd.notna(value)
    ]
    return ", ".join(words) or "no limit"


def ball_text(norm: object, victims: object) -> str:
    """Such as " (linf, all victims)", and nothing for ROMAO's own."""
    count = "all" if victims == "all" else f"{victims:.0f}" if pd.notna(victims) else "1"
    words = ["linf"] * (norm == "linf") + [f"{count} victims"] * (count != "1")
    return f" ({', '.join(words)})" if words else ""


def comparable(rows: pd.DataFrame) -> pd.DataFrame:
    """`rows`, in a form in which those with one name and the same limits belong together.

    Another norm or number of victims joins the names of the attack and of its threat. An attack
    with a radius that also forces actions without limit gets a budget of infinity. The strongest
    attacker of a set gets a row beside the set's.
    """
    rows = rows.reindex(columns=rows.columns.union(NEEDED, sort=False))
    rows = rows.astype(
        dict.fromkeys([*LIMITS, "win_rate"], float) | {"attack": object, "threat": object}
    )
    if "max_forced" in rows:
        rows["budget"] = rows.budget.mask(rows.budget.isna() & rows.max_forced.notna(), np.inf)
    balls = np.array([*map(ball_text, rows.norm, rows.victims)], object)
    threats = [
        threat if isinstance(threat, str) else _former_threat(*one)
        for threat, *one in rows[["threat", "attack", *LIMITS]].to_numpy()
    ]
    rows = rows.assign(attack=rows.attack + balls, threat=np.array(threats, object) + balls)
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


def effort_curves(probes: pd.DataFrame, per: list[str]) -> pd.DataFrame:
    """The rows of the planners' efforts. A seed that settled early keeps its last score.

    Otherwise a mean over seeds would rise where the weakest seeds drop out.
    """
    rows, curve = probes[probes.purpose == "effort"], [*per, "attack", *LIMITS]
    pairs = rows.merge(rows[[*curve, "effort"]].drop_duplicates(), on=curve, suffixes=("_used", ""))
    pairs = pairs[pairs.effort_used <= pairs.effort].sort_values("effort_used", kind="stable")
    return pairs.drop_duplicates([*curve, "seed", "effort"], keep="last").sort_index()


def worst_cases(
    rows: pd.DataFrame, others: pd.DataFrame, per: list[str], score: str | None = None
) -> pd.DataFrame:
    """For each of `per` and each threat and limit in `rows`, the most harmful attack within it.

    `others` are tests at other limits. The smaller ones count, since an attacker can do more harm
    with less. The traitors, which have no limit, stand apart.
    """
    attacked = rows[rows.threat.map(_place) < len(THREATS)]
    points = others.assign(attack=[_at(*point) for point in others[["attack", *LIMITS]].to_numpy()])
    played = pd.concat([attacked, points]) if len(others) else attacked
    keys = [*per, "threat", *LIMITS]
    pairs = attacked[keys].drop_duplicates().merge(played, on=per, suffixes=("", "_used"))
    budget, radius = (pairs[f"{name}_used"].fillna(0) for name in LIMITS)
    is_within = (budget <= pairs.budget.fillna(0)) & (radius <= pairs.radius.fillna(0))
    # Within a budget, any threat but the paper's own takes in whatever only forces actions.
    only_forces = (radius == 0) & (budget > 0) & (pairs.threat != THREATS[0])
    is_idle = (budget == 0) & (radius == 0) & pairs[LIMITS].gt(0).any(axis=1)
    ranked = pairs[is_within & ~is_idle & ((pairs.threat_used == pairs.threat) | only_forces)]
    ranked = ranked.sort_values([score or score_name(rows), "mean_return"], kind="stable")
    worst = ranked.drop_duplicates(keys).assign(place=lambda worst: worst.threat.map(_place))
    return worst.sort_values(["place", "threat", *LIMITS, *per])[rows.columns]


def _place(threat: str) -> int:
    name = threat.partition(" (")[0]
    return THREATS.index(name) if name in THREATS else len(THREATS)


def _former_threat(attack: str, budget: float, radius: float) -> str:
    """Rows of formats 1 and 2 name none. Only a name can tell ROMANCE's attackers from others."""
    if pd.notna(radius):
        return "observations"
    if pd.isna(budget):
        return "" if attack == "none" else "traitor"
    return THREATS[0] if attack in ("random", "own") or attack.startswith("fresh") else THREATS[1]


def _at(attack: str, budget: float, radius: float) -> str:
    if pd.notna(budget) and pd.notna(radius):
        return f"{attack} at {limit_text(budget, radius)}"
    return f"{attack} at {np.fmax(budget, radius):g}"
