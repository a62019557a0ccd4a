"""Stands in for torch/distributed/distributed_c10d.py.

Ranks really wait for each other, over TCP, and call the profiler plugin as NCCL 2.27 does.
"""
import _socket
import ctypes
import os
import time
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p

PORT = 29500
COMMUNICATOR_ID = 7
COLLECTIVE_EVENT = 2


class SignalException(Exception):
    __module__ = "torch.distributed.elastic.multiprocessing.api"


class DistBackendError(Exception):
    __module__ = "torch.distributed"


class Collective(ctypes.Structure):
    _fields_ = [("type", c_uint8), ("parent", c_void_p), ("rank", c_int), ("sequence", c_uint64), ("call", c_char_p),
                ("source", c_void_p), ("destination", c_void_p), ("count", c_size_t), ("rest", c_uint64 * 8)]


def accept_peers(count):
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(("0.0.0.0", PORT))
    listener.listen(count)
    return [listener._accept()[0] for _ in range(count)]


def connect_to(host):
    while True:
        try:
            connection = _socket.socket()
            connection.settimeout(3)
            connection.connect((host, PORT))
            connection.settimeout(None)
            return connection.detach()
        except OSError:
            time.sleep(2)


class ProcessGroup:
    def __init__(self, rank, size, master):
        self.rank, self.master, self.sequences = rank, master, {}
        self.peers = accept_peers(size - 1) if rank == 0 else [connect_to(master)]
        try:
            table = ctypes.cast(ctypes.CDLL("libnccl-profiler.so").ncclProfiler_v4, POINTER(c_void_p))
        except OSError:  # NCCL goes on without a profiler
            self.context, self.start_event = None, lambda *_: 0
            return
        init = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_int, c_int, c_int, c_void_p)(table[1])
        self.start_event = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(table[2])
        self.context, self.mask = c_void_p(), c_int()  # NCCL's mask of events lives on, and whichrank reads it
        init(byref(self.context), byref(self.mask), b"", COMMUNICATOR_ID, size, size, rank, None)

    def meet(self, call):
        sequence = self.sequences.get(call, 0)  # NCCL numbers each kind of call by itself
        event = Collective(type=COLLECTIVE_EVENT, rank=self.rank, sequence=sequence, call=call, count=1024)
        self.start_event(self.context, byref(c_void_p()), byref(event))
        self.sequences[call] = sequence + 1
        try:
            for peer in self.peers:
                os.write(peer, b"x")
            if all([os.read(peer, 1) for peer in self.peers]):
                return
        except OSError:
            pass
        print("node:7:9 [0] misc/socket.cc:49 NCCL WARN socketProgress: Connection closed by remote peer",
              f"{self.master}<4000>", flush=True)
        raise DistBackendError("NCCL error: remote process exited or there was a network error, NCCL version 2.27.3")


def init_process_group(rank, size, master):
    global group
    group = ProcessGroup(rank, size, master)


def all_reduce():
    group.meet(b"AllReduce")


def broadcast():
    group.meet(b"Broadcast")
