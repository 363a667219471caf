"""A ring of whole windows on the device. Windows are never cut, so none is ever torn."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jromance.utils.devices import take_rows
from jromance.utils.types import PyTree


class ReplayBuffer(NamedTuple):
    items: PyTree
    """A pytree with the ring as its first axis."""
    cursor: Array
    size: Array

    @classmethod
    def empty(cls, batch: PyTree, capacity: int) -> Self:
        """A ring for items shaped like those in `batch`."""
        items = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape[1:]), leaf.dtype), batch)
        return cls(items, jnp.int32(0), jnp.int32(0))

    def add(self, batch: PyTree, is_wanted: Array | bool = True) -> Self:
        """Write `batch`, which must fit in the ring, over the oldest items."""
        capacity, count = (len(jax.tree.leaves(tree)[0]) for tree in (self.items, batch))
        slots = jnp.where(is_wanted, (self.cursor + jnp.arange(count)) % capacity, capacity)
        written = jax.tree.map(
            lambda ring, new: ring.at[slots].set(new, mode="drop"), self.items, batch
        )
        return self._replace(
            items=written,
            cursor=(self.cursor + count * is_wanted) % capacity,
            size=jnp.minimum(self.size + count * is_wanted, capacity),
        )

    def cleared(self) -> Self:
        """The same ring, with nothing to draw from."""
        return self._replace(cursor=0 * self.cursor, size=0 * self.size)

    def sample(self, key: Array, count: int) -> PyTree:
        """Draw from the written items with replacement. Add something first."""
        return take_rows(self.items, self.draw(key, count))

    def draw(self, key: Array, count: int) -> Array:
        """The slots of such a sample."""
        return jax.random.randint(key, (count,), 0, self.size)


def swap_leading_axes(tree: PyTree) -> PyTree:
    """Between [time, windows], as scans want it, and [windows, time], as the ring does."""
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), tree)
