"""ROMAO: one attacker on observations learns in its turns, and the team meets its past selves."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.hyar import Moves
from jromance.attacks.hybrid import HybridAttack
from jromance.attacks.learned import feature_size, features
from jromance.attacks.pool import Play, PoolAttack, PoolParams
from jromance.learners.base import Clock
from jromance.learners.optimizer import due, due_before
from jromance.learners.replay_buffer import ReplayBuffer, swap_leading_axes
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.methods.romao.representation import Representation, RepresentationState
from jromance.methods.romao.td3 import Td3, Td3State, Transitions
from jromance.rollout import Frame, Outcomes, Windows
from jromance.settings.attackers import ObsAttackerSettings
from jromance.settings.stages import HardenSettings
from jromance.utils.devices import take_rows
from jromance.utils.types import Metrics, Params, Setting


class Experience(NamedTuple):
    """[time, windows, ...], with the attacker's rewards."""

    features: Array
    latents: Array
    victims: Array
    shapes: Array
    is_random: Array
    outcomes: Outcomes

    @property
    def moves(self) -> Moves:
        """Those at all frames but the last."""
        changes = self.features[1:] - self.features[:-1]
        taken = self.features[:-1], self.victims[:-1], self.shapes[:-1]
        return Moves(*taken, changes, self.outcomes.is_step)


class RomaoState(NamedTuple):
    td3: Td3State
    replay: ReplayBuffer
    representation: RepresentationState | None
    pool: ReplayBuffer
    """A ring of past attackers, so that the oldest gives way."""


