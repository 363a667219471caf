"""Playing a saved team under given attacks."""

import os
from collections.abc import Sequence
from typing import Any

from jromance.errors import InputError, nearest
from jromance.learners.policy import Policy
from jromance.paths import PathLike, user_path
from jromance.referee import Opponent, Referee
from jromance.runs.defending import defended
from jromance.runs.environments import playing, require_made_for
from jromance.runs.imported import implies_observations, imported_opponent, is_pymarl, load_team
from jromance.runs.metrics import Row
from jromance.runs.results import FIXED_ATTACKS, fixed_attacks, result_rows
from jromance.runs.saved import Saved
from jromance.settings.reading import flatten, validate
from jromance.settings.schema import EvaluateSettings
from jromance_envs import Env


def evaluate(
    team: PathLike,
    attacks: PathLike | Sequence[PathLike] | None = None,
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
    attacks: PathLike | Sequence[PathLike] | None = None,
    defense: PathLike | bool = False,
    **given: Any,
) -> tuple[str, list[Row]]:
    """`evaluate`, with the name of the environment that was played."""
    values = flatten(given)
    settings = validate(EvaluateSettings, values)
    saved = load_team(team)
    env, env_values = saved.make_env(values)
    networks, params = saved.team(env)
    if attacks is None:
        attacks = list(fixed_attacks(implies_observations(saved, values)))
    attacks = [attacks] if isinstance(attacks, str | os.PathLike) else attacks
    implied_env = None if "env" in values else env_values["env"]
    opponents = dict(
        _find_opponent(os.fspath(attack), env, implied_env, saved.id) for attack in attacks
    )
    chosen = settings.model_dump(include={"budget", "radius"}, exclude_none=True)
    used = {
        name
        for name in ("budget", "radius")
        for one in opponents.values()
        if getattr(one.attack, f"uses_{name}")
    }
    if chosen and used and used.isdisjoint(chosen):
        raise InputError(f"{min(chosen)} has no effect on these attacks; did you mean {min(used)}?")
    limits = saved.limits(env_values["env"])._replace(**chosen)
    policy: Policy = networks.policy
    if defense:
        policy, params = defended(saved, env, policy, params, defense, implied_env)
    referee = Referee(env, policy, saved.seeds)
    with playing(env):
        rows = result_rows(referee, params, opponents, limits, settings.episodes)
    return env_values["env"], [row | {"defense": True} for row in rows] if defense else rows


def _find_opponent(
    name: str, env: Env, implied_env: str | None, team_id: str | None
) -> tuple[str, Opponent]:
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
    require_made_for(f"the attackers in {name} were", attackers.settings.env, implied_env)
    return name, attackers.opponent(env, pooled=attackers.id != team_id)
