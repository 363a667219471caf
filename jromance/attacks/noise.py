"""Attacks on observations that need no training."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jromance.attacks.base import Attack, Perturbation, Scene
from jromance.attacks.norms import scaled
from jromance.utils.types import Carry, Params


@dataclass(frozen=True)
class RovingNoise(Attack):
    """ROMAO's Mode 1: uniform noise on a new random agent at every step."""

    def perturb_observations(
        self, params: Params, carry: Carry, scene: Scene, key: Array
    ) -> tuple[Carry, Perturbation]:
        size = scene.timestep.observations.shape[1]
        draws = jax.random.uniform(key, (*_rows(scene), 1 + size))
        return carry, Perturbation(
            _victims(draws[..., 0].ravel()[0], scene), _noise(draws[..., 1:], scene)
        )


@dataclass(frozen=True)
class SteadyNoise(Attack):
    """Mode 2: fresh uniform noise at every step, on one random agent for the whole episode."""

    def init(self, params: Params, key: Array) -> Array:
        return jax.random.uniform(key)

    def perturb_observations(
        self, params: Params, carry: Array, scene: Scene, key: Array
    ) -> tuple[Array, Perturbation]:
        size = scene.timestep.observations.shape[1]
        offset = _noise(jax.random.uniform(key, (*_rows(scene), size)), scene)
        return carry, Perturbation(_victims(carry, scene), offset)


@dataclass(frozen=True)
class Spike(Attack):
    """Mode 3: the whole radius is added to one random entry of one agent, for the whole episode."""

    def init(self, params: Params, key: Array) -> Array:
        return jax.random.uniform(key, (2,))

    def perturb_observations(
        self, params: Params, carry: Array, scene: Scene, key: Array
    ) -> tuple[Array, Perturbation]:
        size = scene.timestep.observations.shape[1]
        offset = scene.radius * jax.nn.one_hot(_pick(carry[1], size), size)
        return carry, Perturbation(_victims(carry[0], scene), jnp.tile(offset, (*_rows(scene), 1)))


@dataclass(frozen=True)
class SparseNoise(Attack):
    """The random moves of ROMAO's attacker alone: any victim and any spread, held for a while."""

    redraw_chance: float

    def init(self, params: Params, key: Array) -> Array:
        return jax.random.key_data(key)

    def perturb_observations(
        self, params: Params, carry: Array, scene: Scene, key: Array
    ) -> tuple[Array, Perturbation]:
        redraws = jax.random.uniform(key) < self.redraw_chance
        carry = jnp.where(redraws, jax.random.key_data(key), carry)
        victim_key, direction_key = jax.random.split(jax.random.wrap_key_data(carry))
        direction = any_direction(direction_key, scene.timestep.observations.shape[1])
        offset = jnp.tile(scaled(direction, scene.radius, scene.norm), (*_rows(scene), 1))
        return carry, Perturbation(_victims(jax.random.uniform(victim_key), scene), offset)


MODES = {"obs-mode1": RovingNoise(), "obs-mode2": SteadyNoise(), "obs-mode3": Spike()}


def any_direction(key: Array, size: int) -> Array:
    """A vector of L1 norm 1, on anything from one entry to all of them.

    About a fifth have one entry; beyond that, each doubling of their number is equally likely.
    """
    draws = jax.random.uniform(key, (1 + 2 * size,))
    ranks, values = draws[1 : 1 + size], 2 * draws[1 + size :] - 1
    density = size ** (1.25 * draws[0] - 1.25)
    return scaled(jnp.where((ranks < density) | (ranks == ranks.min()), values, 0), 1.0, "l1")


def _pick(uniform: Array, count: int) -> Array:
    return jnp.minimum(uniform * count, count - 1).astype(jnp.int32)


def _rows(scene: Scene) -> tuple[int, ...]:
    """One victim has no axis."""
    return (scene.victims,) * (scene.victims > 1)


def _victims(uniform: Array, scene: Scene) -> Array:
    """As many different agents as are allowed, all from one draw."""
    agents = len(scene.timestep.observations)
    if scene.victims == 1:
        return _pick(uniform, agents)
    return jax.random.permutation(jax.random.key(uniform.view(jnp.uint32)), agents)[: scene.victims]


def _noise(uniforms: Array, scene: Scene) -> Array:
    return scaled(2 * uniforms - 1, scene.radius, scene.norm)