@dataclass(frozen=True)
class Romao(Method):
    """With an attack that has no HyAR and a pool of one, this is the one-agent baseline."""

    attack: PoolAttack
    settings: ObsAttackerSettings
    td3: Td3
    return_scale: float
    frames: Frame
    """The shapes of one turn's frames: [time, games, ...]."""
    attacker_turns: int
    meets_team: bool
    """False in an audit, where only the learner ever plays."""

    @property
    def test_attack(self) -> HybridAttack:
        return self.attack.attack

    @property
    def shares_attacker_turns(self) -> bool:
        return self.settings.shares_turns

    @property
    def representation(self) -> Representation | None:
        """What trains HyAR, if the attack has it."""
        hyar = self.test_attack.hyar
        return Representation(hyar) if hyar else None

    def init(self, key: Array) -> RomaoState:
        td3_key, representation_key = jax.random.split(key)
        experience = jax.eval_shape(self.experience, self.frames)
        td3 = self.td3.init(td3_key, experience.features.shape[-1])
        windows = jax.eval_shape(swap_leading_axes, experience)
        moves, representation = jax.eval_shape(_flat_moves, experience), None
        if self.representation:
            representation = self.representation.init(representation_key, moves)
        pool = ReplayBuffer.empty(self._learner(td3, representation), self.settings.pool_size)
        replay = ReplayBuffer.empty(windows, self.settings.replay_windows)
        return RomaoState(td3, replay, representation, pool)

    def select(self, state: RomaoState, key: Array, progress: Array) -> RomaoState:
        return state._replace(replay=state.replay.cleared())

    def attackers(self, state: RomaoState, clock: Clock) -> PoolParams:
        settings, attackers = self.settings, self._learner(state.td3, state.representation)
        if self.meets_team:
            attackers = jax.tree.map(
                lambda *rows: jnp.concatenate(rows), state.pool.items, attackers
            )
        left = 1 - clock.turn / self.attacker_turns  # Exploration starts afresh in every turn.
        noise = settings.noise_end + (settings.noise_start - settings.noise_end) * left
        is_warm_up = self._turns_since_warm_up(clock) <= 0
        pool_params = PoolParams(
            attackers,
            state.pool.size,
            clock.is_attackers,
            noise=jnp.where(clock.is_attackers, noise, settings.pool_noise),
            random_share=jnp.where(is_warm_up, 1, settings.random_share * left)
            * clock.is_attackers,
            redraw_chance=jnp.where(is_warm_up, 1.0, settings.redraw_chance),
        )
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], pool_params)

    def experience(self, frames: Frame) -> Experience:
        """What the attacker keeps of these frames."""
        play: Play = frames.attack_carry
        outcomes = frames.outcomes._replace(reward=-frames.timestep.reward / self.return_scale)
        move = play.latent, play.victim, play.shape, play.is_random
        return Experience(features(frames.scene), *move, outcomes)

    @property
    def uses_return_scale(self) -> bool:
        return True

    @property
    def tests_earlier_team(self) -> bool:
        return True  # The team stands still until its attacker has learned.

    def update(
        self, state: RomaoState, windows: Windows, key: Array, clock: Clock
    ) -> tuple[RomaoState, Metrics]:
        return self.improve(self.remember(state, windows, clock), key, clock)

    def remember(self, state: RomaoState, windows: Windows, clock: Clock) -> RomaoState:
        """Keep the windows of an attacker's turn for TD3, and all moves for HyAR."""
        experience = self.experience(jax.tree.map(lambda leaf: leaf[:, 0], windows.frames))
        representation, since = state.representation, self._turns_since_warm_up(clock)
        if self.representation and representation:
            is_warm_up = clock.is_attackers & (since <= 0)
            representation = self.representation.remember(
                representation, _flat_moves(experience), is_warm_up
            )
        replay = state.replay.add(swap_leading_axes(experience), clock.is_attackers)
        return state._replace(replay=replay, representation=representation)

    def improve(self, state: RomaoState, key: Array, clock: Clock) -> tuple[RomaoState, Metrics]:
        """Train HyAR and TD3 in an attacker's turn. After its last, it joins the pool."""
        representation_key, key = jax.random.split(key)
        since, representation = self._turns_since_warm_up(clock), state.representation
        if self.representation and representation:
            hyar = self.representation.hyar.settings
            updates = hyar.warm_up_updates * (since == 0) + due(hyar.updates, since) * (since > 0)
            rate = jnp.where(since == 0, hyar.warm_up_learning_rate, hyar.learning_rate)
            representation = self.representation.improve(
                representation, representation_key, updates * clock.is_attackers, rate
            )

        def update(index: Array, carry: tuple[Td3State, Array]) -> tuple[Td3State, Array]:
            keys = jax.random.split(jax.random.fold_in(key, index), 3)
            batch = swap_leading_axes(state.replay.sample(keys[0], self.settings.batch_windows))
            transitions = self._transitions(representation, batch, keys[1])
            count = due_before(self.settings.updates, clock.attacker_turn) + index
            td3, loss = self.td3.update(carry[0], transitions, keys[2], count)
            return td3, carry[1] + loss / self.settings.updates

        updates = due(self.settings.updates, clock.attacker_turn) * (
            clock.is_attackers & (since >= 0)
        )
        td3, loss = jax.lax.fori_loop(0, updates, update, (state.td3, jnp.float32(0)))
        is_last = clock.turn == self.attacker_turns - 1
        pool = state.pool.add(self._learner(td3, representation), is_last)
        return RomaoState(td3, state.replay, representation, pool), {"attacker_loss": loss}

    def conclude(
        self, state: RomaoState, team: Params, key: Array, progress: Array
    ) -> tuple[RomaoState, Metrics]:
        return state, {"pool_size": state.pool.size}

    def saved_attackers(self, state: RomaoState) -> AttackerSet:
        """The pool, oldest first."""
        pool, places = state.pool, jnp.arange(self.settings.pool_size)
        return AttackerSet(
            take_rows(pool.items, (pool.cursor - pool.size + places) % len(places)),
            places < pool.size,
        )

    def tested_attackers(self, state: RomaoState) -> AttackerSet:
        """The newest attacker."""
        return AttackerSet(
            take_rows(state.pool.items, state.pool.cursor[None] - 1), jnp.ones(1, bool)
        )

    def _learner(self, td3: Td3State, representation: RepresentationState | None) -> Params:
        """Its params, as one row."""
        params = self.test_attack.join(
            td3.actor.params, representation and representation.trainee.params
        )
        return jax.tree.map(lambda leaf: leaf[None], params)

    def _turns_since_warm_up(self, clock: Clock) -> Array:
        """Counted in attacker turns, and 0 in the warm-up's last."""
        hyar = self.test_attack.hyar
        return clock.attacker_turn + 1 - (hyar.settings.warm_up_turns if hyar else 0)

    def _transitions(
        self, representation: RepresentationState | None, batch: Experience, key: Array
    ) -> Transitions:
        latents, is_random, hyar = batch.latents[:-1], batch.is_random[:-1], self.test_attack.hyar
        if hyar and representation:
            latents = hyar.correct(
                representation.trainee.params, batch.moves, latents, is_random, key
            )
        else:
            shapes = batch.shapes[:-1]
            peaks = jnp.maximum(jnp.abs(shapes).max(-1, keepdims=True), 1e-6)
            latents = jnp.where(is_random[..., None], shapes / peaks, latents)
        return Transitions(batch.features, latents, batch.outcomes)


def romao(setup: MethodSetup, is_hybrid: bool = True, **changes: Setting) -> Romao:
    """ROMAO with the run's settings, and `changes` to those of its attacker."""
    settings, stage = setup.settings.obs_attacker.model_copy(update=changes), setup.stage
    hybrid, size = (
        HybridAttack.from_settings(setup.env.spec, setup.settings, is_hybrid),
        feature_size(setup.env),
    )
    attack = PoolAttack(hybrid, setup.env.spec.num_agents)
    row = jax.eval_shape(
        jax.vmap(lambda key: hybrid.init_params(key, size)), jax.random.split(jax.random.key(0), 1)
    )
    params = PoolParams(row, *jnp.zeros(5))
    frames = setup.rollout(attack).frame_shapes(params, stage.window + 1, stage.envs)
    td3 = Td3(hybrid, settings, setup.returns(settings.td_lambda))
    meets_team = isinstance(stage, HardenSettings)
    return Romao(
        attack, settings, td3, setup.return_scale, frames, stage.attacker_turns, meets_team
    )


def one_agent(setup: MethodSetup) -> Romao:
    """ROMAO's baseline, which has one victim and no pool."""
    return romao(setup, is_hybrid=False, pool_size=1)


def _flat_moves(experience: Experience) -> Moves:
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), experience.moves)
