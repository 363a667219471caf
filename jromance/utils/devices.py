"""Laying a batch of seeds over the local devices."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jromance.utils.jit import jit
from jromance.utils.types import PyTree
from jromance_envs import Env, HostedEnv

ROWS = PartitionSpec("rows")


@dataclass(frozen=True)
class Spread:
    """Each device gets as many rows; copies of the last row fill any gap and are thrown away."""

    rows: int
    devices: tuple[Any, ...]

    @classmethod
    def over_devices(cls, rows: int, env: Env) -> Self:
        """Use no more devices than help. A hosted game answers one caller, and plays no copies."""
        devices = jax.local_devices()[: 1 if isinstance(env, HostedEnv) else None]
        return cls(rows, tuple(devices[: math.ceil(rows / math.ceil(rows / len(devices)))]))

    @property
    def rows_each(self) -> int:
        """The rows on each device."""
        return math.ceil(self.rows / len(self.devices))

    @property
    def padded_rows(self) -> int:
        """The rows on all devices, with the copies."""
        return self.rows_each * len(self.devices)

    @property
    def mesh(self) -> Mesh:
        """The devices, along one axis."""
        return Mesh(np.array(self.devices), ("rows",))

    def place(self, tree: PyTree) -> PyTree:
        """Arrays with `rows` rows, as `jit`'s programs take them."""
        if self.padded_rows > self.rows:
            rows = np.minimum(np.arange(self.padded_rows), self.rows - 1)
            tree = jax.tree.map(lambda leaf: leaf[rows], tree)
        return jax.device_put(tree, NamedSharding(self.mesh, ROWS) if self.devices[1:] else None)

    def fetch(self, tree: PyTree) -> PyTree:
        """The inverse of `place`, as NumPy's arrays."""

        def fetched(leaf: jax.Array) -> np.ndarray:
            # jax.device_get would keep a second copy of each shard.
            shards = sorted(leaf.addressable_shards, key=lambda shard: shard.index[0].start or 0)
            parts = [np.asarray(shard.data) for shard in shards]
            return (np.concatenate(parts) if parts[1:] else parts[0])[: self.rows]

        return jax.tree.map(fetched, tree)

    def jit(
        self, function: Callable[..., Any], axes: tuple[int | None, ...], **options: Any
    ) -> Any:
        """`function` for every row. `axes` is vmap's: 0 for an argument with rows, else None."""
        mapped = over_rows(function, axes, self.rows_each)
        if len(self.devices) == 1:
            return jit(mapped, **options)
        # Left to itself, the compiler would make devices wait for each other in every loop.
        specs = tuple(PartitionSpec() if axis is None else ROWS for axis in axes)
        apart = jax.shard_map(
            mapped, mesh=self.mesh, in_specs=specs, out_specs=ROWS, check_vma=False
        )
        shardings = tuple(NamedSharding(self.mesh, spec) for spec in specs)
        return jit(
            apart, in_shardings=shardings, out_shardings=NamedSharding(self.mesh, ROWS), **options
        )


def over_rows(
    function: Callable[..., Any], axes: tuple[int | None, ...], rows: int
) -> Callable[..., Any]:
    """vmap, but not for one row: even that axis makes XLA copy the operands of matrix products."""
    if rows > 1:
        return jax.vmap(function, axes)

    def mapped(*arguments: Any) -> Any:
        pairs = zip(arguments, axes, strict=True)
        return take_rows(
            function(*(one if axis is None else take_rows(one, 0) for one, axis in pairs)), None
        )

    return mapped


def take_rows(tree: PyTree, rows: Any) -> PyTree:
    """These rows of every leaf."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def join_rows(trees: list[Any], axis: int = 0) -> PyTree:
    """The trees' leaves, joined along an axis."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)
