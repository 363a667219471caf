"""No file costs the reader much memory or time, whatever it declares."""

import bz2
import io
import pickle
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from jromance.storage.foreign.torch_reader import LEGACY_START, read_tensors
from jromance.utils.errors import InputError

MB = 2**20
# Another process reads, so that a crash or a runaway fails one test and nothing else.
READER = """
import pathlib, re, resource, sys
from jromance.utils.errors import InputError
from jromance.storage.foreign.torch_reader import read_tensors

def kilobytes(field):
    return int(re.search(field + r":\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

room = (kilobytes("VmSize") << 10) + 2**27
resource.setrlimit(resource.RLIMIT_AS, (room, room))
try:
    read_tensors(pathlib.Path(sys.argv[1]))
except InputError as error:
    print(error)
"""


def literal(value):
    return pickle.dumps(value, protocol=2)[2:-1]


def tensor(shape, strides, offset=0):
    storage = b"(" + literal("storage") + b"ctorch\nFloatStorage\n" + literal("0") + b"tQ"
    layout = literal(offset) + literal(shape) + literal(strides)
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"tR"


def state(*tensors):
    return b"}(" + b"".join(literal(f"t{i}") + one for i, one in enumerate(tensors)) + b"u"


def zipped(opcodes, data=bytes(16), compression=zipfile.ZIP_DEFLATED, empty_files=0):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + opcodes + b".")
        for index in range(empty_files):
            archive.writestr(f"archive/{index}", b"", zipfile.ZIP_STORED)
        archive.writestr("archive/data/0", data)
    return content.getvalue()


def legacy(opcodes, count=4, keys=None):
    pickles = b"N.N." + opcodes + b"." + (keys or literal(["0"])) + b"."
    return LEGACY_START + pickles + struct.pack("<Q", count) + bytes(16)


def declaring(content, size, compression=zipfile.ZIP_DEFLATED):
    """The archive, with another size and compression in the index for its last entry."""
    changed, entry = bytearray(content), content.rindex(b"PK\x01\x02")
    struct.pack_into("<H", changed, entry + 10, compression)
    struct.pack_into("<I", changed, entry + 24, size)
    return changed


