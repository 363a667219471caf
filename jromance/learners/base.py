"""The learner interface, and the learner that leaves a team as it is."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
from jax import Array

from jromance.learners.batch import Batch
from jromance.learners.optimizer import Optimizer
from jromance.learners.returns import Returns
from jromance.networks.agents import Agents
from jromance.networks.base import Network
from jromance.networks.policy import Policy, Sampling, values_of
from jromance.settings.schema import TrainSettings
from jromance.settings.stages import PretrainSettings
from jromance.utils.types import Metrics, Params, State
from jromance_envs import EnvSpec, TimeStep


class Clock(NamedTuple):
    """Where a stage stands. All seeds share it, so a branch on it stays a branch under vmap."""

    generation: Array
    """Counted from 0."""
    progress: Array
    """From 0 to 1 over the stage."""
    turn: Array
    """Within the generation."""
    is_attackers: Array
    """Whether this turn is the attackers', in which the team does not learn."""
    attacker_turn: Array
    """The attackers' turns so far in the stage."""
    team_turn: Array
    """The team's turns so far in the stage."""


class Regularizer:
    """A term that is added to any learner's loss, times `regularizer_weight`.

    A constructor may take the game's `spec`, and options.
    """

    def loss(self, policy: Agents, params: Params, batch: Batch, key: Array) -> Array:
        """A scalar to lower. `batch.outputs(policy, params)` gives the agents' outputs."""
        raise NotImplementedError


@dataclass(frozen=True)
class LearnerSetup:
    """What a learner is made from."""

    spec: EnvSpec
    """The game's."""
    settings: TrainSettings
    """The run's. In a sweep, its numbers may be traced."""
    stage: PretrainSettings
    """Those of the stage at hand: `settings.pretrain` or `settings.harden`."""
    network: Network
    """The agents'."""
    regularizer: Regularizer | None = None
    """The run's, if it has one."""
    methods_regularizer: Regularizer | None = None
    """That of the stage's method, which has its weight in it."""


@dataclass(frozen=True)
class Learner:
    """How a team learns. With `loss` alone, each turn gives one gradient step on its own games.

    A subclass is a frozen dataclass, and its further fields are its options.
    """

    setup: LearnerSetup
    """The game, the settings and the network."""

    @property
    def policy(self) -> Agents:
        """How the team plays in tests: greedily, unless it has a temperature."""
        setup, team = self.setup, self.setup.settings.team
        return Agents(setup.spec, setup.network, team.last_action, team.temperature)

    @property
    def behaviour_policy(self) -> Policy:
        """How it plays in training. By default it draws from the softmax of its outputs."""
        return Sampling(self.policy)

    def behaviour_params(self, params: Params, steps: Array) -> Params:
        """The params of `behaviour_policy`, so many steps into the stage."""
        return params, None

    def init_params(self, key: Array) -> Params:
        """The team's new weights: a dictionary with the agents' under "agent"."""
        return {"agent": self.policy.init_params(key)}

    def init(self, params: Params, example: Batch) -> State:
        """The state at a stage's start. `example` has only the shapes of a turn's games."""
        return self.optimizer.init(params)

    def params(self, state: State) -> Params:
        """The team's weights in `state`."""
        return state.params

    def remember(self, state: State, batch: Batch, is_wanted: Array) -> State:
        """Keep a turn's games for later, if `is_wanted`. The attackers' turns come here too."""
        return state

    def update(self, state: State, batch: Batch, key: Array, clock: Clock) -> tuple[State, Metrics]:
        """Learn at the end of a team's turn, whose games are `batch`. Also gives scalars to log."""

        def total(params: Params) -> Array:
            return self.loss(params, batch, key) + self.penalty(params, batch, key)

        loss, grads = jax.value_and_grad(total)(state.params)
        return self.optimizer.step(state, grads, self.learning_rate(clock)), {"team_loss": loss}

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        """The scalar that the default `update` lowers."""
        raise NotImplementedError

    def penalty(self, params: Params, batch: Batch, key: Array) -> Array | float:
        """The run's and the method's regularizers. An `update` of your own must add this."""
        setup = self.setup
        weights = setup.settings.regularizer_weight, 1
        terms = zip(weights, (setup.regularizer, setup.methods_regularizer), strict=True)
        return sum(
            weight * term.loss(self.policy, params, batch, jax.random.fold_in(key, number))
            for number, (weight, term) in enumerate(terms, 1)
            if term is not None
        )

    def team_value(self, params: Params, values: Array, actions: Array, step: TimeStep) -> Array:
        """Q_tot for Wolfpack, given the agents' outputs `values`. By default it is their sum."""
        return values_of(values, actions).sum(-1)

    @property
    def optimizer(self) -> Optimizer:
        """The stage's, with its clipping."""
        return Optimizer(self.setup.stage.optimizer, self.setup.stage.max_grad_norm)

    def learning_rate(self, clock: Clock) -> Array:
        """The stage's, which falls linearly."""
        stage = self.setup.stage
        return stage.learning_rate * (1 - (1 - stage.final_rate_share) * clock.progress)

    @property
    def returns(self) -> Returns:
        """Multi-step targets with the run's discount and the stage's `td_lambda`."""
        settings = self.setup.settings
        return Returns(settings.discount, self.setup.stage.td_lambda, settings.bootstrap_time_outs)

    @property
    def batch_windows(self) -> int:
        """The windows in a gradient step, for the estimate of memory."""
        return self.setup.stage.envs

    def _as_shown(self, batch: Batch) -> Batch:
        """`batch`, with the budget hidden if the stage says so."""
        is_shown = getattr(self.setup.stage, "mixer_sees_budget", True)
        return batch._replace(budget_share=batch.budget_share * is_shown)


def with_setup(learner: Learner, **changes: Any) -> Learner:
    """The same learner, with these fields of its setup changed."""
    return replace(learner, setup=replace(learner.setup, **changes))


@dataclass(frozen=True)
class Frozen:
    """Stands for a learner where the team stays as it is. Its state is the team's params."""

    behaviour_policy: Policy

    def behaviour_params(self, params: Params, steps: Array) -> Params:
        """The team's own."""
        return params

    def init(self, params: Params, example: Batch) -> Params:
        """The team's params."""
        return params

    def params(self, state: Params) -> Params:
        """The team's params."""
        return state
