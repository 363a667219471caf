"""Members here are points on a line, and their quality is their position."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jromance.methods.romance.archive import Archive

EMPTY = Archive.empty(jnp.zeros(1), 3)


@jax.jit
def offer(archive, candidates, seed=0):
    candidates = jnp.array(candidates, float)
    everyone = archive.joined(candidates)
    gaps = jnp.abs(everyone[:, None] - everyone[None])
    return archive.update(candidates, everyone, gaps, 0.1, jax.random.key(seed))


def held(archive):
    return sorted(np.asarray(archive.members)[np.asarray(archive.occupied)].tolist())


def test_distant_candidates_fill_it_and_then_evict_the_oldest():
    archive = offer(EMPTY, [30, 10])
    assert held(archive) == [10, 30]
    archive = offer(archive, [20, 40])
    assert held(archive) == [10, 20, 40]
    archive = offer(archive, [50, 60])
    assert held(archive) == [40, 50, 60]
    np.testing.assert_array_equal(archive.quality, archive.members)


def test_a_close_candidate_tosses_a_coin_with_its_neighbour():
    archive = offer(EMPTY, [10, 50])
    outcomes = [held(offer(archive, [51], seed)) for seed in range(200)]
    assert {tuple(outcome) for outcome in outcomes} == {(10, 50), (10, 51)}
    assert outcomes.count([10, 51]) == pytest.approx(100, abs=25)


def test_candidates_are_compared_with_those_just_added():
    assert len(held(offer(offer(EMPTY, [10]), [50, 51]))) == 2


def test_selection_is_a_softmax_over_members_only():
    archive = offer(EMPTY, [-20, -10])
    drawn = archive.select(jax.random.key(0), 4000, temperature=10 / np.log(3))
    assert set(drawn.tolist()) == {-20, -10}
    assert (drawn == -10).mean() == pytest.approx(0.75, abs=0.03)
