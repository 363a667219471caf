"""Teaching a traitor to harm a frozen team."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.traitor import LearnedTraitor
from jromance.learners.q_learning import Coach
from jromance.learners.returns import Returns
from jromance.learners.team import OwnTeam
from jromance.methods.base import AttackerSet
from jromance.methods.romance.population import Experience, Population
from jromance.methods.stage import Stage, StageState
from jromance.networks.policy import Policy
from jromance.rollout import Frame, Rollout
from jromance.settings.attackers import AttackerSettings
from jromance.settings.stages import StageSettings
from jromance_envs import Env, EnvSpec

SETTINGS = AttackerSettings(batch_windows=16, replay_windows=256).model_copy(
    update={"population": 1, "diversity_weight": 0.0}
)
STAGE, TURNS = StageSettings(steps=1, envs=64, window=32), 32
GENERATIONS = 8
"""At effort 1, which makes 524,288 steps."""


def untrained_traitor(spec: EnvSpec) -> LearnedTraitor:
    return LearnedTraitor(spec.num_actions, attack_prior=0.5)


@dataclasses.dataclass(frozen=True)
class TraitorTraining(Population):
    attack: LearnedTraitor

    def experience(self, frames: Frame) -> Experience:
        betrayal = frames.attack_carry
        return (
            super()
            .experience(frames)
            ._replace(
                features=self.attack.inputs(frames.scene, betrayal.draw),
                last_choice=betrayal.choice,
            )
        )


def teach_traitor(
    env: Env, policy: Policy, team: Any, key: Array, scale: Array, effort: Array
) -> AttackerSet:
    """A traitor made for `team`, whose good episode returns `scale`."""
    attack = dataclasses.replace(untrained_traitor(env.spec), exploration=0.2)
    frames = Rollout(env, policy, attack).frame_shapes(None, STAGE.window + 1)
    method = TraitorTraining(
        attack, SETTINGS, Returns(0.99, SETTINGS.td_lambda, False), scale, frames
    )
    stage = Stage("traitor", env, Coach(OwnTeam(policy)), method, 0, STAGE, TURNS, 0)
    start_key, key = jax.random.split(key)

    def generation(index: Array, state: StageState) -> StageState:
        return stage.generation(state, jax.random.fold_in(key, index), 0 * index)[0]

    state = jax.lax.fori_loop(
        jnp.int32(0), GENERATIONS * effort, generation, stage.init(team, start_key)
    )
    return method.learners(state.method)
