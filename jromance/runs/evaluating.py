"""Playing a saved team under given attacks."""

import os
from collections.abc import Sequence
from typing import Any

from jromance.errors import InputError, nearest
from jromance.paths import PathLike, user_path
from jromance.referee import Opponent, Referee
from jromance.runs.metrics import Row
from jromance.runs.results import FIXED_ATTACKS, result_rows
from jromance.runs.saved import Saved
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import EvaluateSettings
from jromance_envs import Env

DEFAULT_ATTACKS = ("none", "random")


def evaluate(
    team: PathLike, attacks: PathLike | Sequence[PathLike] = DEFAULT_ATTACKS, **given: Any
) -> list[Row]:
    """A row per attack and seed, from exactly `episodes` episodes each.

    An attack is "none", "random", or a run or audit whose attackers are played. `given` may
    set `episodes`, `budget`, `env` and `env_options`; all but the first default to the run's.
    """
    return evaluate_with_env(team, attacks, **given)[1]


def evaluate_with_env(
    team: PathLike, attacks: PathLike | Sequence[PathLike] = DEFAULT_ATTACKS, **given: Any
) -> tuple[str, list[Row]]:
    """`evaluate`, with the name of the environment that was played."""
    values = flatten(given)
    settings = validate(EvaluateSettings, values)
    saved = Saved.load(team)
    env, env_values = saved.make_env(values)
    networks, params = saved.team(env)
    attacks = [attacks] if isinstance(attacks, str | os.PathLike) else attacks
    opponents = dict(
        _find_opponent(os.fspath(attack), saved, env, "env" in values) for attack in attacks
    )
    budget = saved.settings.budget if settings.budget is None else settings.budget
    referee = Referee(env, networks.policy, saved.seeds)
    return env_values["env"], result_rows(referee, params, opponents, budget, settings.episodes)


def _find_opponent(name: str, team: Saved, env: Env, is_env_named: bool) -> tuple[str, Opponent]:
    if name.lower() in FIXED_ATTACKS:
        return name.lower(), FIXED_ATTACKS[name.lower()]
    if not user_path(name).exists():
        raise InputError(
            f"the attack {name!r} is neither a folder of attackers nor one of "
            f"{', '.join(FIXED_ATTACKS)}; did you mean {nearest(name, FIXED_ATTACKS)!r}?"
        )
    attackers = Saved.load(name)
    if not is_env_named and (made_for := attackers.settings.env) != team.settings.env:
        # Two maps can have the same sizes, and another map's attackers would flatter the team.
        raise InputError(
            f"the attackers in {name} were made for {made_for}; to play them on "
            f"{team.settings.env} anyway, name it with --env"
        )
    is_own = attackers.folder.manifest.id == team.folder.manifest.id
    return name, attackers.opponent(env, pooled=not is_own)
