"""Playing one episode for the camera."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jromance.analysis import clips
from jromance.analysis.frames import Episode, Moment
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
from jromance.utils.paths import PathLike, output_path, write_whole
from jromance.utils.types import Setting, TeamLike

MOST_TEAMS, MOST_STEPS = 4, 32


def replay(
    *teams: TeamLike,
    attack: Any = "none",
    out: PathLike | None = None,
    steps: Sequence[int] = (),
    **given: Setting,
) -> Path:
    """Draw one test episode, with a panel for each team, and return the file's path.

    `out` ends in .gif, .mp4 or, for a strip of frames, .png. A strip shows these `steps`, counted
    from 1, or else as many `frames`. Teams and the attack are as in `evaluate`. `given` may set
    `seed`, `episode`, `budget`, `radius`, `env` and `env_options`; the first team's are the
    defaults.
    """
    values = named(flatten(given))
    settings = validate(ReplaySettings, values)
    path = output_path(out or f"runs/replay-{time.strftime('%Y%m%d-%H%M%S')}.gif")
    form = _form(path, steps, "frames" in values)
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
        (shots, ends), length = take_rows(scores.film, (0, 0)), int(scores.lengths[0, 0])
        moments = join_rows([take_rows(shots, np.s_[:length]), take_rows(ends, [length - 1])])
        return Episode(
            team=side.subject.label or side.subject.name,
            caption=f"{game_title(first.env_name, facts | {'caveat': None})}, attack: {name}",
            budget=limits.budget if opponent.attack.uses_budget else None,
            won=bool(scores.won[0, 0]) if side.env.spec.can_win else None,
            moments=moments,
            action_names=_action_names(side.env),
            caveat=facts.get("caveat", ""),
        )

    episodes = [
        film(side, *next(iter(found.items()))) for side, found in zip(sides, opponents, strict=True)
    ]
    if form == ".png":
        times = [
            [step - 1 for step in steps] or clips.telling_times(one, settings.frames)
            for one in episodes
        ]
        content = clips.strip(episodes, times)
    else:
        content = clips.gif(episodes) if form == ".gif" else clips.mp4(episodes)
    path.parent.mkdir(parents=True, exist_ok=True)
    _require_free(path)
    write_whole(path, content)
    return path


def _form(path: Path, steps: Sequence[int], has_frames: bool) -> str:
    """The file's suffix, if the other arguments suit it."""
    if (form := path.suffix.lower()) not in (".gif", ".mp4", ".png") or path.is_dir():
        raise InputError(f"--out must name a .gif, an .mp4 or a .png file, not {path}")
    if form == ".mp4":
        clips.require_ffmpeg()
    if (steps or has_frames) and form != ".png":
        raise InputError("steps and frames have no effect on a clip; for a strip, name a .png")
    if steps and has_frames:
        raise InputError("frames has no effect where the steps are given")
    if len(steps) > MOST_STEPS or not all(isinstance(one, int) and one >= 1 for one in steps):
        raise InputError(f"steps takes up to {MOST_STEPS} whole numbers, counted from 1")
    return form


def _action_names(env: Any) -> list[str]:
    count = env.spec.num_actions
    names = list(map(str, getattr(env, "action_names", (f"action {one}" for one in range(count)))))
    if len(names) != count:
        raise InputError(f"the game has {count} actions, but {len(names)} action_names")
    return names


def _require_free(path: Path) -> None:
    if path.is_symlink() or (path.exists() and not clips.is_own_clip(path.read_bytes())):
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
        frame.chosen,
        frame.executed,
        env.sketch(before.env_state, frame.chosen).targets,
        misled,
        frame.timestep.reward,
    )
    idle = jnp.full_like(frame.executed, NO_ACTION)
    last = env.sketch(after.env_state, idle)
    end = Moment(last, idle, idle, last.targets, nobody, jnp.float32(0))
    return jax.tree.map(jnp.asarray, (step, end))
