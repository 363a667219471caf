"""The quality-diversity archive of Algorithm 1, as fixed-size arrays of any kind of member."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jromance.utils.devices import take_rows
from jromance.utils.types import PyTree


class Archive(NamedTuple):
    members: PyTree
    """A pytree with a row per slot."""
    occupied: Array
    quality: Array
    arrival: Array
    """The order in which the members came."""

    @classmethod
    def empty(cls, batch: PyTree, size: int) -> Self:
        """An archive for members shaped like those in `batch`."""
        members = jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape[1:]), leaf.dtype), batch)
        return cls(members, jnp.zeros(size, bool), jnp.zeros(size), jnp.zeros(size, jnp.int32))

    def select(self, key: Array, count: int, temperature: float) -> Any:
        """Draw members with replacement from softmax(quality / temperature)."""
        logits = jnp.where(self.occupied, self.quality / temperature, -jnp.inf)
        return take_rows(self.members, jax.random.categorical(key, logits, shape=(count,)))

    def joined(self, candidates: PyTree) -> PyTree:
        """The slots, then the candidates: the order in which `update` takes measurements."""
        return jax.tree.map(lambda *rows: jnp.concatenate(rows), self.members, candidates)

    def update(
        self, candidates: PyTree, quality: Array, distances: Array, threshold: Array, key: Array
    ) -> Self:
        """Offer the candidates one by one.

        One that is far from all members takes a free slot, or else the oldest member's. One
        that is nearer to a member than `threshold` times its mean distance tosses a coin for
        that member's slot.
        """
        size = len(self.occupied)

        def offer(carry: tuple[Array, ...], offered: tuple[Array, Array]) -> tuple[Any, None]:
            holders, occupied, arrival = carry
            candidate, wins_toss = offered
            gaps = distances[candidate, holders]
            nearest = jnp.argmin(jnp.where(occupied, gaps, jnp.inf))
            mean_gap = jnp.where(occupied, gaps, 0).sum() / jnp.maximum(occupied.sum(), 1)
            is_new = ~occupied.any() | (gaps[nearest] > threshold * mean_gap)
            slot = jnp.where(is_new, jnp.argmin(jnp.where(occupied, arrival, -1)), nearest)
            taken = (jnp.arange(size) == slot) & (is_new | wins_toss)
            arrival = jnp.where(taken, arrival.max() + 1, arrival)
            return (jnp.where(taken, candidate, holders), occupied | taken, arrival), None

        offered = jnp.arange(size, len(quality))
        (holders, occupied, arrival), _ = jax.lax.scan(
            offer,
            (jnp.arange(size), self.occupied, self.arrival),
            (offered, jax.random.bernoulli(key, shape=offered.shape)),
        )
        return type(self)(
            take_rows(self.joined(candidates), holders), occupied, quality[holders], arrival
        )
