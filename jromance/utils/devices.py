"""Laying a batch of seeds over the local devices."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jromance.utils.cores import has_chosen_devices, jobs_at_once, usable_cores
from jromance.utils.fingerprint import is_all_ours
from jromance.utils.programs import Program
from jromance.utils.sharing import CORES, seeds_in_turn
from jromance.utils.types import PyTree
from jromance_envs import Env, HostedEnv

ROWS = PartitionSpec("rows")
MOST_SHARES = 2
"""The cores that one row may use. More would each have too few games to fill a vector."""


@dataclass(frozen=True)
class Spread:
    """Each device gets as many rows; copies of the last row fill any gap and are thrown away."""

    rows: int
    devices: tuple[Any, ...]
    shares: int = 1
    """How many of the devices hold each row, and share its work; see `sharing`."""

    @classmethod
    def over_devices(cls, rows: int, env: Env, may_share: bool = False) -> Self:
        """Use no more devices than help. A hosted game answers one caller, and plays no copies."""
        devices = jax.local_devices()[: 1 if isinstance(env, HostedEnv) else None]
        may_share = may_share and _is_cpu()
        if may_share and MOST_SHARES * rows * jobs_at_once() <= len(devices):
            return cls(rows, tuple(devices[: MOST_SHARES * rows]), MOST_SHARES)
        used = devices[: math.ceil(rows / math.ceil(rows / len(devices)))]
        return cls(rows, tuple(used))

    @property
    def rows_each(self) -> int:
        """The rows on each device."""
        return math.ceil(self.rows * self.shares / len(self.devices))

    @property
    def padded_rows(self) -> int:
        """The rows on all devices, with the copies."""
        return self.rows_each * len(self.devices) // self.shares

    @property
    def mesh(self) -> Mesh:
        """The devices, by their rows and by their share of those."""
        return Mesh(np.array(self.devices).reshape(-1, self.shares), ("rows", CORES))

    def place(self, tree: PyTree) -> PyTree:
        """Arrays with `rows` rows, as `jit`'s programs take them."""
        if self.padded_rows > self.rows:
            rows = np.minimum(np.arange(self.padded_rows), self.rows - 1)
            tree = jax.tree.map(lambda leaf: leaf[rows], tree)
        return jax.device_put(tree, NamedSharding(self.mesh, ROWS) if self.devices[1:] else None)

    def fetch(self, tree: PyTree) -> PyTree:
        """The inverse of `place`, as NumPy's arrays."""
        blocks = self.blocks(tree)
        return join_rows(blocks) if blocks[1:] else blocks[0]

    def blocks(self, tree: PyTree) -> list[PyTree]:
        """The same, as a tree for each device's rows. On a CPU, these are no copies."""

        def on(device: Any, leaf: jax.Array) -> np.ndarray:
            # jax.device_get would keep a second copy of each shard.
            shard = next(one for one in leaf.addressable_shards if one.device == device)
            return np.asarray(shard.data)[: self.rows - (shard.index[0].start or 0)]

        if not self.devices[1:]:
            return [jax.tree.map(np.asarray, tree)]
        return [jax.tree.map(functools.partial(on, one), tree) for one in self.mesh.devices[:, 0]]

    def assemble(self, blocks: list[PyTree]) -> PyTree:
        """`place`, for rows that come in blocks of any size.

        It empties the list and frees each array in turn, since a state may fill half the memory.
        """
        structure = jax.tree.structure(blocks[0])
        leaves = [list(one) for one in zip(*map(jax.tree.leaves, blocks), strict=True)]
        blocks.clear()
        return jax.tree.unflatten(structure, [self._assembled(parts) for parts in leaves])

    def _assembled(self, parts: list[np.ndarray]) -> jax.Array:
        shape, shards = (self.padded_rows, *parts[0].shape[1:]), []
        for devices in self.mesh.devices:
            own, parts[:] = slice_rows(parts, 0, self.rows_each), slice_rows(parts, self.rows_each)
            own += [own[-1][-1:]] * (self.rows_each - sum(map(len, own)))
            rows = np.concatenate(own) if own[1:] else own[0]
            shards += [jax.device_put(rows, device).block_until_ready() for device in devices]
        if not shards[1:]:
            return shards[0]
        return jax.make_array_from_single_device_arrays(
            shape, NamedSharding(self.mesh, ROWS), shards
        )

    def jit(
        self, function: Callable[..., Any], axes: tuple[int | None, ...], **options: Any
    ) -> Program:
        """`function` for every row. `axes` is vmap's: 0 for an argument with rows, else None."""
        # On a CPU, a device's rows do their heavy work one after another; see `sharing`.
        in_turn = self.rows_each > 1 and _is_cpu() and is_all_ours(function)
        mapped, recipe = over_rows(function, axes, self.rows_each), (function, axes, in_turn)
        mapped = seeds_in_turn()(mapped) if in_turn else mapped
        if self.devices[1:]:
            # Left to itself, the compiler would make devices wait for each other in every loop.
            specs = tuple(PartitionSpec() if axis is None else ROWS for axis in axes)
            mapped = jax.shard_map(
                mapped, mesh=self.mesh, in_specs=specs, out_specs=ROWS, check_vma=False
            )
            options["in_shardings"] = tuple(NamedSharding(self.mesh, spec) for spec in specs)
            options["out_shardings"] = NamedSharding(self.mesh, ROWS)
        return Program(mapped, recipe, **options)


def is_worth_sharing(work: Any, is_brief: bool) -> bool:
    """A user's code keeps to one core a seed: it may print, or have a loss that does not add up."""
    return not is_brief and is_all_ours(work)


def _is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def use_every_core_if_not_begun() -> None:
    """`cores.use_every_core`, for a program that has imported JAX but has not yet computed."""
    is_chosen = jax.config.values["jax_num_cpu_devices"] >= 0 or has_chosen_devices()
    with contextlib.suppress(RuntimeError):
        if not is_chosen:
            jax.config.update("jax_num_cpu_devices", usable_cores())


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


def slice_rows(blocks: list[PyTree], first: int, end: float = math.inf) -> list[PyTree]:
    """Those rows of the blocks as if they were joined, still in blocks and with no copy."""
    sliced, start = [], 0
    for block in blocks:
        size = len(jax.tree.leaves(block)[0])
        low, high = max(first - start, 0), int(min(end - start, size))
        sliced += [take_rows(block, slice(low, high))] if low < high else []
        start += size
    return sliced


def join_rows(trees: list[Any], axis: int = 0) -> PyTree:
    """The trees' leaves, joined along an axis."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)
