"""Playing one episode for the camera."""

import functools
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jromance.analysis.clips import Episode, Moment, draw_clip, is_own_clip
from jromance.analysis.terminal import game_title
from jromance.evaluation.evaluator import PLANNER_EPISODES, Evaluator, Opponent
from jromance.evaluation.preparation import prepare
from jromance.evaluation.recorder import game_facts
from jromance.loading.team import LoadedTeam
from jromance.loading.user_code import named
from jromance.networks.policy import NO_ACTION
from jromance.rollout import RolloutState
from jromance.settings.schema import ReplaySettings
from jromance.settings.values import flatten, validate
from jromance.utils.devices import join_rows, take_rows
from jromance.utils.errors import InputError
from jromance.utils.paths import PathLike, user_path, write_whole
from jromance.utils.types import Setting, TeamLike

MOST_TEAMS = 4


def replay(
    *teams: TeamLike, attack: Any = "none", out: PathLike | None = None, **given: Setting
) -> Path:
    """Write a GIF of one test episode, with a panel for each team, and return its path.

    Teams and the attack are as in `evaluate`. `given` may set `seed`, `episode`, `budget`,
    `radius`, `env` and `env_options`; the first team's are the defaults.
    """
    values = named(flatten(given))
    settings = validate(ReplaySettings, values)
    path = user_path(out or f"runs/replay-{time.strftime('%Y%m%d-%H%M%S')}.gif")
    if path.suffix.lower() != ".gif" or path.is_dir():
        raise InputError(f"--out must name a .gif file, not {path}")
    _require_free(path)
    if not 1 <= len(teams) <= MOST_TEAMS:
        raise InputError(f"a clip shows 1 to {MOST_TEAMS} teams, not {len(teams)}")
    first = LoadedTeam.load(teams[0], values)
    if not hasattr(first.env, "sketch"):
        raise InputError(f"{first.env_name} cannot be drawn: it has no `sketch` method")
    sides = [first, *(LoadedTeam.load(team, values) for team in teams[1:])]
    for side in sides:
        if differences := side.made.game.differences(first.made.game):
            raise InputError(
                f"{side.source.path} and {first.source.path} play different environments: "
                f"{differences[0]}. Choose one with --env and --env-option"
            )
        if settings.seed not in (None, *side.seeds):
            raise InputError(
                f"{side.source.path} has seeds {side.seeds[0]} to {side.seeds[-1]}, "
                f"not {settings.seed}"
            )
    opponents = [side.finder.find([attack]) for side in sides]
    limits = first.limits(settings, opponents[0])
    # Episodes are drawn from a seed's number, so all teams borrow the first one's.
    seed = first.seeds[0] if settings.seed is None else settings.seed

    facts = game_facts(first.env)

    def film(side: LoadedTeam, name: str, opponent: Opponent) -> Episode:
        row = [side.seeds.index(seed) if seed in side.seeds else 0]
        team, evaluator = take_rows(side.params, row), Evaluator(side.env, side.team.policy, [seed])
        if opponent.attacker_set and len(opponent.attacker_set.present) > 1:
            opponent = opponent._replace(attacker_set=take_rows(opponent.attacker_set, row))
        opponent, number = (
            prepare(evaluator, team, opponent, limits, PLANNER_EPISODES, settings.effort),
            settings.episode,
        )
        camera = functools.partial(_shoot, side.env)
        scores = evaluator.play(team, opponent, limits, range(number, number + 1), "test", camera)
        (steps, ends), length = take_rows(scores.film, (0, 0)), int(scores.lengths[0, 0])
        moments = join_rows([take_rows(steps, np.s_[:length]), take_rows(ends, [length - 1])])
        return Episode(
            team=side.subject.name,
            caption=f"{game_title(first.env_name, facts | {'caveat': None})}, attack: {name}",
            budget=limits.budget if opponent.attack.uses_budget else None,
            won=bool(scores.won[0, 0]) if side.env.spec.can_win else None,
            moments=moments,
            caveat=facts.get("caveat", ""),
        )

    episodes = [
        film(side, *next(iter(found.items()))) for side, found in zip(sides, opponents, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    clip = draw_clip(episodes)
    _require_free(path)
    write_whole(path, clip)
    return path


def _require_free(path: Path) -> None:
    if path.is_symlink() or (path.exists() and not is_own_clip(path.read_bytes())):
        raise InputError(f"{path} exists and is not a clip that replay wrote; choose another --out")


def _shoot(env: Any, before: RolloutState, after: RolloutState) -> tuple[Moment, Moment]:
    """The moment of a step, and the one that follows in case it is the last."""
    frame, perturbation = after.frame, before.frame.perturbation
    nobody = jnp.zeros(len(frame.chosen), bool)
    misled = (
        jnp.abs(perturbation.applied(0 * frame.timestep.observations)).any(1)
        if perturbation
        else nobody
    )
    step = Moment(
        env.sketch(before.env_state, frame.executed),
        frame.chosen != frame.executed,
        misled,
        frame.timestep.reward,
    )
    idle = jnp.full_like(frame.executed, NO_ACTION)
    end = Moment(env.sketch(after.env_state, idle), nobody, nobody, jnp.float32(0))
    return jax.tree.map(jnp.asarray, (step, end))
