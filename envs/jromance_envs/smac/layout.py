"""The sizes of SMAC's maps, and where things stand in its observations."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jromance_envs.contract import EnvSpec
from jromance_envs.smac_sim.encoding import FULL_RETURN
from jromance_envs.smac_sim.rules import FIRST_TARGET

MOVES = PLACE = 4
"""An observation opens with the moves, and another unit's block with its flag and its place."""
UNSIMULATED = {
    "corridor": EnvSpec(6, 30, 156, 282, 400, FULL_RETURN),
    "6h_vs_8z": EnvSpec(6, 14, 78, 140, 150, FULL_RETURN),
    "so_many_baneling": EnvSpec(7, 38, 202, 397, 100, FULL_RETURN),
    "bane_vs_bane": EnvSpec(24, 30, 336, 984, 200, FULL_RETURN),
    "2c_vs_64zg": EnvSpec(2, 70, 332, 342, 400, FULL_RETURN),
}
"""The rest of the maps that come with SMAC."""


def own_size(spec: EnvSpec) -> int | None:
    """The entries for an agent's health, shield and type, or None if the sizes are not SMAC's."""
    agents, enemies = spec.num_agents, spec.num_actions - FIRST_TARGET
    conditions = spec.observation_size - MOVES - PLACE * (enemies + agents - 1)
    for enemy_shield in (0, 1, -1):  # One side alone may have shields.
        size, left_over = divmod(conditions - enemy_shield * enemies, max(agents + enemies, 1))
        if enemies > 0 and size > 0 and not left_over:
            return size
    return None


def parts(spec: EnvSpec, observations: Array) -> tuple[Array, Array, Array, Array]:
    """The moves, the enemies, the teammates as [..., agents - 1, block], and the agent itself."""
    size, teammates = own_size(spec), spec.num_agents - 1
    assert size is not None
    own = spec.observation_size - size
    moves, enemies, allies, itself = jnp.split(
        observations, [MOVES, own - teammates * (PLACE + size), own], axis=-1
    )
    return moves, enemies, allies.reshape(*allies.shape[:-1], teammates, PLACE + size), itself


def teammates_in(spec: EnvSpec, observations: Array) -> Array:
    """[agents, agents]: who is in sight, by the first entry of each teammate's block."""
    others, flags = ~np.eye(spec.num_agents, dtype=bool), parts(spec, observations)[2][..., 0] > 0
    return jnp.zeros_like(others).at[others].set(flags.ravel())
