"""Playing a saved team under given attacks."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jromance.errors import InputError, nearest
from jromance.referee import Opponent, Referee
from jromance.runs.metrics import Row
from jromance.runs.results import FIXED_ATTACKS, result_rows
from jromance.runs.saved import Saved
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import EvaluateSettings
from jromance_envs import Env

Source = str | os.PathLike[str]
DEFAULT_ATTACKS = ("none", "random")


def evaluate(
    team: Source, attacks: Source | Sequence[Source] = DEFAULT_ATTACKS, **given: Any
) -> list[Row]:
    """A row per attack and seed, from exactly `episodes` episodes each.

    An attack is "none", "random", or a run or audit whose attackers are played. `given` may
    set `episodes`, `budget`, `env` and `env_options`; all but the first default to the run's.
    """
    return evaluate_with_env(team, attacks, **given)[1]


def evaluate_with_env(
    team: Source, attacks: Source | Sequence[Source] = DEFAULT_ATTACKS, **given: Any
) -> tuple[str, list[Row]]:
    """`evaluate`, with the name of the environment that was played."""
    values = flatten(given)
    settings = validate(EvaluateSettings, values)
    saved = Saved.load(team)
    env, env_values = saved.make_env(values)
    networks, params = saved.team(env)
    attacks = [attacks] if isinstance(attacks, str | os.PathLike) else attacks
    opponents = dict(_find_opponent(os.fspath(attack), saved, env) for attack in attacks)
    budget = saved.settings.budget if settings.budget is None else settings.budget
    referee = Referee(env, networks.policy, saved.seeds)
    return env_values["env"], result_rows(referee, params, opponents, budget, settings.episodes)


def _find_opponent(name: str, team: Saved, env: Env) -> tuple[str, Opponent]:
    if name.lower() in FIXED_ATTACKS:
        return name.lower(), FIXED_ATTACKS[name.lower()]
    if not Path(name).expanduser().exists():
        raise InputError(
            f"the attack {name!r} is neither a folder of attackers nor one of "
            f"{', '.join(FIXED_ATTACKS)}; did you mean {nearest(name, FIXED_ATTACKS)!r}?"
        )
    attackers = Saved.load(name)
    is_own = attackers.folder.manifest.id == team.folder.manifest.id
    return name, attackers.opponent(env, pooled=not is_own)
