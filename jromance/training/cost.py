"""The matrix products that training takes, and from them a rough time."""

import functools
import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jromance.learners.base import Learner
from jromance.learners.ppo import Ippo, Ppo
from jromance.methods.stage import Stage
from jromance.utils.jit import jit
from jromance.utils.types import Params

ROWS, SIZE, TRIES = 8192, 512, 20
# Fitted to docs/performance.md. Attackers on observations have large products of their own.
SHARE_OF_PEAK, SHARE_UNDER_OBSERVATIONS = 0.4, 0.2
FIXED_SECONDS = 30
"""Of a stage's compiling and tests."""


def rough_seconds(stages: Sequence[Stage], rows: int) -> float:
    """For so many seeds on this CPU. On a GPU, small products take far longer than this."""

    def seconds(stage: Stage) -> float:
        share = SHARE_UNDER_OBSERVATIONS if stage.method.attack.uses_radius else SHARE_OF_PEAK
        flops = rows * stage.generations * stage.generation_steps * flops_per_step(stage)
        return FIXED_SECONDS + flops / (share * peak_flops())

    return sum(map(seconds, stages))


@functools.cache
def peak_flops() -> float:
    """The best rate of a large float32 product, on all cores or on one accelerator."""
    left, right, times = jnp.ones((ROWS, SIZE)), jnp.ones((SIZE, SIZE)), []
    product = jit(jnp.matmul)
    for _ in range(TRIES):
        started = time.perf_counter()
        product(left, right).block_until_ready()
        times.append(time.perf_counter() - started)
    return 2 * ROWS * SIZE**2 / min(times)


def replayed_per_step(stage: Stage) -> float:
    """How many steps the team learns from for each one that is played."""
    team = stage.learner
    assert isinstance(team, Learner)
    own, share = team.setup.stage, stage.team_turns / stage.turns
    if isinstance(team, Ppo):
        return share * team.setup.settings.ppo.epochs
    return share * own.updates * own.batch_windows / own.envs


def flops_per_step(stage: Stage) -> float:
    """Of the team's products alone. A gradient takes three passes, and a target network one."""
    team = stage.learner
    assert isinstance(team, Learner)
    agents, params = stage.env.spec.num_agents, jax.eval_shape(team.init_params, jax.random.key(0))
    acting = 2 * agents * _weights(params.pop("agent"))
    judging = 2 * _weights(params) * (agents if isinstance(team, Ippo) else 1)
    if isinstance(team, Ppo):
        return (acting + judging) * (1 + 3 * replayed_per_step(stage))
    return acting + (acting + judging) * 4 * replayed_per_step(stage)


def _weights(params: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(params) if leaf.ndim > 1)
