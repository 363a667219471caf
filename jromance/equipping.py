"""Making an attacker for the very team that it is about to meet."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array

from jromance.attacks.base import Attack, usable_scale
from jromance.attacks.planner import POOL, Orders, Planning
from jromance.attacks.traitor import LearnedTraitor
from jromance.attacks.wolfpack import Wolfpack
from jromance.keys import seed_keys
from jromance.learners.policy import innermost_params
from jromance.methods.base import Roster
from jromance.methods.treason import teach_traitor
from jromance.methods.wall import Wall
from jromance.referee import BATCH, Limits, Opponent, Referee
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
    effort: int = 1,
    by_wins: Any = True,
) -> Opponent:
    """Give a planner its openings, Wolfpack its predictor, or a traitor its network.

    `by_wins` says, for all seeds or for each, whether a lost game is all that a planner is after.
    """
    attack, workshop = opponent.attack, referee.workshop
    if not needs_equipping(opponent):
        return opponent
    facts: dict[str, Any] = {} if isinstance(attack, Wolfpack) else {"effort": effort}
    opponent = opponent._replace(
        facts=facts | ({} if workshop is referee else {"made_in_simulator": True})
    )
    if not isinstance(attack, Planning):
        amount = limits.budget if isinstance(attack, Wolfpack) else effort
        return opponent._replace(roster=_fitted(workshop, team, attack, amount))
    by_wins = np.broadcast_to(by_wins, len(referee.seeds)) & referee.env.spec.can_win
    book = _openings(workshop, team, attack, limits, effort, opponent.is_free, by_wins)
    if workshop is referee:
        orders = attack.first_orders(effort, 0, opponent.is_free)
        return opponent._replace(roster=_roster([orders], book, by_wins))
    # The real game cannot be branched, so there the best opening is followed to the end.
    scripts = Opponent(attack.script, Roster(book, np.ones(book.shape[:2], bool)))
    best = workshop.rank(team, scripts, limits, BATCH // 2).best(1)
    return opponent._replace(attack=attack.script, roster=best)


def _openings(
    referee: Referee,
    team: Any,
    planner: Planning,
    limits: Limits,
    effort: int,
    is_free: bool,
    by_wins: np.ndarray,
) -> np.ndarray:
    """[seeds, POOL, ...]: the plans that long searches find, each from a start of its own.

    In the first pass they start from nothing, and half keep to the paper's threat model, which is
    quicker to search. In the second, each starts from all that the first found.
    """
    blank, rounds = planner.first_orders(effort, 0, False).book, OPENING_ROUNDS * effort
    book = blank[None].repeat(len(by_wins), 0)
    for name, freedoms in (("first", [False, is_free]), ("second", [is_free])):
        orders = [planner.first_orders(effort, rounds, free) for free in freedoms]
        searchers = _roster(orders, book, by_wins)
        book = referee.play(
            team, Opponent(planner, searchers), limits, POOL, f"{name} openings"
        ).report
    return book


def _roster(orders: list[Orders], books: np.ndarray, by_wins: np.ndarray) -> Roster:
    """Each of `orders`, for each seed's book."""
    shape = len(books), len(orders)
    rows = jax.tree.map(lambda *leaves: np.stack(leaves)[None].repeat(len(books), 0), *orders)
    book, wins = (one[:, None].repeat(len(orders), 1) for one in (books, by_wins))
    return Roster(rows._replace(book=book, by_wins=wins), np.ones(shape, bool))


def _fitted(referee: Referee, team: Any, attack: Attack, amount: Any) -> Roster:
    env, policy, spread, rows = referee.env, referee.policy, referee.spread, len(referee.seeds)

    def fit_wolfpack(team: Any, key: Array, scale: Array, budget: Array) -> Roster:
        assert isinstance(attack, Wolfpack)
        return Wall(attack, env, budget, scale).fit(innermost_params(policy, team), key)

    is_wolfpack = isinstance(attack, Wolfpack)
    fit = fit_wolfpack if is_wolfpack else functools.partial(teach_traitor, env, policy)
    _, program = referee.programs.setdefault(
        (id(attack), "fit"), (attack, spread.jit(fit, (0, 0, 0, None)))
    )
    seen = np.zeros(rows) if is_built_in(env) else referee.largest_returns(team)
    keys = seed_keys(referee.seeds, "wolfpack" if is_wolfpack else "traitor")
    inputs = spread.place((team, keys, usable_scale(env.spec.return_scale, seen)))
    return spread.fetch(program(*inputs, np.int32(amount)))
