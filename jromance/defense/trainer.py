"""Fitting the defense on clean and perturbed pairs from a frozen team's play."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import NO_ATTACK, Attack, Perturbation, Scene
from jromance.attacks.noise import MODES, any_direction
from jromance.defense.module import Defense
from jromance.learners.optimizer import Optimizer, TrainState, due
from jromance.learners.replay_buffer import ReplayBuffer
from jromance.networks.policy import Policy
from jromance.rollout import Rollout, RolloutParams, RolloutState
from jromance.settings.schema import DefendSettings
from jromance.utils.types import Params
from jromance_envs import Env, TimeStep

OPTIMIZER = Optimizer("adam", max_grad_norm=10.0)
WINDOW, REPLAY_TURNS, TEST_TURNS = 32, 16, 16
LEAST_SIZE = 0.1


class Moments(NamedTuple):
    """Clean steps, with a row each."""

    observations: Array
    visible: Array
    alive: Array


class Fitting(NamedTuple):
    trainee: TrainState
    replay: ReplayBuffer
    games: RolloutState
    counts: Array
    """What `confusion` gives, over the turns that follow the learning."""


@dataclass(frozen=True)
class Fitter:
    """The team plays unattacked, as it would behind a perfect defense."""

    env: Env
    policy: Policy
    defense: Defense
    settings: DefendSettings

    @property
    def turn_steps(self) -> int:
        """The steps that a seed plays in a turn."""
        return self.settings.envs * WINDOW

    @property
    def turns(self) -> int:
        """All but the last `TEST_TURNS` are for learning."""
        return -(-self.settings.steps // self.turn_steps) + TEST_TURNS

    def start(self, team: Params, key: Array) -> Fitting:
        """The state before the first turn."""
        keys = jax.random.split(key, 4)
        games = self._rollout.start_many(_sides(team), keys[1], (1, self.settings.envs))
        batch = jax.eval_shape(self._play, team, games, key)[1]
        replay = ReplayBuffer.empty(batch, REPLAY_TURNS * len(batch.alive))
        trainee = OPTIMIZER.init(self.defense.init_params(keys[2]))
        return Fitting(trainee, replay, games, jnp.zeros((len(MODES), 3), jnp.int32))

    def turn(self, state: Fitting, team: Params, key: Array, index: Array) -> Fitting:
        """Play turn `index`, and learn from the replay."""
        play_key, key = jax.random.split(jax.random.fold_in(jax.random.split(key, 4)[0], index))
        games, moments = self._play(team, state.games, play_key)
        state, learning_turns = state._replace(games=games), self.turns - TEST_TURNS

        def tested() -> Fitting:
            counts = self.confusion(state.trainee.params, moments, key)
            return state._replace(counts=state.counts + counts)

        return jax.lax.cond(
            index < learning_turns,
            lambda: self._learn(state, moments, key, index, 1 - index / learning_turns),
            tested,
        )

    def confusion(self, params: Params, moments: Moments, key: Array) -> Array:
        """For each test mode, living agents that are: rightly flagged, flagged, perturbed."""

        def count(attack: Attack, moment: Moments, key: Array) -> Array:
            clean, (start_key, key) = moment.observations, jax.random.split(key)
            step = TimeStep(clean, *[jnp.zeros(())] * 8)  # The modes read only its observations.
            scene = Scene(step, jnp.int32(0), jnp.int32(0), self.settings.radius)
            _, perturbation = attack.perturb_observations(
                None, attack.init(None, start_key), scene, key
            )
            assert perturbation is not None
            seen = perturbation.applied(clean)
            is_flagged = self.defense.judge(params, seen, moment.visible).logits > 0
            is_perturbed = (seen != clean).any(-1)
            flags = jnp.stack([is_flagged & is_perturbed, is_flagged, is_perturbed])
            return (flags & moment.alive[None]).sum(-1)

        keys = jax.random.split(key, len(moments.alive))
        counts = jax.vmap(count, (None, 0, 0))
        return jnp.stack([counts(attack, moments, keys).sum(0) for attack in MODES.values()])

    @property
    def _rollout(self) -> Rollout:
        return Rollout(self.env, self.policy, NO_ATTACK)

    def _play(self, team: Params, games: RolloutState, key: Array) -> tuple[RolloutState, Moments]:
        games, windows = self._rollout.collect(_sides(team), games, key, WINDOW)
        step = jax.tree.map(lambda leaf: jax.lax.collapse(leaf[1:], 0, 3), windows.frames.timestep)
        alive = step.alive if step.dropped is None else step.alive & ~step.dropped[:, None]
        return games, Moments(step.observations, step.visible, alive)

    def _learn(
        self, state: Fitting, moments: Moments, key: Array, turn: Array, rate_share: Array
    ) -> Fitting:
        settings, replay = self.settings, state.replay.add(moments)
        low, high = state.trainee.params["bounds"]
        bounds = jnp.stack(
            [
                jnp.minimum(low, moments.observations.min((0, 1))),
                jnp.maximum(high, moments.observations.max((0, 1))),
            ]
        )

        def pair_loss(networks: Any, moment: Moments, key: Array) -> Array:
            clean = moment.observations
            seen = self._perturbation(key).applied(clean)
            return self.defense.loss(
                {"networks": networks, "bounds": bounds}, clean, seen, moment.visible
            )

        def update(index: Array, trainee: TrainState) -> TrainState:
            keys = jax.random.split(jax.random.fold_in(key, index), 1 + settings.batch_size)
            batch = replay.sample(keys[0], settings.batch_size)

            def loss(params: Params) -> Array:
                return jax.vmap(pair_loss, (None, 0, 0))(params["networks"], batch, keys[1:]).mean()

            rate = settings.learning_rate * rate_share
            return OPTIMIZER.step(trainee, jax.grad(loss)(trainee.params), rate)

        trainee = state.trainee._replace(params=state.trainee.params | {"bounds": bounds})
        if not self.defense.clip_only:
            trainee = jax.lax.fori_loop(0, due(settings.updates, turn), update, trainee)
        return state._replace(trainee=trainee, replay=replay)

    def _perturbation(self, key: Array) -> Perturbation:
        """Any agent, any spread, and from a tenth of the radius to all of it."""
        spec, (draw_key, direction_key) = self.env.spec, jax.random.split(key)
        victim, share = jax.random.uniform(draw_key, (2,))
        size = self.settings.radius * (LEAST_SIZE + (1 - LEAST_SIZE) * share)
        direction = any_direction(direction_key, spec.observation_size)
        return Perturbation(jnp.int32(victim * spec.num_agents), size * direction)


def _sides(team: Params) -> RolloutParams:
    return RolloutParams(team, jnp.zeros(1), jnp.int32(0))
