"""One rank of a job that prints nothing, and calls the profiler plugin as NCCL 2.27 does. It needs no GPU.

usage: silent_rank.py RANK SIZE CULPRIT    after 20 steps the culprit blocks, and the others wait for it.
With no culprit it ends after $STEPS (25). Ranks that share the folder $MEET keep in step, as a real job's do.
"""
import _thread
import ctypes
import os
import sys
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p

rank, size, culprit = map(int, sys.argv[1:])


class Collective(ctypes.Structure):
    _fields_ = [("type", c_uint8), ("parent", c_void_p), ("rank", c_int), ("sequence", c_uint64), ("call", c_char_p),
                ("source", c_void_p), ("destination", c_void_p), ("count", c_size_t), ("rest", c_uint64 * 8)]


plugin = ctypes.CDLL(os.environ.get("NCCL_PROFILER_PLUGIN", "libnccl-profiler.so"))
table = ctypes.cast(plugin.ncclProfiler_v4, POINTER(c_void_p))
init = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_int, c_int, c_int, c_void_p)(table[1])
start = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(table[2])
context, mask, handle = c_void_p(), c_int(), c_void_p()
init(byref(context), byref(mask), b"", 7, 1, size, rank, None)


def meet(folder):
    """Returns when the last rank came."""
    open(f"{folder}/rank.{rank}", "w").close()
    while not all(os.path.exists(f"{folder}/rank.{peer}") for peer in range(size)):
        time.sleep(0.01)
    return max(os.path.getmtime(f"{folder}/rank.{peer}") for peer in range(size))


def load_batch(step):
    time.sleep(max(met_at + step_seconds * (step + 1) - time.time(), 0) if met_at else step_seconds)
    if step == 20 and rank == culprit:
        os.read(os.pipe()[0], 1)


def all_reduce(step):
    start(context, byref(handle), byref(Collective(type=2, rank=rank, sequence=step, call=b"AllReduce", count=1024)))
    if step == 20 and 0 <= culprit < size:
        never = _thread.allocate_lock()
        never.acquire()
        never.acquire()


step_seconds = float(os.environ.get("STEP_SECONDS", 0.1))
met_at = meet(os.environ["MEET"]) if "MEET" in os.environ else None
for step in range(int(os.environ.get("STEPS", 25))):
    load_batch(step)
    all_reduce(step)
