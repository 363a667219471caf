"""The team's side of training: frozen, or learning from a replay."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.learners.base import Clock
from jromance.learners.optimizer import Optimizer, TrainState, due
from jromance.learners.replay_buffer import ReplayBuffer, swap_leading_axes
from jromance.learners.returns import Returns
from jromance.learners.team import AnyTeam, Experience, Team
from jromance.networks.policy import Exploring, Policy
from jromance.rollout import Windows
from jromance.settings.stages import PretrainSettings
from jromance.utils.types import Metrics


@dataclass(frozen=True)
class Coach:
    """Leaves the team as it is, which is what an audit needs. The state is the team's params."""

    team: AnyTeam

    @property
    def policy(self) -> Policy:
        """How the team plays while experience is collected."""
        return self.team.policy

    def init(self, params: Any, windows: Windows) -> Any:
        """`windows` shows the shapes that `remember` will get."""
        return params

    def params(self, state: Any) -> Any:
        return state

    def policy_params(self, params: Any, steps: Array) -> Any:
        return params

    def remember(self, state: Any, windows: Windows, is_wanted: Array) -> Any:
        return state

    def improve(self, state: Any, key: Array, clock: Clock) -> tuple[Any, Metrics]:
        """Learn in a team turn, and otherwise give metrics of 0."""
        return state, {}


class QLearningState(NamedTuple):
    trainee: TrainState
    replay: ReplayBuffer


@dataclass(frozen=True)
class QLearning(Coach):
    team: Team
    settings: PretrainSettings
    returns: Returns
    mixer_sees_budget: bool = True

    @property
    def policy(self) -> Policy:
        return Exploring(self.team.policy)

    @property
    def optimizer(self) -> Optimizer:
        return Optimizer(self.settings.optimizer, self.settings.max_grad_norm)

    def init(self, params: Any, windows: Windows) -> QLearningState:
        replay = ReplayBuffer.empty(
            jax.eval_shape(self._items, windows), self.settings.replay_windows
        )
        return QLearningState(self.optimizer.init(params), replay)

    def params(self, state: QLearningState) -> Any:
        return state.trainee.params

    def policy_params(self, params: Any, steps: Array) -> Any:
        start, end = self.settings.epsilon_start, self.settings.epsilon_end
        share = jnp.minimum((steps + 1) / (self.settings.epsilon_steps + 1.0), 1)
        return params, start + (end - start) * share

    def remember(self, state: QLearningState, windows: Windows, is_wanted: Array) -> QLearningState:
        return state._replace(replay=state.replay.add(self._items(windows), is_wanted))

    def improve(
        self, state: QLearningState, key: Array, clock: Clock
    ) -> tuple[QLearningState, Metrics]:
        settings, progress, active, turn = (
            self.settings,
            clock.progress,
            ~clock.is_attackers,
            clock.team_turn,
        )
        learning_rate = settings.learning_rate * (1 - (1 - settings.final_rate_share) * progress)

        def update(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            trainee, total = carry
            memory, batch = state.replay.sample(
                jax.random.fold_in(key, index), settings.batch_windows
            )
            loss, grads = jax.value_and_grad(self.team.loss)(
                trainee.params,
                trainee.target_params,
                memory,
                swap_leading_axes(batch),
                self.returns,
            )
            return self.optimizer.step(trainee, grads, learning_rate), total + loss

        carry = (state.trainee, jnp.float32(0))
        updates, moves = (
            due(pace, turn) * active for pace in (settings.updates, 1 / settings.target_every)
        )
        trainee, total = jax.lax.fori_loop(0, updates, update, carry)
        rate = settings.target_rate
        trainee = trainee.move_target(jnp.where(moves > 1, 1 - (1 - rate) ** moves, rate * moves))
        metrics = {"team_loss": total / settings.updates, "updates": updates}
        return state._replace(trainee=trainee), metrics

    def _items(self, windows: Windows) -> tuple[Array, Experience]:
        """A row per window, whoever attacked it."""
        frames = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 1, 3), windows.frames)
        budget_share = frames.scene.budget_share * self.mixer_sees_budget
        views = frames.view._replace(visible=None)
        experience = Experience(views, frames.outcomes, frames.timestep.state, budget_share)
        return jax.lax.collapse(windows.memory, 0, 2), swap_leading_axes(experience)
