"""Reading a PyTorch state dictionary as NumPy arrays. Nothing in the file is ever run.

The file, what it unpacks to and its tensors may each take `MAX_BYTES`, and what lists the tensors
`MAX_INDEX_BYTES`. So no file costs more than a few seconds and about three times `MAX_BYTES`.
"""

import io
import math
import pickle
import pickletools
import shutil
import textwrap
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jromance.utils.errors import InputError

Tensors = dict[str, np.ndarray]

MAX_BYTES, MAX_INDEX_BYTES = 2**28, 2**20
TOO_LARGE = f"over {MAX_BYTES >> 20} MB, too large for a team's network"
LONG_INDEX = f"its index is over {MAX_INDEX_BYTES >> 20} MB"
MAX_AXES, MAX_NAME = 32, 256
LEGACY_START = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)  # PyTorch before 1.6.
DTYPES = {"torch.FloatStorage": "<f4", "torch.DoubleStorage": "<f8", "torch.HalfStorage": "<f2"}
ORDERED_DICT, REBUILD_TENSOR = "collections.OrderedDict", "torch._utils._rebuild_tensor_v2"
LITERALS = {
    *("NONE", "BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINSTRING", "SHORT_BINSTRING"),
}
OPERANDS = {
    **dict.fromkeys(("TUPLE1", "APPEND", "BUILD"), 1),
    **dict.fromkeys(("TUPLE2", "SETITEM", "STACK_GLOBAL", "REDUCE"), 2),
    "TUPLE3": 3,
}


@dataclass
class _Tensor:
    dtype: np.dtype
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass
class _Mapping:
    """Stands for a dictionary, because hashing a nested key can take for ever, or crash."""

    pairs: list[Any]


class _SmallReads(io.BytesIO):
    """`zipfile` reads an archive's whole index at once, and makes an object of each entry."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_INDEX_BYTES:
            raise ValueError(LONG_INDEX)
        return super().read(size)


def read_tensors(path: Path) -> Tensors:
    """The file's tensors by name, as float32."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is {TOO_LARGE}")
    content = path.read_bytes() if path.is_file() else b""  # A device or a pipe may never end.
    if not content.startswith((b"PK", LEGACY_START)):
        raise InputError(f"{path} is not a PyTorch checkpoint")
    try:
        tensors, storages = (_read_zip if content.startswith(b"PK") else _read_legacy)(content)
        # Tensors can share a storage or repeat one entry, so the file's size says nothing of them.
        if sum(4 * math.prod(tensor.shape) for tensor in tensors.values()) > MAX_BYTES:
            raise ValueError(f"its tensors add up to {TOO_LARGE}")
        return {name: _materialise(name, tensor, storages) for name, tensor in tensors.items()}
    except Exception as error:  # A foreign file can fail in any way.
        is_damaged = isinstance(error, zipfile.BadZipFile | EOFError)
        fault = "truncated or damaged" if is_damaged else "not a readable PyTorch state dictionary"
        cause = textwrap.shorten(str(error)[:1000], 400)
        raise InputError(f"{path} is {fault}: {cause}") from None


def _read_zip(content: bytes) -> tuple[dict[str, _Tensor], dict[str, memoryview]]:
    with zipfile.ZipFile(_SmallReads(content)) as archive:
        entries = archive.infolist()
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > MAX_BYTES:
            raise ValueError(f"it unpacks to {TOO_LARGE}")
        files = {entry.filename.partition("/")[2]: _unpack(archive, entry) for entry in entries}
    if "data.pkl" not in files:
        raise ValueError("it has no data.pkl")
    if len(files["data.pkl"]) > MAX_INDEX_BYTES:
        raise ValueError(LONG_INDEX)
    storages = {name.removeprefix("data/"): data for name, data in files.items()}
    return _state_dictionary(io.BytesIO(files["data.pkl"])), storages


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> memoryview:
    """An entry can understate its size. `zipfile` stops there only if it inflates in pieces."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in a way that PyTorch does not read")
    data = io.BytesIO()
    with archive.open(entry) as source:
        shutil.copyfileobj(source, data, 2**16)
    return data.getbuffer()


def _read_legacy(content: bytes) -> tuple[dict[str, _Tensor], dict[str, memoryview]]:
    """Three pickles of preamble, the dictionary, its storages' keys, then each with its length."""
    index = io.BytesIO(content[:MAX_INDEX_BYTES])
    for _ in range(3):
        _unpickle(index)
    tensors, keys = _state_dictionary(index), _unpickle(index)
    dtypes = {tensor.storage: tensor.dtype for tensor in tensors.values()}
    rest, storages = memoryview(content)[index.tell() :], {}
    for key in keys:
        if not isinstance(key, str) or key not in dtypes:
            raise ValueError("it lists a storage that no tensor uses")
        end = 8 + int.from_bytes(rest[:8], "little") * dtypes[key].itemsize
        if end > len(rest):
            raise EOFError("a tensor's data ends early")
        storages[key], rest = rest[8:end], rest[end:]
    return tensors, storages


