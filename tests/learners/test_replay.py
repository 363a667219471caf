import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance.learners.replay_buffer import ReplayBuffer


@pytest.mark.parametrize("capacity", [3, 7, 9])
def test_samples_are_whole_written_and_recent_from_empty_to_wrapped(capacity):
    windows = 1 + jnp.arange(30 * 4).reshape(10, 3, 4)
    replay = ReplayBuffer.empty(windows[0], capacity)
    assert replay.size == 0
    for count, batch in enumerate(windows, start=1):
        replay = replay.add(batch)
        sample = np.asarray(replay.sample(jax.random.key(count), 200))
        assert (np.diff(sample) == 1).all()
        assert set(sample[:, 0]) == set(np.ravel(windows[:count, :, 0])[-capacity:])


def test_an_unwanted_batch_changes_nothing_and_a_cleared_ring_starts_again():
    replay = ReplayBuffer.empty(jnp.zeros(2), 3).add(jnp.array([1.0, 2]))
    jax.tree.map(np.testing.assert_array_equal, replay.add(jnp.ones(2), jnp.bool_(False)), replay)
    assert set(replay.cleared().add(jnp.array([7.0])).sample(jax.random.key(0), 9).tolist()) == {7}
