"""Reading a PyTorch state dictionary as NumPy arrays. Nothing in the file is ever run."""

import collections
import io
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jromance.errors import InputError

Tensors = dict[str, np.ndarray]

MAX_BYTES = 2**30
LEGACY_START = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)  # PyTorch before 1.6.
DTYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}


class _Tensor(NamedTuple):
    storage: tuple[Any, ...]
    """("storage", dtype, key, ...)"""
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Knows the few names that a state dictionary uses, and maps them to inert stand-ins."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _Tensor(*arguments[:4])
        if module == "torch" and name in DTYPES:
            return DTYPES[name]
        raise ValueError(f"it holds a {module}.{name}, where only float tensors may be")

    def persistent_load(self, storage: Any) -> Any:
        return storage


def read_tensors(path: Path) -> Tensors:
    """The file's tensors by name, as float32."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 GB, too large for a PyMARL network")
    content = path.read_bytes()
    if not content.startswith((b"PK", LEGACY_START)):
        raise InputError(f"{path} is not a PyTorch checkpoint")
    try:
        tensors, storages = (_read_zip if content.startswith(b"PK") else _read_legacy)(content)
        return {name: _materialise(name, tensor, storages) for name, tensor in tensors.items()}
    except (zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    except Exception as error:  # A foreign pickle can fail in any way.
        raise InputError(f"{path} is not a readable PyTorch state dictionary: {error}") from None


def _read_zip(content: bytes) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError("it unpacks to over 1 GB")
        files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    if "data.pkl" not in files:
        raise ValueError("it has no data.pkl")
    storages = {name.removeprefix("data/"): data for name, data in files.items()}
    return _state_dictionary(io.BytesIO(files["data.pkl"])), storages


def _read_legacy(content: bytes) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    """Three pickles of preamble, the dictionary, its storages' keys, then each with its length."""
    stream = io.BytesIO(content)
    for _ in range(3):
        _Unpickler(stream).load()
    tensors = _state_dictionary(stream)
    dtypes = {tensor.storage[2]: np.dtype(tensor.storage[1]) for tensor in tensors.values()}
    storages = {}
    for key in _Unpickler(stream).load():
        size = int.from_bytes(stream.read(8), "little") * dtypes[key].itemsize
        storages[key] = stream.read(size)
        if not 0 < size == len(storages[key]):
            raise EOFError("a tensor's data ends early")
    return tensors, storages


def _state_dictionary(stream: io.BytesIO) -> dict[str, _Tensor]:
    found = _Unpickler(stream).load()
    if not isinstance(found, dict) or not all(isinstance(item, _Tensor) for item in found.values()):
        raise ValueError("it does not map names to tensors")
    return {str(name): tensor for name, tensor in found.items()}


def _materialise(name: str, tensor: _Tensor, storages: dict[str, bytes]) -> np.ndarray:
    _, dtype, key, *_ = tensor.storage
    if dtype not in DTYPES.values():
        raise ValueError(f"{name} is not a float tensor")
    size, data = np.dtype(dtype).itemsize, storages[key]
    if math.prod(tensor.shape) * size > len(data):
        raise EOFError(f"the data of {name} ends early")
    strides = [stride * size for stride in tensor.strides]
    values = np.ndarray(tensor.shape, dtype, data, tensor.offset * size, strides).astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds a NaN or an infinity")
    return values
