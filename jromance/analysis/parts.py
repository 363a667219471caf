"""Which of a study's results go into which table, and under which headings."""

import pandas as pd

from jromance.analysis.order import by_number
from jromance.analysis.plots import score
from jromance.analysis.study import Study
from jromance.analysis.worst import LIMITS, STRONGEST, limit_text, worst_cases

CHOSEN, CROSS_PLAY = "Results", "Cross-play"


def parts(study: Study, is_wins: bool) -> dict[str, pd.DataFrame]:
    """By title, rows in the order of their columns, with a `score`, a `heading` and a `limit`."""
    rows = study.results
    clean, attacked = rows[rows.attack == "none"], rows[rows.attack != "none"]
    worst = _worst(study, attacked, "win_rate" if is_wins else "mean_return")
    is_crossed = attacked.made_for.notna() & (attacked.made_for.nunique() > 1)
    crossed, others = attacked[is_crossed], attacked[~is_crossed]
    is_on_observations = others.radius.notna() & others.budget.isna()
    is_changed = others.threat == "changed game"
    found = {
        "Worst case": worst,
        "Attacks on actions": others[~is_on_observations & ~is_changed],
        "Attacks on observations": others[is_on_observations],
        "Changed games": others[is_changed],
    }
    found = {
        title: _headed(study, pd.concat([clean[clean.method.isin(part.method)], part]))
        for title, part in found.items()
        if len(part)
    } or ({"No attack": _headed(study, clean)} if len(clean) else {})
    if len(crossed):
        found[CROSS_PLAY] = _by_target(study, crossed)
    if len(chosen := _chosen(study, _headed(study, _joined(rows, worst)))):
        found = {CHOSEN: chosen} | found
    return {title: part.assign(score=score(part, is_wins)) for title, part in found.items()}


def column_names(study: Study) -> list[str]:
    """All that a user can choose as a column: attacks and threats, alone or with their limits."""
    attacked = study.results[study.results.attack != "none"]
    rows = _headed(study, _joined(study.results, _worst(study, attacked, "mean_return")))
    return list(dict.fromkeys([*rows.attack, *rows.full_name]))


def _joined(rows: pd.DataFrame, worst: pd.DataFrame) -> pd.DataFrame:
    """An attack is called "traitor", and so is its threat."""
    worst = worst[~worst.attack.isin(rows.attack)]
    return pd.concat([rows, worst]) if len(worst) else rows


def _worst(study: Study, attacked: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Only an audit has looked for the worst case. Anywhere else, it would flatter."""
    tested = ["method", "seed", *LIMITS, attacked.threat.str.replace(r"^[^(]*", "", regex=True)]
    is_audited = attacked.groupby(tested, dropna=False).is_audit.transform("any")
    others = pd.concat([one for one in (study.sweep, study.probes) if len(one)] or [study.sweep])
    worst = worst_cases(attacked.loc[is_audited.astype(bool)], others, ["method", "seed"], measure)
    return worst.assign(attack=worst.threat, max_attacked_steps=None, trained_against=None)


def _headed(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    limits = [
        "" if threat in ("", "changed game") else limit_text(*limits)
        for threat, *limits in rows[["threat", *LIMITS]].to_numpy()
    ]
    names = [
        f"{attack} ({limit})" if limit else attack
        for attack, limit in zip(rows.attack, limits, strict=True)
    ]
    rows = rows.assign(heading=rows.attack.map(study.shown), limit=limits, full_name=names)
    return _ordered(rows, rows.attack, by_number(rows.attack))


def _chosen(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    names = rows.full_name.where(rows.full_name.isin(study.columns), rows.attack)
    is_renamed = names.map(study.shown) != names
    rows = rows.assign(heading=names.map(study.shown).where(is_renamed, rows.heading))
    return _ordered(rows, names, list(study.columns))


def _by_target(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """A set of attackers goes by the team that it was made for, unless that team has several."""
    rows = _headed(study, rows[~rows.attack.str.endswith(STRONGEST)])
    is_alone = rows.groupby(["made_for", "limit"]).attack.transform("nunique") == 1
    rows = rows.assign(heading=rows.made_for.where(is_alone, rows.heading))
    ordered = _ordered(rows, rows.made_for, [*dict.fromkeys([*study.methods, *rows.made_for])])
    return ordered.sort_values(LIMITS, kind="stable")


def _ordered(rows: pd.DataFrame, keys: pd.Series, order: list[str]) -> pd.DataFrame:
    """The rows whose key is in `order`, in that order and then by their limits."""
    places = keys.map({key: place for place, key in enumerate(order)}).to_numpy(float)
    placed = rows.assign(place=places).dropna(subset="place")
    return placed.sort_values(["place", *LIMITS], kind="stable").reset_index(drop=True)
