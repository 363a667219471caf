"""Attackers that learn as one batch: RARL with one of them, RAP with several."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import REFERENCE_RETURN
from jromance.attacks.learned import LearnedAttack, features
from jromance.learners.base import Clock
from jromance.learners.optimizer import Optimizer, TrainState, due
from jromance.learners.replay_buffer import ReplayBuffer, swap_leading_axes
from jromance.learners.returns import Returns
from jromance.methods.base import AttackerSet, Method, MethodSetup
from jromance.methods.romance.archive import Archive
from jromance.methods.romance.diversity import diversity
from jromance.networks.policy import values_of
from jromance.rollout import Frame, Outcomes, Windows
from jromance.settings.attackers import AttackerSettings
from jromance.utils.devices import take_rows
from jromance.utils.errors import InputError
from jromance.utils.sharing import summed_shares
from jromance.utils.types import Metrics, Params, Setting

DIVERSITY_POINTS = 128
LEAST_LIFE = 0.1
"""The share of a stage that an attacker has left to learn in, if it is restarted."""
RANDOM_ATTACKS = 0.1
"""The share of steps at which smoothing attacks by default: the paper's 0.02 for five agents."""


class Experience(NamedTuple):
    """What an attacker learns from: [time, windows, ...], with rewards of its own."""

    features: Array
    has_budget: Array
    last_choice: Array
    was_forced: Array
    outcomes: Outcomes


class PopulationState(NamedTuple):
    """Trainees and replays have a row per attacker."""

    trainees: TrainState
    replays: ReplayBuffer
    archive: Archive | None = None


