"""The processes of the benchmark's pods. Their output has the form of a container runtime's log.

usage: job.py healthy RANK SIZE | flood | corrupt
A healthy rank makes ten calls a second, and rank 0 prints each tenth. Once $HANG exists, rank 1 hangs.
"""
import ctypes
import mmap
import os
import pathlib
import random
import socket
import sys
import threading
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_void_p, c_uint64

sys.path.insert(0, str(pathlib.Path(__file__).parents[2] / "e2e/stand_ins"))
from c10d import COLLECTIVE_EVENT, Collective  # noqa: E402

context, mask = c_void_p(), c_int()


def log_line(text):
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime())}.000000000Z stdout F {text}\n".encode()


def load_plugin(rank, size):
    os.environ["RANK"] = str(rank)
    table = ctypes.cast(ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"]).ncclProfiler_v4, POINTER(c_void_p))
    init = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_int, c_int, c_int, c_void_p)(table[1])
    init(byref(context), byref(mask), b"", 7, 1, size, rank, None)
    return CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(table[2])


def load_batch():
    os.read(os.pipe()[0], 1)


def all_reduce():
    threading.Event().wait()


def healthy(rank, size):
    """The ranks keep in step by the clock, from $BEGAN. $HANG holds the step of the hang."""
    rank, start = int(rank), load_plugin(int(rank), int(size))
    hang = pathlib.Path(os.environ["HANG"])
    for step in range(10**9):
        time.sleep(max(float(os.environ["BEGAN"]) + step / 10 - time.time(), 0))
        is_hung = hang.exists() and step >= int(hang.read_text())
        if is_hung and rank == 1:
            load_batch()
        event = Collective(type=COLLECTIVE_EVENT, rank=rank, sequence=step, call=b"AllReduce", count=1024)
        start(context, byref(c_void_p()), byref(event))
        if is_hung:
            all_reduce()
        if rank == 0 and step % 10 == 0:
            os.write(1, log_line(f"step {step} loss 0.5"))


def flood():
    """About 40 MB a second, of lines that rules match."""
    lines = b"".join(log_line(f"host:1:2 [0] NCCL WARN Call to ibv_reg_mr failed with error {n}") for n in range(20000))
    while True:
        os.write(1, lines)
        time.sleep(0.05)


def corrupt():
    """It scribbles on its counters, and keeps calling the agent."""
    load_plugin(0, 2)
    number, = (n for n in range(3, 64) if "memfd:whichrank" in os.path.realpath(f"/proc/self/fd/{n}"))
    counters = mmap.mmap(number, 0)
    while True:
        words = (random.getrandbits(32) if random.random() < 0.25 else random.getrandbits(2) for _ in range(20000))
        noise = b"".join(word.to_bytes(4, "little") for word in words)
        counters[8:8 + len(noise)] = noise
        for _ in range(50):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as caller:
                caller.connect_ex(f"{os.environ['WHICHRANK_COUNTERS']}/counters.sock")
        time.sleep(0.2)


{"healthy": healthy, "flood": flood, "corrupt": corrupt}[sys.argv[1]](*sys.argv[2:])
