"""ROMAO's attackers as they play in training: the learner exploring, or a member of the pool."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.hyar import standardised, to_shape
from jromance.attacks.hybrid import HybridAttack, perturbation
from jromance.attacks.learned import features
from jromance.attacks.noise import any_direction
from jromance.utils.types import Params


class PoolParams(NamedTuple):
    """The params of a `PoolAttack`."""

    attackers: Params
    """A row for each slot of the pool, then one for the learner."""
    members: Array
    """How many slots are filled."""
    is_learners_turn: Array
    noise: Array
    """The standard deviation of the noise on the latent."""
    random_share: Array
    """The share of episodes with random moves."""
    redraw_chance: Array
    """At each step, of drawing the noise and the random move anew."""


class ExplorationNoise(NamedTuple):
    """The randomness of exploring. One step's perturbation does little, so it is held."""

    noise: Array
    victim: Array
    shape: Array


class Play(NamedTuple):
    """The carry: an episode's draws, and the last move, which the learner reads."""

    member: Array
    luck: Array
    whim: ExplorationNoise
    latent: Array
    victim: Array
    shape: Array
    is_random: Array


@dataclass(frozen=True)
class PoolAttack(Attack):
    attack: HybridAttack
    num_agents: int

    def init(self, params: PoolParams, key: Array) -> Play:
        draw_key, whim_key = jax.random.split(key)
        draws, whim = jax.random.uniform(draw_key, (2,)), self._whim(whim_key)
        member = (draws[0] * params.members).astype(jnp.int32)
        return Play(member, draws[1], whim, *whim, jnp.bool_(False))

    def perturb_observations(
        self, params: PoolParams, carry: Play, scene: Scene, key: Array
    ) -> tuple[Play, Perturbation]:
        chance_key, whim_key = jax.random.split(key)
        redraws = jax.random.uniform(chance_key) < params.redraw_chance
        whim = jax.tree.map(
            lambda new, old: jnp.where(redraws, new, old), self._whim(whim_key), carry.whim
        )
        row = jnp.where(params.is_learners_turn, -1, carry.member)
        attacker = jax.tree.map(
            lambda rows: rows[row] if len(rows) > 1 else rows[0], params.attackers
        )
        inputs = features(scene)
        # From episode to episode, a pool member ranges from itself to a distant relative.
        noise = whim.noise * params.noise * jnp.where(params.is_learners_turn, 1, carry.luck)
        latent = (self.attack.latent(attacker["actor"], inputs) + noise).clip(-1, 1)
        victim, shape = self.attack.decode(attacker, inputs, latent)
        is_random = carry.luck < params.random_share
        victim = jnp.where(is_random, whim.victim, victim)
        shape = jnp.where(is_random, whim.shape, standardised(shape))
        play = Play(carry.member, carry.luck, whim, latent, victim, shape, is_random)
        return play, perturbation(victim, shape, scene)

    def _whim(self, key: Array) -> ExplorationNoise:
        noise_key, victim_key, shape_key = jax.random.split(key, 3)
        victims = self.num_agents if self.attack.hyar else 1
        return ExplorationNoise(
            jax.random.normal(noise_key, (self.attack.latent_size,)),
            (jax.random.uniform(victim_key) * victims).astype(jnp.int32),
            to_shape(any_direction(shape_key, self.attack.observation_size)),
        )
