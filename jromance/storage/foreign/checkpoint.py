"""What another project's files hold, whatever their format."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jromance.networks.imported import Inputs
from jromance.storage.foreign.config import Config
from jromance.storage.foreign.torch_reader import Tensors
from jromance.utils.errors import InputError


class Layer(NamedTuple):
    """One layer of an `ImportedNetwork`, with kernels as [inputs, outputs]."""

    kind: str
    weights: Tensors = {}  # noqa: RUF012

    @property
    def text(self) -> str:
        """How that network's option names it."""
        if self.kind == "gru":
            return f"gru {len(self.weights['recurrent_kernel'])}"
        return f"dense {len(self.weights['bias'])}" if self.kind == "dense" else self.kind


RELU = Layer("relu")


@dataclass(frozen=True)
class Checkpoint:
    file: Path
    """The one with the agents' weights."""
    tensors: Tensors
    """All that were read, which identify it."""
    agents: list[list[Layer]]
    """Each agent's network, or the one that they share."""
    inputs: tuple[Inputs, ...]
    """What they may have been fed. The width of the first layer decides."""
    config: Config | None = None
    usual_env: str | None = None
    """The game that its config or its path names."""
    mixer: Tensors | None = None
    is_policy: bool = False
    """Whether its outputs are known to be logits, and not Q-values."""
    temperature: float = 0.0
    """Above 0 if its project's tests draw actions."""
    notes: tuple[str, ...] = ()


class Unread:
    """A file's tensors, which are taken one by one, so that none is overlooked."""

    def __init__(self, file: Path, tensors: Tensors) -> None:
        self.file, self._tensors = file, dict(tensors)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def take(self, name: str, axes: int) -> np.ndarray:
        """The tensor of that name, which has so many axes."""
        if name not in self:
            raise self.refusal(f"it has no {name}")
        if (values := self._tensors.pop(name)).ndim != axes or not values.size:
            raise self.refusal(f"{name} has shape {values.shape}")
        return values

    def dense(self, name: str, weight: str = "weight", bias: str = "bias") -> Layer:
        """PyTorch's `Linear`."""
        kernel = self.take(f"{name}.{weight}", 2).T
        return Layer("dense", {"kernel": kernel, "bias": self.take(f"{name}.{bias}", 1)})

    def norm(self, name: str) -> Layer:
        """PyTorch's `LayerNorm`."""
        scale, bias = (self.take(f"{name}.{part}", 1) for part in ("weight", "bias"))
        return Layer("norm", {"scale": scale, "bias": bias})

    def gru(self, name: str, suffix: str = "") -> Layer:
        """PyTorch's `GRUCell`, or with a suffix such as "_l0", a layer of its `GRU`."""
        first, second = (
            self.dense(name, f"weight_{side}{suffix}", f"bias_{side}{suffix}").weights
            for side in ("ih", "hh")
        )
        return Layer("gru", first | {f"recurrent_{part}": second[part] for part in second})

    def drop(self, *prefixes: str) -> None:
        """Pass over the tensors that play no part in acting."""
        names = [name for name in self._tensors if not name.startswith(prefixes)]
        self._tensors = {name: self._tensors[name] for name in names}

    def require_none_left(self) -> None:
        """A tensor that is not understood might change how the agents act."""
        if self._tensors:
            raise self.refusal(f"it also has {min(self._tensors)}")

    def refusal(self, cause: str) -> InputError:
        """The error for a network that cannot be played."""
        return InputError(
            f"{self.file} is another kind of network, which cannot be played: {cause}"
        )
