"""Playing exactly N whole episodes for each seed."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance.attacks.base import NO_ATTACK, Attack, Threat
from jromance.attacks.norms import Norm, size_of
from jromance.methods.base import AttackerSet
from jromance.networks.policy import Policy
from jromance.rollout import Ball, Rollout, RolloutParams, RolloutState
from jromance.utils.cores import usable_cores
from jromance.utils.devices import Spread, join_rows, over_rows, take_rows
from jromance.utils.keys import seed_keys
from jromance.utils.programs import Program
from jromance.utils.sharing import seed_by_seed
from jromance.utils.types import Params, PyTree
from jromance_envs.contract import Env, HostedEnv, run_in

BATCH = 128  # Episodes played at once. A fixed size lets any number share one program.
BRIEF_BATCH = 32
Camera = Callable[[RolloutState, RolloutState], Any]
"""What to record of the game before and after each step."""


class Opponent(NamedTuple):
    """An attack and, if it was learned, its attackers: [seeds, attackers], or [1, ...] for all."""

    attack: Attack
    attacker_set: AttackerSet | None = None
    digest: str = ""
    """Of its content, unless it is built in."""
    is_ranked: bool = False
    """Whether each seed's first attacker is the strongest that was found against this team."""
    is_free: bool = False
    """For a planner on actions: whether it may force any action of anyone's."""
    trained_against: bool = False
    """Whether the team trained against it."""
    facts: Mapping[str, Any] = MappingProxyType({})
    """What its rows should say of how it was made."""
    is_labelled: bool = False
    """Whether the user chose its name."""
    made_for: str = ""
    """For saved attackers, the digest of the team that they learned against."""

    @property
    def threat(self) -> Threat | None:
        """The narrowest threat model that it keeps to."""
        return "any actions" if self.is_free and self.attack.uses_budget else self.attack.threat


class Limits(NamedTuple):
    """An attack heeds those that apply to it. The first two may hold a value for each seed."""

    budget: Any = 0
    radius: Any = 0.0
    norm: Norm = "l1"
    victims: int | Literal["all"] = 1


class Scores(NamedTuple):
    """[seeds, episodes, ...]"""

    won: Any
    returns: Any
    lengths: Any
    strikes: Any
    """[..., max_steps]: actions forced at each step."""
    victims: Any
    """[..., agents]: actions forced on each agent."""
    largest_norm: Any
    """Of a step's perturbation."""
    film: PyTree = None
    """[..., max_steps, ...]: what a camera recorded, then zeros."""
    report: Any = None
    """What the attack made of the episode."""

    @property
    def forced(self) -> np.ndarray:
        """The actions that were forced in each episode."""
        return self.victims.sum(-1)


class Ranking(NamedTuple):
    """Each seed's attackers, worst for the team first."""

    attacker_set: AttackerSet
    scores: Scores
    """[seeds, attackers, episodes, ...]; attackers after the last one present are left out."""

    def best(self, count: int) -> AttackerSet:
        """Each seed's `count` strongest attackers."""
        return take_rows(self.attacker_set, np.s_[:, :count])


