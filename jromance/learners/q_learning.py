"""Recurrent Q-learning from a replay: QMIX, VDN, QPLEX and independent learners."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.learners.base import Clock, Learner
from jromance.learners.batch import Batch
from jromance.learners.optimizer import TrainState, due
from jromance.learners.replay_buffer import ReplayBuffer, swap_leading_axes
from jromance.networks.layers import apply
from jromance.networks.mixers import Mixer, MixerInput, Qmix, Qplex, Unmixed, Vdn
from jromance.networks.policy import Exploring, Policy, best_actions
from jromance.utils.devices import take_rows
from jromance.utils.sharing import seed_by_seed, summed_shares
from jromance.utils.types import Memory, Metrics, Params
from jromance_envs import TimeStep


class QLearningState(NamedTuple):
    """The networks in training, and the windows to replay."""

    trainee: TrainState
    replay: ReplayBuffer


@dataclass(frozen=True)
class QLearning(Learner):
    """Double Q-learning on the value of a mixer. Its params are {"agent": ..., "mixer": ...}."""

    mixer_class: ClassVar[type[Mixer]]

    @property
    def behaviour_policy(self) -> Policy:
        return Exploring(self.policy)

    def behaviour_params(self, params: Params, steps: Array) -> Params:
        stage = self.setup.stage
        share = jnp.minimum((steps + 1) / (stage.epsilon_steps + 1.0), 1)
        return params, stage.epsilon_start + (stage.epsilon_end - stage.epsilon_start) * share

    def init_params(self, key: Array) -> Params:
        (agent_key, mixer_key), spec = jax.random.split(key), self.setup.spec
        values = jnp.zeros((spec.num_agents, spec.num_actions))
        actions, state = values.argmax(-1), jnp.zeros(spec.state_size)
        inputs = MixerInput(values, actions, values == 0, state, jnp.float32(0))
        return {
            "agent": self.policy.init_params(agent_key),
            "mixer": self._mixer.init(mixer_key, inputs).get("params", {}),
        }

    def init(self, params: Params, example: Batch) -> QLearningState:
        items = jax.eval_shape(self._items, example)
        replay = ReplayBuffer.empty(items, self.setup.stage.replay_windows)
        return QLearningState(self.optimizer.init(params), replay)

    def params(self, state: QLearningState) -> Params:
        return state.trainee.params

    def remember(self, state: QLearningState, batch: Batch, is_wanted: Array) -> QLearningState:
        return state._replace(replay=state.replay.add(self._items(batch), is_wanted))

    def update(
        self, state: QLearningState, batch: Batch, key: Array, clock: Clock
    ) -> tuple[QLearningState, Metrics]:
        stage, learning_rate = self.setup.stage, self.learning_rate(clock)

        def batch_at(slots: Array) -> Batch:
            memory, rest = take_rows(state.replay.items, slots)
            return swap_leading_axes(rest)._replace(memory=memory)

        def step(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            (trainee, total), step_key = carry, jax.random.fold_in(key, index)
            slots = state.replay.draw(step_key, stage.batch_windows)

            def objective(params: Params, batch: Batch, weight: Array) -> Array:
                loss = self.td_loss(params, trainee.target_params, batch)
                return weight * (loss + self.penalty(params, batch, step_key))

            def gradient(part: Array) -> tuple[Array, Params]:
                batch = batch_at(part)
                inputs = trainee.params, batch, batch.steps / batch_at(slots).steps
                return seed_by_seed(lambda: jax.value_and_grad(objective)(*inputs))

            loss, grads = summed_shares(gradient, slots)
            return self.optimizer.step(trainee, grads, learning_rate), total + loss

        updates, moves = (
            due(pace, clock.team_turn) for pace in (stage.updates, 1 / stage.target_every)
        )
        trainee, total = jax.lax.fori_loop(0, updates, step, (state.trainee, jnp.float32(0)))
        rate = stage.target_rate
        trainee = trainee.move_target(jnp.where(moves > 1, 1 - (1 - rate) ** moves, rate * moves))
        metrics = {"team_loss": total / stage.updates, "updates": updates}
        return state._replace(trainee=trainee), metrics

    def td_loss(self, params: Params, target_params: Params, batch: Batch) -> Array:
        """ROMANCE's Eq. 9 with double Q-learning: the mean of (Q_tot - G)^2 over the steps."""
        values, target_values = (batch.outputs(self.policy, one) for one in (params, target_params))
        mask = batch.views.action_mask

        def mix(params: Params, values: Array, actions: Array) -> Array:
            inputs = MixerInput(values, actions, mask, batch.state, batch.budget_share)
            return apply(self._mixer, params["mixer"], inputs)

        # The chosen action, not the forced one: to the team, the attacker is part of the world.
        chosen = jnp.roll(batch.views.last_chosen, -1, axis=0)
        predictions = mix(params, values, chosen)[:-1]
        bootstraps = mix(target_params, target_values, best_actions(values, mask))
        outcomes = batch.outcomes
        if bootstraps.ndim > outcomes.reward.ndim:  # Nothing was mixed.
            outcomes = outcomes.for_each(self.setup.spec.num_agents)
        return self.returns.loss(outcomes, predictions, bootstraps, bootstraps)

    def team_value(self, params: Params, values: Array, actions: Array, step: TimeStep) -> Array:
        inputs = MixerInput(values, actions, step.action_mask, step.state, jnp.float32(0))
        return apply(self._mixer, params["mixer"], inputs).mean()

    @property
    def batch_windows(self) -> int:
        return self.setup.stage.batch_windows

    @property
    def _mixer(self) -> Mixer:
        return self.mixer_class(self.setup.settings.team)

    def _items(self, batch: Batch) -> tuple[Memory, Batch]:
        """The batch with a row per window, as the replay keeps it."""
        rest = self._as_shown(batch)._replace(memory=None, preferences=None)
        return batch.memory, swap_leading_axes(rest)


class QmixLearner(QLearning):
    """QMIX (Rashid et al., 2018)."""

    mixer_class = Qmix


class VdnLearner(QLearning):
    """VDN (Sunehag et al., 2018)."""

    mixer_class = Vdn


class QplexLearner(QLearning):
    """QPLEX (Wang et al., 2021)."""

    mixer_class = Qplex


class IqlLearner(QLearning):
    """Independent Q-learning (Tan, 1993): each agent learns the team's return by itself."""

    mixer_class = Unmixed
