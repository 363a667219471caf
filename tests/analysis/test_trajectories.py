import jax
import jax.numpy as jnp
import numpy as np

from jromance.evaluation.trajectory_encoder import Trajectories, embed
from jromance.utils.jit import jit


def test_episodes_that_end_alike_lie_together_whatever_follows_their_end():
    # The first entry tells how an episode will end. The second is noise, as is all after step 3.
    keys = jax.random.split(jax.random.key(0), 2)
    fates = jnp.repeat(jnp.array([-1.0, 1.0]), 32)
    states = jax.random.normal(keys[0], (64, 6, 2)).at[:, :3, 0].set(fates[:, None])
    episodes = Trajectories(states, states * jnp.array([[[1, 0]]]), jnp.full(64, 3))
    cut = episodes._replace(states=states.at[:, 3:].set(0))
    subjects = jax.tree.map(lambda *rows: jnp.stack(rows), episodes, cut)
    whole, short = np.array(jit(lambda: embed(episodes, subjects, keys[1], 200))())
    np.testing.assert_allclose(whole, short, atol=1e-5)
    losers, winners = whole[:32], whole[32:]
    assert np.linalg.norm(losers.mean(0) - winners.mean(0)) > 3 * np.linalg.norm(losers.std(0))
