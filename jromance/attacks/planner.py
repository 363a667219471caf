"""Attackers that plan in imagined games.

A pool of plans evolves as the episode goes. Each round plays new mutants once and the leaders
several times more, every game with a key of its own. A plan is judged by its mean, so neither the
game's luck nor the team's draws can make a poor one look good for long.
"""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks import plans
from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.plans import PASS, ForcingPlan, MisleadingPlan, Room, Tally
from jromance.networks.policy import Decision
from jromance_envs import EnvSpec, draws

POOL, GAMES, MUTANTS = 16, 64, 40
FIRST_CREDIT = 2 * plans.LONGEST_PLAN
"""It buys two rounds in the longest game, and many in a short one."""
# Which place in the pool each game replays. A round with mutants has only the first 24 to spare.
REPLAYS = np.concatenate(
    [
        np.repeat(np.arange(8), [8, 4, 4, 2, 2, 2, 1, 1]),
        np.repeat(np.arange(POOL), [6, 6, 4, 4, 3, 3, 3, 3] + [1] * 8),
    ]
)
DECAY = 0.75
"""The weight that is left, after a real step, to what was imagined before it."""
SURE = 12
"""At effort 1, a plan that has lost so many games for the team, and won none, needs no better."""


NEAR = 32
"""At effort 1, how far a search for the lowest return looks at first. Later luck would drown it."""


class PlannerParams(NamedTuple):
    """A planner's params."""

    book: Any
    """[POOL, steps, agents]: the openings that its pool starts from."""
    effort: Any
    opening_rounds: Any
    """If this is not 0, it searches so long at the first step, and no more after that."""
    is_free: Any
    by_wins: Any
    """If not, the team is judged by its return, and a loss is no reason to stop searching."""


class Pool(NamedTuple):
    """Plans, the most promising first, and the sums over the games that each has played."""

    plans: Array
    scores: Array
    wins: Array
    games: Array

    def merged(self) -> "Pool":
        """Of equal plans, the first gets all the sums. Apart, each would have its own luck."""
        flat = jnp.uint32(self.plans.reshape(len(self.plans), -1))
        weights = np.random.default_rng(0).integers(2**32, size=flat.shape[1], dtype=np.uint32)
        hashes = (flat * weights[None]).sum(1)
        shares = jax.nn.one_hot((hashes[:, None] == hashes[None]).argmax(1), len(flat)).T
        return Pool(self.plans, *(shares @ sums for sums in self[1:]))

    def ranked(self, doubt: Array) -> "Pool":
        """By each plan's mean plus `doubt`, which shrinks with its games as an error does."""
        bounds = self.scores / self.games + doubt / jnp.sqrt(self.games)
        order = jnp.argsort(jnp.where(self.games > 0, bounds, jnp.inf))[:POOL]
        return jax.tree.map(lambda leaf: leaf[order], self)


class SearchState(NamedTuple):
    """A planner's carry."""

    pool: Pool
    past: Tally
    length: Array
    """How many more steps the episode is likely to last."""
    reach: Array
    """The most steps that an imagined game may take."""
    credit: Array
    """Steps that it may still imagine in each of a round's games."""
    opening: Array