def _state_dictionary(stream: io.BytesIO) -> dict[str, _Tensor]:
    found = _unpickle(stream)
    if not isinstance(found, _Mapping) or not all(
        isinstance(name, str) and len(name) <= MAX_NAME and isinstance(tensor, _Tensor)
        for name, tensor in found.pairs
    ):
        raise ValueError("it does not map names to tensors")
    return dict(found.pairs)


def _unpickle(stream: io.BytesIO) -> Any:
    """The part of pickle that state dictionaries use, at a cost in proportion to the bytes read.

    `pickle.Unpickler` allocates whatever an index or a length in the file asks for.
    """
    stack: list[Any] = []
    outer_stacks: list[list[Any]] = []
    memo: dict[int, Any] = {}
    for opcode, argument in _opcodes(stream):
        items = []
        if opcode in ("TUPLE", "APPENDS", "SETITEMS"):
            items, stack = stack, outer_stacks.pop()
        elif count := OPERANDS.get(opcode):
            items = [stack.pop() for _ in range(count)][::-1]
        match opcode:
            case _ if opcode in LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode == "NEWTRUE")
            case "MARK":
                outer_stacks.append(stack)
                stack = []
            case "EMPTY_TUPLE" | "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "EMPTY_LIST":
                stack.append([])
            case "APPEND" | "APPENDS":
                stack[-1].extend(items)
            case "EMPTY_DICT":
                stack.append(_Mapping([]))
            case "SETITEM" | "SETITEMS":
                stack[-1].pairs.extend(zip(items[::2], items[1::2], strict=True))
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "BINPUT" | "LONG_BINPUT":
                if argument > len(memo) + 1:  # Python 2 counts from 1.
                    raise ValueError(f"its memo index {argument} is out of order")
                memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(_known_name(".".join(items or argument.split(" "))))
            case "REDUCE":
                stack.append(_stand_in(*items))
            case "PROTO" | "FRAME" | "BINPERSID" | "BUILD" | "STOP":
                pass  # A storage stays its own description, and BUILD only attaches metadata.
            case _:
                raise ValueError(f"it holds a pickle's {opcode}, where only float tensors may be")
    return stack.pop()


def _opcodes(stream: io.BytesIO) -> Iterator[tuple[str, Any]]:
    try:
        for opcode, argument, _ in pickletools.genops(stream):
            yield opcode.name, argument
    except ValueError as error:
        raise EOFError(LONG_INDEX if stream.tell() >= MAX_INDEX_BYTES else error) from None


def _known_name(name: str) -> str:
    if name not in (ORDERED_DICT, REBUILD_TENSOR, *DTYPES):
        raise ValueError(f"it holds a {name}, where only float tensors may be")
    return name


def _stand_in(function: Any, arguments: Any) -> _Mapping | _Tensor:
    match arguments:
        case () if function == ORDERED_DICT:
            return _Mapping([])
        case (list(pairs),) if function == ORDERED_DICT:  # As Python 2 writes it.
            return _Mapping(pairs)
        case (("storage", str(kind), str(key), *_), offset, tuple(shape), tuple(strides), *_) if (
            function == REBUILD_TENSOR
            and kind in DTYPES
            and len(shape) == len(strides) <= MAX_AXES
            and all(isinstance(n, int) and 0 <= n < 2**63 for n in (offset, *shape, *strides))
        ):
            return _Tensor(np.dtype(DTYPES[kind]), key, offset, shape, strides)
    raise ValueError("it holds something that is no well-formed float tensor")


def _materialise(name: str, tensor: _Tensor, storages: dict[str, memoryview]) -> np.ndarray:
    size, data = tensor.dtype.itemsize, storages.get(tensor.storage, b"")
    start, strides = tensor.offset * size, [stride * size for stride in tensor.strides]
    # NumPy checks this too, but in integers that overflow.
    last = start + sum((n - 1) * stride for n, stride in zip(tensor.shape, strides, strict=True))
    if all(tensor.shape) and last + size > len(data):
        raise EOFError(f"the data of {name} ends early")
    with np.errstate(all="ignore"):
        values = np.ndarray(tensor.shape, tensor.dtype, data, start, strides).astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds a NaN or an infinity")
    return values
