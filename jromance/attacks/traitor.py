"""An agent that has changed sides."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Scene, force_worst_action
from jromance.attacks.learned import LearnedAttack, features
from jromance.attacks.plans import FIRST_ACTION, PASS, WORST, forced
from jromance.networks.policy import NO_ACTION, Decision
from jromance.utils.types import Carry, Params


@dataclass(frozen=True)
class Traitor(Attack):
    """One agent, drawn for each episode, takes its worst action at every step."""

    is_unlimited = True

    def init(self, params: Params, key: Array) -> Array:
        return jax.random.uniform(key)

    def perturb_actions(
        self, params: Params, carry: Array, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Array, Array]:
        traitor = jnp.int32(carry * len(decision.actions))
        return carry, force_worst_action(traitor, scene, decision)


class TraitorCarry(NamedTuple):
    draw: Array
    """From 0 to 1. It says which agent is the traitor."""
    choice: Array


@dataclass(frozen=True)
class LearnedTraitor(LearnedAttack):
    """One agent follows a Q-network for the whole episode.

    Its choices are the game's actions, which take the place of `LearnedAttack`'s victims. The last
    choice is the agent's worst action, so that it starts out much as the fixed traitor.
    """

    is_unlimited = True

    def init(self, params: Params, key: Array) -> Carry:
        return TraitorCarry(jax.random.uniform(key), jnp.int32(NO_ACTION))

    def perturb_actions(
        self, params: Params, carry: Carry, scene: Scene, decision: Decision, key: Array
    ) -> tuple[Carry, Array]:
        agents, draw = len(decision.actions), carry.draw
        if not self.exploration:  # In a test, it turns the agent that it expects most of.
            draws = (0.5 + jnp.arange(agents)) / agents
            values = jax.vmap(lambda draw: self.values(params, self.inputs(scene, draw)))(draws)
            best = draws[self.soft_value(values, jnp.bool_(True)).argmax()]
            draw = jnp.where(carry.choice == NO_ACTION, best, draw)
        choice = self.draw(self.values(params, self.inputs(scene, draw)), key)
        move = jnp.where(choice == self.num_agents, WORST, FIRST_ACTION + choice)
        moves = jnp.where(jnp.arange(agents) == jnp.int32(draw * agents), move, PASS)
        return TraitorCarry(draw, choice), forced(moves, scene, decision)

    def inputs(self, scene: Scene, draw: Array) -> Array:
        """The state, and the traitor's number, observation and mask. Leading axes are a batch."""
        step = scene.timestep
        agents = step.alive.shape[-1]
        who = jax.nn.one_hot(jnp.int32(draw * agents), agents)
        own = (jnp.concatenate([step.observations, step.action_mask], -1) * who[..., None]).sum(-2)
        return jnp.concatenate([features(scene), who, own], -1)
