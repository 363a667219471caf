"""Making an attacker for the very team that it is about to meet."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax import Array

from jromance.attacks.base import Attack, usable_scale
from jromance.attacks.learned import feature_size
from jromance.attacks.learning import LearningAttack
from jromance.attacks.planner import POOL, PlannerParams, Planning
from jromance.attacks.traitor import LearnedTraitor
from jromance.attacks.wolfpack import Wolfpack
from jromance.evaluation.evaluator import BATCH, Evaluator, Limits, Opponent
from jromance.methods.base import AttackerSet
from jromance.methods.fixed import Learning
from jromance.methods.teaching import teach, traitor
from jromance.methods.wall import SURVEYS_TO_FIT, Wall
from jromance.networks.policy import innermost_params
from jromance.rollout import Ball, Rollout, RolloutParams
from jromance.utils.devices import Spread, is_worth_sharing
from jromance.utils.keys import seed_keys
from jromance.utils.types import Params
from jromance_envs.catalog import is_built_in

OPENING_ROUNDS = 8
"""At effort 1, for each restart in each of two passes. A smoke run has the least that works, 2."""
GENERATIONS = 8
"""At effort 1, for an attack that learns. A smoke run has one, and one survey for Wolfpack."""


def needs_preparing(opponent: Opponent) -> bool:
    """Whether it must first be made for the team that it meets."""
    return opponent.attacker_set is None and isinstance(
        opponent.attack, Planning | Wolfpack | LearnedTraitor | LearningAttack
    )


def ready_made(opponents: Iterable[Opponent]) -> list[Opponent]:
    """Those that need no preparing."""
    return [opponent for opponent in opponents if not needs_preparing(opponent)]


def prepare(
    evaluator: Evaluator,
    team: Params,
    opponent: Opponent,
    limits: Limits,
    episodes: int,
    effort: int = 1,
    by_wins: Any = True,
) -> Opponent:
    """Give a planner its openings, Wolfpack its predictor, or an attack that learns its params.

    It is made for a test of so many `episodes`. `by_wins` says, for all seeds or for each, whether
    a lost game is all that a planner is after.
    """
    attack, in_simulator = opponent.attack, evaluator.in_simulator
    if not needs_preparing(opponent):
        return opponent
    facts: dict[str, Any] = {} if isinstance(attack, Wolfpack) else {"effort": effort}
    opponent = opponent._replace(
        facts=facts | ({} if in_simulator is evaluator else {"made_in_simulator": True})
    )
    if not isinstance(attack, Planning):
        return opponent._replace(attacker_set=_fitted(in_simulator, team, attack, limits, effort))
    rows = len(evaluator.seeds)
    orders = PlannerParams(
        book=attack.blank_book[None].repeat(rows, 0),
        effort=np.full(rows, effort, np.int32),
        opening_rounds=np.zeros(rows, np.int32),
        is_free=np.full(rows, opponent.is_free),
        by_wins=np.broadcast_to(by_wins, rows) & evaluator.env.spec.can_win,
    )
    # Openings that take longer than the test itself are not worth having.
    restarts = min(max(episodes, 2), POOL) if in_simulator is evaluator else POOL
    book = _openings(in_simulator, team, attack, limits, orders, restarts)
    if in_simulator is evaluator:
        return opponent._replace(attacker_set=_as_attackers(orders._replace(book=book)))
    # The real game cannot be branched, so there the best opening is followed to the end.
    scripts = Opponent(attack.script, AttackerSet(book, np.ones(book.shape[:2], bool)))
    best = in_simulator.rank(team, scripts, limits, BATCH // 2).best(1)
    return opponent._replace(attack=attack.script, attacker_set=best)


def _openings(
    evaluator: Evaluator,
    team: Params,
    planner: Planning,
    limits: Limits,
    orders: PlannerParams,
    restarts: int,
) -> np.ndarray:
    """[seeds, POOL, ...]: the plans that long searches find, each from a start of its own.

    In the first pass they start from nothing, and half keep to the paper's threat model, which is
    quicker to search. In the second, each starts from all that the first found.
    """

    def search(name: str, *searchers: PlannerParams) -> np.ndarray:
        opponent = Opponent(planner, _as_attackers(*searchers))
        found = evaluator.play(team, opponent, limits, restarts, f"{name} openings").report
        return found[:, np.arange(POOL) % restarts]

    rounds = 2 if evaluator.is_brief else OPENING_ROUNDS
    orders = orders._replace(opening_rounds=rounds * orders.effort)
    book = search("first", orders._replace(is_free=np.zeros_like(orders.is_free)), orders)
    return search("second", orders._replace(book=book))


def _as_attackers(*orders: PlannerParams) -> AttackerSet:
    """One planner for each of `orders`, which have a row per seed."""
    params = jax.tree.map(lambda *leaves: np.stack(leaves, 1), *orders)
    return AttackerSet(params, np.ones(params.effort.shape, bool))


def _fitted(
    evaluator: Evaluator, team: Params, attack: Attack, limits: Limits, effort: int
) -> AttackerSet:
    env, seeds, is_brief = evaluator.env, evaluator.seeds, evaluator.is_brief
    ball = Ball.of(limits) if attack.uses_radius else Ball()
    fit = functools.partial(_fit, Rollout(env, evaluator.policy, attack, ball))
    spread = Spread.over_devices(len(seeds), env, is_worth_sharing(fit, is_brief))
    if (name := (id(attack), "fit", ball)) not in evaluator.programs:
        evaluator.programs[name] = attack, spread.jit(fit, (0, 0, 0, None, None, None))
    program = evaluator.programs[name][1]
    seen = np.zeros(len(seeds)) if is_built_in(env) else evaluator.largest_returns(team)
    keys = seed_keys(seeds, "wolfpack" if isinstance(attack, Wolfpack) else "traitor")
    inputs = spread.place((team, keys, usable_scale(env.spec.return_scale, seen)))
    usual = SURVEYS_TO_FIT if isinstance(attack, Wolfpack) else GENERATIONS * effort
    rounds = 1 if is_brief else usual
    amounts = np.int32(limits.budget), np.float32(limits.radius), np.int32(rounds)
    return spread.fetch(program(*inputs, *amounts))


def _fit(
    rollout: Rollout,
    team: Params,
    key: Array,
    scale: Array,
    budget: Array,
    radius: Array,
    rounds: Array,
) -> AttackerSet:
    env, policy, attack = rollout.env, rollout.policy, rollout.attack
    if isinstance(attack, Wolfpack):
        return Wall(attack, env, budget, scale).fit(innermost_params(policy, team), key, rounds)
    is_users = isinstance(attack, LearningAttack)
    method = Learning(attack, feature_size(env)) if is_users else traitor(env, policy, scale)  # type: ignore[arg-type]
    return teach(rollout, method, RolloutParams(team, None, budget, radius), key, rounds)