SMALL = state(tensor((4,), (1,)))
DEEP = b")" + b"\x85" * 500_000
DOUBLED = b")" + b"q\x00h\x00\x86" * 64  # A tuple of 2**64 leaves.
MEMO = b"}r" + struct.pack("<I", 200_000_000)
PAIRS = b"]q\x00(" + b"".join(b"M%bN\x86" % struct.pack("<H", i) for i in range(20_000)) + b"e"
COPIES = PAIRS + b"ccollections\nOrderedDict\nq\x01" + b"h\x01h\x00\x85R" * 20_000 + b"N"
COSTLY = {
    "shared storage": (
        lambda: zipped(state(*[tensor((5 * MB,), (1,))] * 200), bytes(20 * MB)),
        "add up to over 256 MB",
    ),
    "zero strides": (lambda: zipped(state(tensor((MB, MB), (0, 0)))), "add up to over 256 MB"),
    "overflowing strides": (lambda: zipped(state(tensor((3,), (2**60,)))), "ends early"),
    "no data": (lambda: zipped(state(tensor((MB,), (1,))), b""), "ends early"),
    "negative strides": (lambda: zipped(state(tensor((4,), (-1,)))), "well-formed"),
    "many axes": (lambda: zipped(state(tensor((9,) * 10**5, (0,) * 10**5))), "well-formed"),
    "text as a shape": (lambda: zipped(state(tensor(("a", 2**31), (0, 0)))), "well-formed"),
    "memo index": (lambda: zipped(MEMO), "memo index"),
    "legacy memo index": (lambda: legacy(MEMO), "memo index"),
    "long bytes": (lambda: zipped(b"\x8e" + struct.pack("<Q", 2**32)), "truncated"),
    "long bytearray": (lambda: zipped(b"\x96" + struct.pack("<Q", 2**32)), "truncated"),
    "long storage": (lambda: legacy(SMALL, count=2**62), "ends early"),
    "long pickle": (lambda: zipped(b"]" * 20 * MB), "index is over 1 MB"),
    "long legacy pickle": (lambda: legacy(b"]" * 20 * MB), "index is over 1 MB"),
    "many entries": (lambda: zipped(SMALL, empty_files=20_000), "index is over 1 MB"),
    "declared bomb": (lambda: declaring(zipped(SMALL), 512 * MB), "unpacks to over 256 MB"),
    "hidden bomb": (lambda: declaring(zipped(SMALL, bytes(160 * MB)), 16), "damaged"),
    "bzip2 bomb": (
        lambda: declaring(
            zipped(SMALL, bz2.compress(bytes(160 * MB)), zipfile.ZIP_STORED), 16, zipfile.ZIP_BZIP2
        ),
        "compressed in a way",
    ),
    "deep key": (lambda: zipped(b"}" + DEEP + b"Ns"), "does not map names"),
    "doubled key": (lambda: zipped(b"}" + DOUBLED + b"Ns"), "does not map names"),
    "doubled storage key": (lambda: legacy(SMALL, keys=b"]" + DOUBLED + b"a"), "no tensor uses"),
    "copied dictionaries": (lambda: zipped(COPIES), "does not map names"),
    "a name of many lines": (
        lambda: zipped(literal("a\n" * 10**5) + literal("b") + b"\x93"),
        "it holds a a a",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
@pytest.mark.parametrize("case", COSTLY)
def test_a_costly_file_is_refused_in_one_line_and_128_mb(case, tmp_path):
    make, cause = COSTLY[case]
    (path := tmp_path / "agent.th").write_bytes(make())
    command = [sys.executable, "-c", READER, path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert line.startswith(str(path))
    assert cause in line
    assert len(line) < len(str(path)) + 500


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "agent.th").open("wb") as file:
        file.truncate(257 * MB)
    with pytest.raises(InputError, match="over 256 MB"):
        read_tensors(tmp_path / "agent.th")


@pytest.mark.parametrize("wrap", [zipped, legacy])
def test_a_file_cut_anywhere_is_refused(wrap, tmp_path):
    content, path = wrap(SMALL), tmp_path / "agent.th"
    path.write_bytes(content)
    np.testing.assert_equal(read_tensors(path), {"t0": np.zeros(4)})
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            read_tensors(path)


def test_python_2s_ordered_dictionary_is_read(tmp_path):
    pairs = b"]q\x01](U\x01a" + tensor((4,), (1,)) + b"ea"
    (tmp_path / "a.th").write_bytes(legacy(b"ccollections\nOrderedDict\n" + pairs + b"\x85R"))
    np.testing.assert_equal(read_tensors(tmp_path / "a.th"), {"a": np.zeros(4)})


@pytest.mark.parametrize(
    ("is_zip", "protocol"), [(False, 2), (True, 1), (True, 2), (True, 4), (True, 5)]
)
def test_what_pytorch_writes_is_read(is_zip, protocol, tmp_path):
    torch = pytest.importorskip("torch")
    base = torch.arange(600_000.0).view(-1, 6)
    saved = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(200))).state_dict()
    saved.update(whole=base, tied=base, view=base.T[1:, ::7], repeated=torch.ones(1).expand(9, 9))
    saved.update(empty=torch.zeros(0, 3), scalar=torch.tensor(2.0), half=base[:9].half())
    options = {"_use_new_zipfile_serialization": is_zip, "pickle_protocol": protocol}
    torch.save(saved, tmp_path / "a.th", **options)
    expected = {name: values.float().numpy() for name, values in saved.items()}
    np.testing.assert_equal(read_tensors(tmp_path / "a.th"), expected)