@dataclass(frozen=True)
class Population(Method):
    attack: LearnedAttack
    settings: AttackerSettings
    returns: Returns
    return_scale: Array | float
    frames: Any
    """The shapes of one window's frames: [time, ...]."""

    @property
    def size(self) -> int:
        return self.settings.population

    @functools.cached_property
    def test_attack(self) -> LearnedAttack:
        return LearnedAttack.for_testing(self.attack.num_agents, self.settings)

    @property
    def optimizer(self) -> Optimizer:
        """The attackers' optimizer."""
        return Optimizer(self.settings.optimizer, self.settings.max_grad_norm)

    @property
    def feature_size(self) -> int:
        """The length of an attacker's input."""
        return jax.eval_shape(self.experience, self.frames).features.shape[-1]

    def init(self, key: Array) -> PopulationState:
        window = jax.eval_shape(self.experience, self.frames)
        batch = jax.tree.map(
            lambda leaf: jnp.zeros((self.size, 1, *leaf.shape), leaf.dtype), window
        )
        replays = jax.vmap(lambda one: ReplayBuffer.empty(one, self.settings.replay_windows))(batch)
        return PopulationState(self.newcomers(key), replays)

    def newcomers(self, key: Array) -> TrainState:
        """A population of untrained attackers."""

        def newcomer(key: Array) -> TrainState:
            return self.optimizer.init(self.attack.init_params(key, self.feature_size))

        return jax.vmap(newcomer)(jax.random.split(key, self.size))

    def select(self, state: PopulationState, key: Array, progress: Array) -> PopulationState:
        if not (chance := self.settings.restart_chance):
            return state
        chance_key, newcomer_key = jax.random.split(key)
        # An attacker that began at the very end would be saved untrained.
        is_early = self.is_learning(progress + LEAST_LIFE)
        is_newcomer = jax.random.bernoulli(chance_key, chance, (self.size,)) & is_early
        return state._replace(trainees=self.renewed(state.trainees, is_newcomer, newcomer_key))

    def renewed(self, trainees: TrainState, is_newcomer: Array, key: Array) -> TrainState:
        """`trainees`, with untrained attackers in the place of those that are marked."""
        choose = functools.partial(jax.vmap(jnp.where), is_newcomer)
        return jax.tree.map(choose, self.newcomers(key), trainees)

    def attackers(self, state: PopulationState, clock: Clock) -> Params:
        return state.trainees.params

    def saved_attackers(self, state: PopulationState) -> AttackerSet:
        return self.trained_attackers(state)

    def trained_attackers(self, state: PopulationState) -> AttackerSet:
        return AttackerSet(state.trainees.params, jnp.ones(self.size, bool))

    def is_learning(self, progress: Array) -> Array:
        """Whether attackers still learn at this point of the stage."""
        return progress < self.settings.learning_share

    def reward(self, frame: Frame) -> Array:
        """The team's reward, negated and brought to SMAC's scale."""
        return -frame.timestep.reward * (REFERENCE_RETURN / self.return_scale)

    def experience(self, frames: Frame) -> Experience:
        """What an attacker keeps of these frames."""
        return Experience(
            features=features(frames.scene),
            has_budget=frames.budget_left > 0,
            last_choice=frames.attack_carry,
            was_forced=frames.forced > 0,
            outcomes=frames.outcomes._replace(reward=self.reward(frames)),
        )

    @property
    def uses_return_scale(self) -> bool:
        return True

    def update(
        self, state: PopulationState, windows: Windows, key: Array, clock: Clock
    ) -> tuple[PopulationState, Metrics]:
        return self.improve(self.remember(state, windows, clock), key, clock)

    def remember(self, state: PopulationState, windows: Windows, clock: Clock) -> PopulationState:
        """Add each attacker's windows to its replay."""
        batches = jax.tree.map(
            lambda leaf: jnp.moveaxis(leaf, 0, 2), self.experience(windows.frames)
        )
        return state._replace(replays=jax.vmap(ReplayBuffer.add)(state.replays, batches))

    def improve(
        self, state: PopulationState, key: Array, clock: Clock
    ) -> tuple[PopulationState, Metrics]:
        """Learn in an attackers' turn, and otherwise give metrics of 0."""
        settings = self.settings
        # Attackers that have stopped learning are still measured.
        learning_rate = settings.learning_rate * self.is_learning(clock.progress)

        def sample(replay: ReplayBuffer, key: Array) -> Experience:
            return swap_leading_axes(replay.sample(key, settings.batch_windows))

        def step(trainee: TrainState, grads: Params) -> TrainState:
            trainee = self.optimizer.step(trainee, grads, learning_rate)
            return trainee.move_target(settings.target_rate)

        def update(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            trainees, totals = carry
            keys = jax.random.split(jax.random.fold_in(key, index), self.size + 1)
            batches = jax.vmap(sample)(state.replays, keys[1:])
            inputs = trainees.params, trainees.target_params, batches, keys[0]
            gradient = functools.partial(jax.grad(self.loss, has_aux=True), *inputs)
            grads, terms = summed_shares(gradient, jnp.arange(self.size))
            return jax.vmap(step)(trainees, grads), totals + jnp.stack(terms) / settings.updates

        updates = due(settings.updates, clock.attacker_turn) * clock.is_attackers
        trainees, means = jax.lax.fori_loop(0, updates, update, (state.trainees, jnp.zeros(2)))
        return state._replace(trainees=trainees), {"attacker_loss": means[0], "diversity": means[1]}

    def loss(
        self, params: Params, target_params: Params, batches: Experience, key: Array, rows: Array
    ) -> tuple[Array, tuple[Array, Array]]:
        """The share of Eq. 6 that falls to the attackers in `rows`, and of its two terms."""
        own = params, target_params, batches
        own = take_rows(own, rows) if len(rows) < self.size else own
        value_loss = jax.vmap(self.value_loss)(*own).sum() / self.size
        points, is_point = sample_attack_points(batches, key)
        values = jax.vmap(self.attack.values, (0, None))(params, points)
        spread = diversity(self.attack.log_policy(values), is_point) * (len(rows) / self.size)
        return value_loss - self.settings.diversity_weight * spread, (value_loss, spread)

    def value_loss(self, params: Params, target_params: Params, batch: Experience) -> Array:
        """Eq. 3 for one attacker."""
        choices = jnp.roll(batch.last_choice, -1, axis=0)
        predictions = values_of(self.attack.values(params, batch.features), choices)[:-1]
        target_values = self.attack.values(target_params, batch.features)
        soft_values = self.attack.soft_value(target_values, batch.has_budget)
        baselines = values_of(target_values, choices)
        return self.returns.loss(batch.outcomes, predictions, soft_values, baselines)


def population(setup: MethodSetup, **changes: Setting) -> Population:
    """The run's attackers on actions, with `changes` to their settings."""
    agents = setup.env.spec.num_agents
    settings = setup.settings.attacker_for(agents).model_copy(update=changes)
    smoothing = RANDOM_ATTACKS / agents if settings.smoothing == "auto" else settings.smoothing
    if smoothing * (agents + 1) >= 1:
        raise InputError(
            f"attacker.smoothing leaves no room for a policy over {agents} agents; "
            f"set it well below {1 / (agents + 1):.3g}"
        )
    attack = LearnedAttack.for_testing(agents, settings)
    attack = replace(attack, smoothing=smoothing, exploration=settings.exploration)
    frames = setup.rollout(attack).frame_shapes(None, setup.stage.window + 1)
    returns = setup.returns(settings.td_lambda)
    return Population(attack, settings, returns, setup.return_scale, frames)


def rarl(setup: MethodSetup) -> Population:
    """RARL (Pinto et al., 2017): one attacker."""
    return population(setup, population=1, diversity_weight=0.0)


def rap(setup: MethodSetup) -> Population:
    """RAP (Vinitsky et al., 2020): a population with no term for diversity."""
    return population(setup, diversity_weight=0.0)


def sample_attack_points(batches: Experience, key: Array) -> tuple[Array, Array]:
    """States at which anyone attacked, and a mask for when there are too few of them."""
    states = batches.features[:, :-1].reshape(-1, batches.features.shape[-1])
    attacked = batches.was_forced[:, 1:].ravel()
    ranks = attacked + jax.random.uniform(key, attacked.shape)
    _, rows = jax.lax.top_k(ranks, min(DIVERSITY_POINTS, len(ranks)))
    return states[rows], attacked[rows]
