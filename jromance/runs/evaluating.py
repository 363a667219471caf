"""Playing a saved team under given attacks."""

import os
from collections.abc import Sequence
from typing import Any

from jromance.errors import InputError, nearest
from jromance.learners.policy import Policy
from jromance.paths import PathLike, user_path
from jromance.referee import Opponent, Referee
from jromance.runs.defending import defended
from jromance.runs.environments import playing
from jromance.runs.imported import imported_opponent, is_pymarl, load_team
from jromance.runs.metrics import Row
from jromance.runs.results import FIXED_ATTACKS, result_rows
from jromance.runs.saved import Saved
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import EvaluateSettings
from jromance_envs import Env

DEFAULT_ATTACKS = ("none", "random")


def evaluate(
    team: PathLike,
    attacks: PathLike | Sequence[PathLike] = DEFAULT_ATTACKS,
    defense: PathLike | bool = False,
    **given: Any,
) -> list[Row]:
    """A row per attack and seed, from exactly `episodes` episodes each.

    `team` is a run or a PyMARL checkpoint. An attack is the name of a fixed one, a run or audit
    whose attackers are played, or the ROMANCE authors' attacker files. `defense` puts the team
    behind its own defense, or the one in that folder. `given` may set `episodes`, `budget`,
    `radius`, `env` and `env_options`; all but the first default to the run's.
    """
    return evaluate_with_env(team, attacks, defense, **given)[1]


def evaluate_with_env(
    team: PathLike,
    attacks: PathLike | Sequence[PathLike] = DEFAULT_ATTACKS,
    defense: PathLike | bool = False,
    **given: Any,
) -> tuple[str, list[Row]]:
    """`evaluate`, with the name of the environment that was played."""
    values = flatten(given)
    settings = validate(EvaluateSettings, values)
    saved = load_team(team)
    env, env_values = saved.make_env(values)
    networks, params = saved.team(env)
    attacks = [attacks] if isinstance(attacks, str | os.PathLike) else attacks
    implied_env = None if "env" in values else env_values["env"]
    opponents = dict(
        _find_opponent(os.fspath(attack), env, implied_env, saved.id) for attack in attacks
    )
    chosen = settings.model_dump(include={"budget", "radius"}, exclude_none=True)
    limits = saved.limits(env_values["env"])._replace(**chosen)
    policy: Policy = networks.policy
    if defense:
        policy, params = defended(saved, env, policy, params, defense)
    referee = Referee(env, policy, saved.seeds)
    with playing(env):
        rows = result_rows(referee, params, opponents, limits, settings.episodes)
    return env_values["env"], [row | {"defense": True} for row in rows] if defense else rows


def _find_opponent(
    name: str, env: Env, implied_env: str | None, team_id: str | None
) -> tuple[str, Opponent]:
    """`implied_env` is the environment's name, unless the user chose it."""
    if name.lower() in FIXED_ATTACKS:
        return name.lower(), FIXED_ATTACKS[name.lower()]
    path = user_path(name)
    if not path.exists():
        raise InputError(
            f"the attack {name!r} is neither a path to attackers nor one of "
            f"{', '.join(FIXED_ATTACKS)}; did you mean {nearest(name, FIXED_ATTACKS)!r}?"
        )
    if is_pymarl(path):
        return name, imported_opponent(path, env)
    attackers = Saved.load(path)
    made_for = attackers.settings.env
    if implied_env not in (None, made_for):
        # Two maps can have the same sizes, and another map's attackers would flatter the team.
        raise InputError(
            f"the attackers in {name} were made for {made_for}; to play them on "
            f"{implied_env} anyway, name it with --env"
        )
    return name, attackers.opponent(env, pooled=attackers.id != team_id)
