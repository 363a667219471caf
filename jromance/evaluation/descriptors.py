"""Describing each attacker by a vector of what it does, for the report's maps."""

import functools

import numpy as np
from jax import Array

from jromance.attacks.catalog import FIXED_ATTACKS
from jromance.evaluation.evaluator import Evaluator, Limits, Opponent, Ranking, Scores
from jromance.evaluation.trajectory_encoder import Trajectories, embed
from jromance.methods.base import AttackerSet
from jromance.rollout import RolloutState
from jromance.utils.keys import seed_keys
from jromance.utils.types import Row

TIME_BINS = 24
TRAINING_EPISODES, EPISODES_EACH = 256, 16


def action_descriptors(evaluator: Evaluator, ranking: Ranking) -> list[Row]:
    """How many actions an attacker forces in an episode: at which steps, and on whom.

    These need no common states, so attackers of different runs can share a map.
    """
    scores, steps = ranking.scores, evaluator.env.spec.max_steps
    edges = np.unique(np.linspace(0, steps, TIME_BINS, endpoint=False).astype(int))
    when = np.add.reduceat(scores.strikes.mean(2), edges, axis=-1)
    vectors = np.concatenate([when, scores.victims.mean(2)], axis=-1)
    return _rows(evaluator, "actions", ranking.attacker_set, scores, vectors)


def pool_descriptors(
    evaluator: Evaluator, team: object, pool: Opponent, limits: Limits, updates: int
) -> list[Row]:
    """ROMAO's section 5.3: the mean embedding of the episodes that an attacker gives `team`."""
    assert pool.attacker_set is not None
    noise = Opponent(FIXED_ATTACKS["obs-mode1"])
    lessons = evaluator.play(team, noise, limits, TRAINING_EPISODES, "map", _states)
    scores = evaluator.try_out(team, pool, limits, EPISODES_EACH, "map", _states)
    spread, keys = evaluator.spread, seed_keys(evaluator.seeds, "encoder")
    inputs = spread.place((_trajectories(lessons), _trajectories(scores), keys))
    program = spread.jit(functools.partial(embed, updates=updates), (0, 0, 0))
    embeddings = spread.fetch(program(*inputs))
    return _rows(evaluator, "observations", pool.attacker_set, scores, embeddings.mean(2))


def _trajectories(scores: Scores) -> Trajectories:
    states, next_states = scores.film
    return Trajectories(states, next_states, scores.lengths)


def _states(before: RolloutState, after: RolloutState) -> tuple[Array, Array]:
    return before.frame.timestep.state, after.frame.timestep.state


def _rows(
    evaluator: Evaluator, kind: str, attacker_set: AttackerSet, scores: Scores, vectors: np.ndarray
) -> list[Row]:
    return [
        {
            "kind": kind,
            "seed": evaluator.seeds[int(row)],
            "place": int(place),
            "win_rate": float(scores.won[row, place].mean())
            if evaluator.env.spec.can_win
            else None,
            "mean_return": float(scores.returns[row, place].mean(dtype=float)),
            "behaviour": [round(float(entry), 4) for entry in vectors[row, place]],
        }
        for row, place in np.argwhere(attacker_set.present)
    ]