class Evaluator:
    """Plays teams, whose params have a row per seed. Episodes of one `purpose` start alike."""

    def __init__(
        self, env: Env, policy: Policy, seeds: Sequence[int], is_brief: bool = False
    ) -> None:
        self.env, self.policy, self.seeds = env, policy, seeds
        self.spread, self.is_brief = Spread.over_devices(len(seeds), env), is_brief
        # By identity, since a user's attack need not be hashable. A program keeps its attack alive.
        self.programs: dict[tuple[Any, ...], Any] = {}

    @functools.cached_property
    def in_simulator(self) -> "Evaluator":
        """Where attackers are made: here, or in the simulator of a game that cannot be copied."""
        simulator = self.env.simulator if isinstance(self.env, HostedEnv) else None
        if simulator is None:
            return self
        return Evaluator(simulator, self.policy, self.seeds, self.is_brief)

    def largest_returns(self, team: Params) -> np.ndarray:
        """For each seed, the size of the largest return in a batch of clean episodes."""
        return np.abs(self.play(team, Opponent(NO_ATTACK), Limits(), BATCH, "scale").returns).max(1)

    def play(
        self,
        team: Params,
        opponent: Opponent,
        limits: Limits,
        episodes: int | range,
        purpose: str,
        camera: Camera | None = None,
    ) -> Scores:
        """The first `episodes`, or those with the given numbers. Attackers take them in turn."""
        numbers = np.array(episodes) if isinstance(episodes, range) else np.arange(episodes)
        present = (
            np.asarray(opponent.attacker_set.present)
            if opponent.attacker_set
            else np.ones((1, 1), bool)
        )
        turns = numbers % present.sum(1, keepdims=True)
        slots = np.take_along_axis(np.argsort(~present, axis=1, stable=True), turns, axis=1)
        return self._play(*self._batches(team, opponent, limits, numbers, slots, purpose, camera))

    def try_out(
        self,
        team: Params,
        opponent: Opponent,
        limits: Limits,
        episodes: int,
        purpose: str,
        camera: Camera | None = None,
    ) -> Scores:
        """Every attacker plays the same episodes: [seeds, attackers, episodes, ...]."""
        assert opponent.attacker_set is not None
        size = 1 + np.flatnonzero(np.any(opponent.attacker_set.present, 0))[-1]
        slots, numbers = np.divmod(np.arange(size * episodes), episodes)
        batches = self._batches(team, opponent, limits, numbers, slots[None], purpose, camera)
        scores = self._play(*batches)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, size, episodes, *leaf.shape[2:]), scores)

    def rank(
        self,
        team: Params,
        opponent: Opponent,
        limits: Limits,
        episodes: int,
        purpose: str = "ranking",
    ) -> Ranking:
        """They are ranked on episodes of their own, so that luck here does not inflate a test."""
        scores, attacker_set = (
            self.try_out(team, opponent, limits, episodes, purpose),
            jax.device_get(opponent.attacker_set),
        )
        seeds, size = scores.won.shape[:2]
        order = np.lexsort(
            (scores.returns.mean(-1), scores.won.mean(-1), ~attacker_set.present[:, :size])
        )
        absent = np.tile(np.arange(size, attacker_set.present.shape[1]), (seeds, 1))
        rows = np.arange(seeds)[:, None]
        return Ranking(
            take_rows(attacker_set, (rows, np.hstack([order, absent]))),
            take_rows(scores, (rows, order)),
        )

    def expect(self, team: Params, opponents: Iterable[Opponent], limits: Limits) -> None:
        """Have these opponents' programs compiled in the background."""
        first = np.zeros((1, 1), int)
        for opponent in [] if isinstance(self.env, HostedEnv) else opponents:
            program, inputs, _ = self._batches(team, opponent, limits, first[0], first, "", None)
            program.begin(*inputs(0))

    @property
    def _computes_on_cpu(self) -> bool:
        """A hosted game's time goes elsewhere."""
        return self.spread.devices[0].platform == "cpu" and not isinstance(self.env, HostedEnv)

    def _batches(
        self,
        team: Params,
        opponent: Opponent,
        limits: Limits,
        numbers: np.ndarray,
        slots: np.ndarray,
        purpose: str,
        camera: Camera | None,
    ) -> tuple[Program, Callable[[int], tuple[Any, ...]], range]:
        """The program, its inputs from a given episode on, and each batch's first episode."""
        attack, spread, is_hosted = opponent.attack, self.spread, isinstance(self.env, HostedEnv)
        size = attack.episodes_at_once if self._computes_on_cpu else BATCH
        size = min(size, BRIEF_BATCH) if self.is_brief and not is_hosted else size
        params = jax.device_get(opponent.attacker_set.params) if opponent.attacker_set else None
        rows = np.arange(len(self.seeds))[:, None]
        bounds = [
            np.broadcast_to(one, len(rows))
            for one in (np.int32(limits.budget), _rounded_down(limits.radius))
        ]
        team, keys, bounds = spread.place((team, seed_keys(self.seeds, purpose), bounds))

        def inputs(first: int) -> tuple[Any, ...]:
            batch = np.arange(first, min(first + size, len(numbers)))
            if not is_hosted:  # There, spare episodes would cost real time.
                batch = np.pad(batch, (0, size - len(batch)), "edge")
            attackers = jax.tree.map(lambda leaf: leaf[rows % len(leaf), slots[:, batch]], params)
            return team, keys, spread.place(attackers), bounds, np.int32(numbers[batch])

        ball = Ball.of(limits) if attack.uses_radius else Ball()
        if (name := (id(attack), camera, ball)) not in self.programs:
            batch = functools.partial(_batch, Rollout(self.env, self.policy, attack, ball), camera)
            self.programs[name] = attack, spread.jit(batch, (0, 0, 0, 0, None))
        return self.programs[name][1], inputs, range(0, len(numbers), size)

    def _play(self, program: Program, inputs: Callable[[int], Any], firsts: range) -> Scores:
        spread = self.spread
        program.compile(*inputs(0))  # Each thread would otherwise compile it for itself.

        def play_batch(first: int) -> Any:
            return spread.fetch(run_in(self.env, functools.partial(program, *inputs(first))))

        # One batch hardly uses a second core, so those that the seeds leave idle take others.
        threads = usable_cores() // len(spread.devices) if self._computes_on_cpu else 1
        if threads > 1:
            pool = ThreadPoolExecutor(threads)
            try:
                batches = list(pool.map(play_batch, firsts))
            finally:
                pool.shutdown(cancel_futures=True)
        else:
            batches = [play_batch(first) for first in firsts]
        return take_rows(join_rows(batches, axis=1), np.s_[:, : firsts.stop])