@dataclass(frozen=True)
class Planning(Attack):
    """What the planners share."""

    spec: EnvSpec
    script: ClassVar[Attack]
    pace: ClassVar[int]
    """The credit that a real step brings at effort 1."""
    episodes_at_once = 1

    @property
    def steps(self) -> int:
        """The length of a plan."""
        return plans.plan_steps(self.spec)

    @property
    def blank_book(self) -> np.ndarray:
        """Openings that never strike."""
        return plans.blank(self.spec, POOL)

    def init(self, params: PlannerParams, key: Array) -> SearchState:
        pool = Pool(params.book, *jnp.zeros((3, POOL)))
        reach = jnp.int32(
            jnp.where(params.by_wins, self.steps, jnp.minimum(NEAR * params.effort, self.steps))
        )
        return SearchState(pool, Tally.new(), reach, reach, jnp.int32(FIRST_CREDIT), params.book[0])

    def report(self, carry: SearchState) -> Array:
        return carry.opening

    def think(
        self, orders: PlannerParams, now: SearchState, scene: Scene, strikes: Array, key: Array
    ) -> tuple[SearchState, Array]:
        """Search as far as the credit goes. Gives the moves of the best plan for this step."""
        is_first = now.past.time == 0
        earned = orders.effort * self.pace
        now = now._replace(past=now.past.after(scene.timestep), credit=now.credit + earned)
        rounds = now.credit // now.length
        rounds = jnp.where(orders.opening_rounds > 0, orders.opening_rounds * is_first, rounds)
        # One round finds mutants, and it takes another to check them.
        rounds *= (rounds >= 2) & (strikes > 0) & ~scene.timestep.done

        def is_going(state: tuple[Array, SearchState]) -> Array:
            done, (pool, *_) = state
            is_sure = (pool.games[0] >= SURE * orders.effort) & (
                pool.wins[0] < 0.01 * pool.games[0]
            )
            return (done < rounds) & ~(is_sure & orders.by_wins)

        def play_round(state: tuple[Array, SearchState]) -> tuple[Array, SearchState]:
            done, now = state
            room = Room(
                now.length, scene.timestep.alive, strikes, orders.is_free, self.spec.num_actions
            )
            # A book's plans must each be tried before any can lead.
            is_checking = (done == rounds - 1) | (
                (now.pool.games == 0).all() & now.pool.plans.any()
            )
            # A game that outlasts the others by far keeps the whole round waiting. But a team may
            # lose by running out of time, so openings and checks are played to the end.
            is_whole = is_checking | (orders.opening_rounds > 0) | ~orders.by_wins
            steps = jnp.where(is_whole, self.steps, now.length + now.length // 4 + 4)
            steps, round_key = jnp.minimum(steps, now.reach), jax.random.fold_in(key, done)
            return done + 1, self._round(orders, now, scene, room, is_checking, steps, round_key)

        now = now._replace(credit=now.credit - rounds * now.length)
        _, now = jax.lax.while_loop(is_going, play_round, (jnp.int32(0), now))
        best = now.pool.plans[0]
        later = jnp.roll(now.pool.plans, -1, axis=1).at[:, -1].set(PASS)
        pool = Pool(later, *(DECAY * sums for sums in now.pool[1:]))
        length = jnp.maximum(now.length - 1, min(4, self.steps))
        opening = jnp.where(is_first, best, now.opening)
        return now._replace(pool=pool, length=length, opening=opening), best[0]

    def _round(
        self,
        orders: PlannerParams,
        now: SearchState,
        scene: Scene,
        room: Room,
        is_checking: Array,
        steps: Array,
        key: Array,
    ) -> SearchState:
        assert scene.insight is not None
        pool, keys, imagine = now.pool, draws.split(key, 1 + MUTANTS + GAMES), scene.insight.imagine
        parents = jnp.int32(POOL * draws.uniform(keys[0], (2, MUTANTS)) ** jnp.array([[3], [1]]))
        first, second = pool.plans[parents]
        mutants = jax.vmap(plans.mutant, (0, 0, None, 0))(first, second, room, keys[1:-GAMES])
        pool = jax.tree.map(
            lambda *parts: jnp.concatenate(parts), pool, Pool(mutants, *jnp.zeros((3, MUTANTS)))
        )
        places = jnp.where(
            is_checking, REPLAYS, np.concatenate([REPLAYS[:-MUTANTS], POOL + np.arange(MUTANTS)])
        )
        tallies = jax.vmap(lambda plan, key: imagine(self.script, plan, steps, key))(
            pool.plans[places], keys[-GAMES:]
        )
        scores = tallies.score(now.past.earned, self.spec.return_scale, orders.by_wins)
        shares = jax.nn.one_hot(places, POOL + MUTANTS).T
        totals, games = shares @ scores, shares.sum(1)
        wins = pool.wins + shares @ tallies.may_win
        pool = Pool(pool.plans, pool.scores + totals, wins, pool.games + games)
        # How much one plan's games differ. Where nothing is left to chance, one game is proof.
        errors = scores - (totals / jnp.maximum(games, 1))[places]
        noise = jnp.sqrt((errors**2).sum() / (GAMES - (games > 0).sum()))
        # New mutants get the benefit of the doubt while there is a round left to check them in.
        doubt = noise * jnp.where(is_checking, 2.5, 1.3)
        length = jnp.int32(tallies.time.mean() + tallies.time.std()).clip(1, self.steps)
        # Where there is no luck to drown in, rewards that lie further off should count too.
        is_blind = (noise < 1e-5) & ~tallies.is_over.all() & (now.reach < self.steps)
        reach = jnp.minimum(now.reach * (1 + is_blind), self.steps)
        pool = pool.merged().ranked(doubt)
        pool = Pool(pool.plans, *(sums * ~is_blind for sums in pool[1:]))
        return now._replace(pool=pool, length=length, reach=reach)


@dataclass(frozen=True)
class Planner(Planning):
    """Forces actions: one victim's worst in a step or, if its orders are free, any of anyone's."""

    script, pace = ForcingPlan(), 20
    needs = ("a simulator",)
    forces_one_worst = True

    def perturb_actions(
        self,
        params: PlannerParams,
        carry: SearchState,
        scene: Scene,
        decision: Decision,
        key: Array,
    ) -> tuple[SearchState, Array]:
        carry, moves = self.think(params, carry, scene, scene.budget_left, key)
        return carry, plans.forced(moves, scene, decision)


@dataclass(frozen=True)
class ObservationPlanner(Planning):
    """Plans whom to mislead, and into what. Gradients craft the offsets and fill in the gaps."""

    script, pace = MisleadingPlan(), 8
    needs = ("observation gradients", "a simulator")

    def perturb_observations(
        self, params: PlannerParams, carry: SearchState, scene: Scene, key: Array
    ) -> tuple[SearchState, Perturbation]:
        search_key, key = draws.split(key)
        strikes = jnp.int32(self.steps * scene.victims) * (scene.radius > 0)
        carry, moves = self.think(params, carry, scene, strikes, search_key)
        # A plan that beats the team is followed just as it was imagined. Otherwise the offsets
        # get all of pgd's care, so that this attack is at least as strong.
        is_working = params.by_wins & (2 * carry.pool.wins[0] < carry.pool.games[0])
        craft = functools.partial(plans.misled, moves, scene, key)
        return carry, jax.lax.cond(is_working, lambda: craft(True), lambda: craft(False))
