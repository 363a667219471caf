"""Teaching one attacker, such as a traitor, to harm a frozen team."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.traitor import LearnedTraitor
from jromance.learners.base import Frozen
from jromance.learners.returns import Returns
from jromance.methods.base import AttackerSet, Method
from jromance.methods.romance.population import Experience, Population
from jromance.methods.stage import Stage, StageState
from jromance.networks.policy import Policy
from jromance.rollout import Frame, Rollout, RolloutParams
from jromance.settings.attackers import AttackerSettings
from jromance.settings.stages import StageSettings
from jromance_envs import Env, EnvSpec

SETTINGS = AttackerSettings(batch_windows=16, replay_windows=256).model_copy(
    update={"population": 1, "diversity_weight": 0.0}
)
STAGE, TURNS = StageSettings(steps=1, envs=64, window=32), 32
"""A generation has 65,536 steps."""


def untrained_traitor(spec: EnvSpec) -> LearnedTraitor:
    """The learned traitor of a game, before it has params."""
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


def traitor(env: Env, policy: Policy, scale: Array) -> Method:
    """The method that teaches a traitor, in a game whose good episode returns `scale`."""
    attack = dataclasses.replace(untrained_traitor(env.spec), exploration=0.2)
    frames = Rollout(env, policy, attack).frame_shapes(None, STAGE.window + 1)
    return TraitorTraining(
        attack, SETTINGS, Returns(0.99, SETTINGS.td_lambda, False), scale, frames
    )


def teach(
    rollout: Rollout, method: Method, sides: RolloutParams, key: Array, generations: Array
) -> AttackerSet:
    """The attacker that `method` makes for the team in `sides`, within its limits."""
    team, budget, radius = Frozen(rollout.policy), sides.budget, sides.radius
    stage = Stage("teach", rollout.env, team, method, budget, STAGE, TURNS, 0, radius, rollout.ball)
    start_key, key = jax.random.split(key)

    def generation(index: Array, state: StageState) -> StageState:
        return stage.generation(state, jax.random.fold_in(key, index), 0 * index)[0]

    first = stage.init(sides.team, start_key)
    state = jax.lax.fori_loop(jnp.int32(0), generations, generation, first)
    attackers = method.trained_attackers(state.method)
    assert attackers is not None
    return attackers