def _batch(rollout: Rollout, camera: Camera | None, *inputs: Any) -> Scores:
    episode = functools.partial(_episode, rollout, camera)
    episodes = over_rows(episode, (None, None, 0, None, 0), len(inputs[-1]))
    # Under vmap, each of a planner's searches would last as long as any seed's.
    return seed_by_seed(lambda: episodes(*inputs))


def _episode(
    rollout: Rollout,
    camera: Camera | None,
    team: Params,
    key: Array,
    attacker: Params,
    limits: Any,
    number: Array,
) -> Scores:
    spec, sides = rollout.env.spec, RolloutParams(team, attacker, *limits)
    shot = None
    if camera:
        shot = jax.eval_shape(lambda: camera(*[rollout.start(sides, key)] * 2))

    def tally(scores: Scores, before: RolloutState, after: RolloutState) -> Scores:
        step, frame, perturbation = scores.lengths, after.frame, before.frame.perturbation
        norm = size_of(perturbation.offset, rollout.ball.norm).max() if perturbation else 0.0
        shot = camera and camera(before, after)
        return Scores(
            won=frame.timestep.won,
            returns=scores.returns + frame.timestep.reward,
            lengths=step + 1,
            strikes=jnp.where(
                jnp.arange(spec.max_steps) == step, jnp.uint8(frame.forced), scores.strikes
            ),
            victims=scores.victims + (frame.chosen != frame.executed),
            largest_norm=jnp.maximum(scores.largest_norm, norm),
            film=jax.tree.map(lambda film, new: film.at[step].set(new), scores.film, shot),
            report=rollout.attack.report(frame.attack_carry),
        )

    blank = Scores(
        won=jnp.bool_(False),
        returns=jnp.float32(0),
        lengths=jnp.int32(0),
        strikes=jnp.zeros(spec.max_steps, jnp.uint8),
        victims=jnp.zeros(spec.num_agents, jnp.int32),
        largest_norm=jnp.float32(0),
        film=jax.tree.map(lambda one: jnp.zeros((spec.max_steps, *one.shape), one.dtype), shot),
        report=rollout.attack.report(rollout.attack.init(attacker, key)),
    )
    return rollout.play_episode(sides, jax.random.fold_in(key, number), tally, blank)


def _rounded_down(radius: Any) -> np.ndarray:
    """The nearest float32 could lie outside the radius."""
    nearest = np.float32(radius)
    return np.where(np.float64(nearest) > radius, np.nextafter(nearest, np.float32(0)), nearest)


EPISODES, PLANNER_EPISODES = 1024, 256
"""A planner plays a quarter as many in a game without wins, where it can never stop early."""
