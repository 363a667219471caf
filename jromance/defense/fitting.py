"""Fitting the defense on clean and perturbed pairs from a frozen team's play."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import NO_ATTACK, Attack, Perturbation, Scene
from jromance.attacks.noise import MODES, any_direction
from jromance.defense.module import Defense
from jromance.learners.optimizing import Optimizer, Trainee
from jromance.learners.policy import Policy
from jromance.learners.replay import Replay
from jromance.rollout import Arena, Game, Sides
from jromance.settings.schema import DefendSettings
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
    trainee: Trainee
    replay: Replay
    games: Game


@dataclass(frozen=True)
class Fitter:
    """The team plays unattacked, as it would behind a perfect defense."""

    env: Env
    policy: Policy
    defense: Defense
    settings: DefendSettings

    def fit(self, team: Any, key: Array) -> tuple[Any, Array]:
        """The defense's params, and from further play the counts that `confusion` gives."""
        settings, arena = self.settings, Arena(self.env, self.policy, NO_ATTACK)
        sides = Sides(team, jnp.zeros(1), jnp.int32(0))
        turns = -(-settings.steps // (settings.envs * WINDOW))
        keys = jax.random.split(key, 4)

        def play(games: Game, key: Array) -> tuple[Game, Moments]:
            games, windows = arena.collect(sides, games, key, WINDOW)
            step = jax.tree.map(
                lambda leaf: jax.lax.collapse(leaf[1:], 0, 3), windows.frames.timestep
            )
            alive = step.alive if step.dropped is None else step.alive & ~step.dropped[:, None]
            return games, Moments(step.observations, step.visible, alive)

        def turn(carry: tuple[Fitting, Array], index: Array) -> tuple[tuple[Fitting, Array], None]:
            state, counts = carry
            play_key, key = jax.random.split(jax.random.fold_in(keys[0], index))
            games, moments = play(state.games, play_key)
            state = state._replace(games=games)
            return jax.lax.cond(
                index < turns,
                lambda: (self._learn(state, moments, key, 1 - index / turns), counts),
                lambda: (state, counts + self.confusion(state.trainee.params, moments, key)),
            ), None

        games = arena.start_many(sides, keys[1], (1, settings.envs))
        batch = jax.eval_shape(play, games, key)[1]
        replay = Replay.empty(batch, REPLAY_TURNS * len(batch.alive))
        state = Fitting(OPTIMIZER.init(self.defense.init_params(keys[2])), replay, games)
        carry = state, jnp.zeros((len(MODES), 3), jnp.int32)
        (state, counts), _ = jax.lax.scan(turn, carry, jnp.arange(turns + TEST_TURNS))
        return state.trainee.params, counts

    def confusion(self, params: Any, moments: Moments, key: Array) -> Array:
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

    def _learn(self, state: Fitting, moments: Moments, key: Array, rate_share: Array) -> Fitting:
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

        def update(index: Array, trainee: Trainee) -> Trainee:
            keys = jax.random.split(jax.random.fold_in(key, index), 1 + settings.batch_size)
            batch = replay.sample(keys[0], settings.batch_size)

            def loss(params: Any) -> Array:
                return jax.vmap(pair_loss, (None, 0, 0))(params["networks"], batch, keys[1:]).mean()

            rate = settings.learning_rate * rate_share
            return OPTIMIZER.step(trainee, jax.grad(loss)(trainee.params), rate)

        trainee = state.trainee._replace(params=state.trainee.params | {"bounds": bounds})
        trainee = jax.lax.fori_loop(0, settings.updates, update, trainee)
        return state._replace(trainee=trainee, replay=replay)

    def _perturbation(self, key: Array) -> Perturbation:
        """Any agent, any spread, and from a tenth of the radius to all of it."""
        spec, (draw_key, direction_key) = self.env.spec, jax.random.split(key)
        victim, share = jax.random.uniform(draw_key, (2,))
        size = self.settings.radius * (LEAST_SIZE + (1 - LEAST_SIZE) * share)
        direction = any_direction(direction_key, spec.observation_size)
        return Perturbation(jnp.int32(victim * spec.num_agents), size * direction)
