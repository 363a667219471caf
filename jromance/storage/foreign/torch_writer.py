"""Writing files that `torch.load` reads.

`pickle` can only name classes that it can import, so the few opcodes are written out here.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jromance.storage.foreign.torch_reader import Tensors

EMPTY_ORDERED_DICT = (
    pickle.GLOBAL + b"collections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE
)


def write_tensors(path: Path, tensors: Tensors) -> None:
    """Write float32 arrays as a PyTorch state dictionary."""
    arrays = [np.ascontiguousarray(values, "<f4") for values in tensors.values()]
    items = b"".join(_literal(name) + _tensor(key, arrays[key]) for key, name in enumerate(tensors))
    _write(path, EMPTY_ORDERED_DICT + pickle.MARK + items + pickle.SETITEMS, arrays)


def write_plain(path: Path, value: Any) -> None:
    """Save built-in Python values."""
    _write(path, _literal(value), [])


def _write(path: Path, opcodes: bytes, arrays: list[np.ndarray]) -> None:
    with zipfile.ZipFile(path, "x") as archive:
        archive.writestr("archive/data.pkl", pickle.PROTO + b"\x02" + opcodes + pickle.STOP)
        for key, values in enumerate(arrays):
            archive.writestr(f"archive/data/{key}", values.tobytes())
        archive.writestr("archive/version", "3\n")


def _tensor(key: int, values: np.ndarray) -> bytes:
    kind = pickle.GLOBAL + b"torch\nFloatStorage\n"
    storage = _tuple(_literal("storage"), kind, *map(_literal, (str(key), "cpu", values.size)))
    strides = tuple(stride // values.itemsize for stride in values.strides)
    layout = map(_literal, (0, values.shape, strides, False))
    arguments = _tuple(storage + pickle.BINPERSID, *layout, EMPTY_ORDERED_DICT)
    return pickle.GLOBAL + b"torch._utils\n_rebuild_tensor_v2\n" + arguments + pickle.REDUCE


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _literal(value: Any) -> bytes:
    return pickle.dumps(value, protocol=2)[2:-1]  # Without its header and its STOP.
