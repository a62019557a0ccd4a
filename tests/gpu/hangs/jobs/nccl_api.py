"""NCCL's C API, for jobs without PyTorch. NCCL_LIBRARY chooses the release; otherwise it is the one that pip installed."""
import ctypes
import glob
import os
import sys
import time
from pathlib import Path

FLOAT, SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_byte * 128)]


def load(name):
    """One of NVIDIA's libraries, from its wheel or else from the system."""
    found = [path for folder in sys.path for path in sorted(glob.glob(f"{folder}/nvidia/*/lib/{name}*"), reverse=True)]
    return ctypes.CDLL(found[0] if found else name, ctypes.RTLD_GLOBAL)


library = ctypes.CDLL(os.environ["NCCL_LIBRARY"], ctypes.RTLD_GLOBAL) if os.environ.get("NCCL_LIBRARY") else load("libnccl.so.2")


def check(result):
    assert result == 0, f"NCCL returned {result}"


def version():
    number = ctypes.c_int()
    check(library.ncclGetVersion(ctypes.byref(number)))
    return number.value


def shared_id(rank, path):
    if rank == 0:
        check(library.ncclGetUniqueId(ctypes.byref(identity := UniqueId())))
        Path(f"{path}.new").write_bytes(bytes(identity))
        os.rename(f"{path}.new", path)
    while not os.path.exists(path):
        time.sleep(0.01)
    return UniqueId.from_buffer_copy(Path(path).read_bytes())


class Communicator:
    """Buffers and streams are addresses, and counts are of floats. The ranks meet through the file `name`."""

    def __init__(self, rank, size, name="nccl-id"):
        self.handle = ctypes.c_void_p()
        check(library.ncclCommInitRank(ctypes.byref(self.handle), size, shared_id(rank, name), rank))

    def call(self, function, buffers, count, number, stream):
        check(function(*map(ctypes.c_void_p, buffers), ctypes.c_size_t(count), FLOAT, number, self.handle, ctypes.c_void_p(stream)))

    def all_reduce(self, source, target, count, stream):
        self.call(library.ncclAllReduce, (source, target), count, SUM, stream)

    def broadcast(self, source, target, count, stream):
        self.call(library.ncclBroadcast, (source, target), count, 0, stream)

    def abort(self):
        check(library.ncclCommAbort(self.handle))
