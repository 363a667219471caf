"""WALL: training against Wolfpack, whose damage predictor keeps up with the team.

The paper imagines a wave with a learned world model. This variant branches the simulator.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import REFERENCE_RETURN, Attack, Scene, force_worst_actions
from jromance.attacks.learned import feature_size, features
from jromance.attacks.wolfpack import FOLLOW_UP_STEPS, HORIZON, Wave, Wolfpack
from jromance.learners.base import Clock
from jromance.learners.optimizer import Optimizer, TrainState
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.networks.policy import Decision
from jromance.rollout import Rollout, RolloutParams
from jromance.utils.errors import InputError
from jromance.utils.types import Metrics, Params
from jromance_envs import Env, HostedEnv

WAVE_STEPS = 1 + FOLLOW_UP_STEPS
GAMES, STEPS = 16, 64  # Of one survey.
UPDATES, LEARNING_RATE = 16, 2e-3
SURVEYS_TO_FIT = 24
OPTIMIZER = Optimizer("adam", max_grad_norm=10.0)


class Readings(NamedTuple):
    step: Array
    values: Array
    """Q_tot at each step of a wave; NaN once the episode is over."""


@dataclass(frozen=True)
class Rehearsal(Attack):
    """Forces the victims in its params, [steps, agents], and reads the team's value."""

    wolfpack: Wolfpack
    is_unlimited = True

    def init(self, params: Array, key: Array) -> Readings:
        return Readings(jnp.int32(0), jnp.full(WAVE_STEPS, jnp.nan))

    def perturb_actions(
        self, params: Array, carry: Readings, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Readings, Array]:
        actions = force_worst_actions(params[carry.step], scene, decision)
        value = self.wolfpack.team_value(scene, decision.values, actions)
        value = jnp.where(scene.timestep.done, jnp.nan, value)
        values = jnp.where(jnp.arange(WAVE_STEPS) == carry.step, value, carry.values)
        return Readings(carry.step + 1, values), actions


class Label(NamedTuple):
    wave: Wave
    first: Array
    damage: Array
    """Of a wave on `first` from the step that led here."""


@dataclass(frozen=True)
class Survey(Attack):
    """Plays as Wolfpack, and at every step also measures a wave that might have started."""

    wolfpack: Wolfpack

    def init(self, params: Params, key: Array) -> Label:
        wave = self.wolfpack.init(params, key)
        return Label(wave, wave.followers, jnp.float32(0))

    def perturb_actions(
        self, params: Params, carry: Label, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Label, Array]:
        choice_key, timing_key, branch_key = jax.random.split(key, 3)
        first, followers = self.wolfpack.choose(scene, decision, choice_key)
        wave, victims = self.wolfpack.advance(
            params, carry.wave, scene, first, followers, timing_key
        )
        damage = wave_damage(self.wolfpack, first, followers, scene, branch_key)
        return Label(wave, first, damage), force_worst_actions(victims, scene, decision)


def wave_damage(
    wolfpack: Wolfpack, first: Array, followers: Array, scene: Scene, key: Array
) -> Array:
    """Q_tot left alone less Q_tot under the wave, summed over the steps that both games last."""
    insight = scene.insight
    assert insight is not None
    script = jnp.stack([first, *[followers] * FOLLOW_UP_STEPS])
    clean, attacked = jax.vmap(
        lambda victims: insight.imagine(Rehearsal(wolfpack), victims, WAVE_STEPS, key).values
    )(jnp.stack([jnp.zeros_like(script), script]))
    return jnp.nansum(clean - attacked)


def targets_ahead(damages: Array, first: Array, done: Array) -> tuple[Array, Array]:
    """For one game's steps, the damage [steps, HORIZON] of later waves, and for whom it is known.

    `done` marks steps that follow an episode's end. From there on, a wave does no damage.
    """
    steps = jnp.arange(len(done))
    later = steps[:, None] + jnp.arange(HORIZON)[None]
    in_reach, later = later < len(done), jnp.minimum(later, len(done) - 1)
    is_over = jnp.cumsum(done[later], axis=1) > 0
    known = (is_over[..., None] | first[later] & in_reach[..., None]) & ~done[:, None, None]
    return jnp.where(is_over, 0, damages[later]), known


@dataclass(frozen=True)
class Wall(Method):
    """Its state is the predictor in training."""

    attack: Wolfpack
    env: Env
    budget: Array | int
    return_scale: Array | float

    @property
    def uses_return_scale(self) -> bool:
        return True

    def init(self, key: Array) -> TrainState:
        return OPTIMIZER.init(self.attack.init_params(key, feature_size(self.env)))

    def attackers(self, state: TrainState, clock: Clock | None = None) -> Params:
        return jax.tree.map(lambda leaf: leaf[None], state.params)

    def tested_attackers(self, state: TrainState) -> AttackerSet:
        return AttackerSet(self.attackers(state), jnp.ones(1, bool))

    def conclude(
        self, state: TrainState, team: Params, key: Array, progress: Array
    ) -> tuple[TrainState, Metrics]:
        """Survey some games, and fit the predictor to them."""
        start_key, play_key = jax.random.split(key)
        rollout = Rollout(self.env, self.attack.team.policy, Survey(self.attack))
        sides = RolloutParams(team, self.attackers(state), jnp.int32(self.budget))
        games = rollout.start_many(sides, start_key, (1, GAMES))
        _, windows = rollout.collect(sides, games, play_key, STEPS)
        frames = jax.tree.map(lambda leaf: leaf[:, 0].swapaxes(0, 1), windows.frames)
        inputs, labels = features(frames.scene)[:, :-1], frames.attack_carry
        damages = labels.damage[:, 1:] * (REFERENCE_RETURN / self.return_scale)
        targets, known = jax.vmap(targets_ahead)(
            damages, labels.first[:, 1:], frames.timestep.done[:, :-1]
        )

        def loss(params: Params) -> Array:
            errors = self.attack.damages(params, inputs) - targets[..., None]
            return jnp.where(known, errors**2, 0).sum() / jnp.maximum(known.sum(), 1)

        def update(trainee: TrainState, _: None) -> tuple[TrainState, Array]:
            value, grads = jax.value_and_grad(loss)(trainee.params)
            return OPTIMIZER.step(trainee, grads, LEARNING_RATE), value

        state, losses = jax.lax.scan(update, state, length=UPDATES)
        steps = jnp.int32(GAMES * STEPS * (1 + 2 * WAVE_STEPS))  # Each step imagines two branches.
        # The first loss comes before it has seen these games.
        return state, {"attacker_loss": losses[0], "extra_steps": steps}

    def fit(self, team: Params, key: Array, surveys: Array) -> AttackerSet:
        """A Wolfpack attacker made for a frozen team."""
        init_key, key = jax.random.split(key)

        def survey(number: Array, state: TrainState) -> TrainState:
            return self.conclude(state, team, jax.random.fold_in(key, number), jnp.float32(0))[0]

        state = jax.lax.fori_loop(0, surveys, survey, self.init(init_key))
        return self.tested_attackers(state)


def wall(setup: MethodSetup) -> Wall:
    """WALL (Lee et al., 2025), at the run's budget."""
    if isinstance(setup.env, HostedEnv):
        raise InputError("wall needs a simulator, and the real game cannot be branched")
    wolfpack = Wolfpack(setup.team, setup.env.spec.num_agents)
    return Wall(wolfpack, setup.env, setup.settings.budget, setup.return_scale)
