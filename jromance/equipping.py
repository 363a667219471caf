"""Making an attacker for the very team that it is about to meet."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jromance.attacks.base import Attack, usable_scale
from jromance.attacks.planner import POOL, Orders, Planning
from jromance.attacks.traitor import LearnedTraitor
from jromance.attacks.wolfpack import Wolfpack
from jromance.keys import seed_keys
from jromance.learners.policy import Policy, innermost_params
from jromance.methods.base import Roster
from jromance.methods.treason import teach_traitor
from jromance.methods.wall import Wall
from jromance.referee import BATCH, Limits, Opponent, Referee
from jromance_envs import Env
from jromance_envs.catalog import is_built_in

OPENING_ROUNDS = 8
"""At effort 1, for each restart in each of two passes."""


def needs_equipping(opponent: Opponent) -> bool:
    return opponent.roster is None and isinstance(
        opponent.attack, Planning | Wolfpack | LearnedTraitor
    )


def equip(
    referee: Referee,
    team: Any,
    opponent: Opponent,
    limits: Limits,
    episodes: int,
    effort: int = 1,
    by_wins: Any = True,
) -> Opponent:
    """Give a planner its openings, Wolfpack its predictor, or a traitor its network.

    It is made for a test of so many `episodes`. `by_wins` says, for all seeds or for each, whether
    a lost game is all that a planner is after.
    """
    attack, workshop = opponent.attack, referee.workshop
    if not needs_equipping(opponent):
        return opponent
    facts: dict[str, Any] = {} if isinstance(attack, Wolfpack) else {"effort": effort}
    opponent = opponent._replace(
        facts=facts | ({} if workshop is referee else {"made_in_simulator": True})
    )
    if isinstance(attack, Wolfpack):
        fit = functools.partial(_fit_wolfpack, workshop.env, workshop.policy, attack)
        return opponent._replace(
            roster=_fitted(workshop, team, attack, fit, "wolfpack", limits.budget)
        )
    if not isinstance(attack, Planning):
        teach = functools.partial(teach_traitor, workshop.env, workshop.policy)
        return opponent._replace(roster=_fitted(workshop, team, attack, teach, "traitor", effort))
    rows = len(referee.seeds)
    orders = Orders(
        book=attack.blank_book[None].repeat(rows, 0),
        effort=np.full(rows, effort, np.int32),
        opening_rounds=np.zeros(rows, np.int32),
        is_free=np.full(rows, opponent.is_free),
        by_wins=np.broadcast_to(by_wins, rows) & referee.env.spec.can_win,
    )
    # Openings that take longer than the test itself are not worth having.
    restarts = min(max(episodes, 2), POOL) if workshop is referee else POOL
    book = _openings(workshop, team, attack, limits, orders, restarts)
    if workshop is referee:
        return opponent._replace(roster=_roster(orders._replace(book=book)))
    # The real game cannot be branched, so there the best opening is followed to the end.
    scripts = Opponent(attack.script, Roster(book, np.ones(book.shape[:2], bool)))
    best = workshop.rank(team, scripts, limits, BATCH // 2).best(1)
    return opponent._replace(attack=attack.script, roster=best)


def _openings(
    referee: Referee, team: Any, planner: Planning, limits: Limits, orders: Orders, restarts: int
) -> np.ndarray:
    """[seeds, POOL, ...]: the plans that long searches find, each from a start of its own.

    In the first pass they start from nothing, and half keep to the paper's threat model, which is
    quicker to search. In the second, each starts from all that the first found.
    """

    def search(name: str, *searchers: Orders) -> np.ndarray:
        opponent = Opponent(planner, _roster(*searchers))
        found = referee.play(team, opponent, limits, restarts, f"{name} openings").report
        return found[:, np.arange(POOL) % restarts]

    orders = orders._replace(opening_rounds=OPENING_ROUNDS * orders.effort)
    book = search("first", orders._replace(is_free=np.zeros_like(orders.is_free)), orders)
    return search("second", orders._replace(book=book))


def _roster(*orders: Orders) -> Roster:
    """One planner for each of `orders`, which have a row per seed."""
    params = jax.tree.map(lambda *leaves: np.stack(leaves, 1), *orders)
    return Roster(params, np.ones(params.effort.shape, bool))


def _fit_wolfpack(
    env: Env, policy: Policy, attack: Wolfpack, team: Any, key: Array, scale: Array, budget: Array
) -> Roster:
    return Wall(attack, env, budget, scale).fit(innermost_params(policy, team), key)


def _fitted(
    referee: Referee,
    team: Any,
    attack: Attack,
    fit: Callable[..., Roster],
    purpose: str,
    amount: int,
) -> Roster:
    """`fit(team, key, return scale, amount)` for each seed."""
    env, spread = referee.env, referee.spread
    _, program = referee.programs.setdefault(
        (id(attack), "fit"), (attack, spread.jit(fit, (0, 0, 0, None)))
    )
    seen = np.zeros(len(referee.seeds)) if is_built_in(env) else referee.largest_returns(team)
    scales = usable_scale(env.spec.return_scale, seen)
    inputs = spread.place((team, seed_keys(referee.seeds, purpose), scales))
    return spread.fetch(program(*inputs, np.int32(amount)))
