"""A launcher and three ranks, which call the profiler plugin as NCCL does and print as PyTorch does.

usage: scenario_job.py SCENARIO FOLDER
It trains until FOLDER/begin exists, meets its trouble, leaves that when FOLDER/go-on exists, and ends at FOLDER/end.
"""
import ctypes
import multiprocessing
import os
import pathlib
import sys
import time
import traceback
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p

SCENARIO, FOLDER = sys.argv[1], pathlib.Path(sys.argv[2])
SIZE = 3


class Collective(ctypes.Structure):
    _fields_ = [("type", c_uint8), ("parent", c_void_p), ("rank", c_int), ("sequence", c_uint64), ("call", c_char_p),
                ("source", c_void_p), ("destination", c_void_p), ("count", c_size_t), ("rest", c_uint64 * 8)]


def say(text, prefix=""):
    os.write(1, "".join(f"{prefix}{line}\n" for line in text.splitlines()).encode())


def has_come(signal):
    return (FOLDER / signal).exists()


def wait_until(signal):
    while not has_come(signal):
        time.sleep(0.1)


class Rank:
    def __init__(self, rank, attempt, barrier):
        os.environ["RANK"] = str(rank)
        self.rank, self.barrier, self.calls, self.sequences = rank, barrier, 0, {}
        table = ctypes.cast(ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"]).ncclProfiler_v4, POINTER(c_void_p))
        init = CFUNCTYPE(c_int, c_void_p, c_void_p, c_char_p, c_uint64, c_int, c_int, c_int, c_void_p)(table[1])
        self.start = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(table[2])
        self.context, self.mask = c_void_p(), c_int()  # NCCL's mask of events lives on, and whichrank reads it
        init(byref(self.context), byref(self.mask), b"", 7 + attempt, 1, SIZE, rank, None)

    def queue(self, call=b"AllReduce"):
        sequence = self.sequences.get(call, 0)  # NCCL numbers each kind of call by itself
        collective = Collective(type=2, rank=self.rank, sequence=sequence, call=call, count=1024)
        self.start(self.context, byref(c_void_p()), byref(collective))
        self.sequences[call] = sequence + 1
        self.calls += 1

    def train(self, until):
        while not until.is_set():
            self.queue()
            self.barrier.wait()
            if self.rank == 0:
                say(f"step {self.calls} loss 0.5")
            time.sleep(0.1)
            if self.barrier.wait() == 0 and has_come(until.signal):
                until.set()
            self.barrier.wait()

    def time_out(self, operation="ALLREDUCE"):
        wait_until("go-on")
        say(f"[E101 10:00:00.0 ProcessGroupNCCL.cpp:616] [Rank {self.rank}] Watchdog caught collective operation "
            f"timeout: WorkNCCL(SeqNum={self.calls}, OpType={operation}, NumelIn=1024, NumelOut=1024, "
            "Timeout(ms)=600000) ran for 600001 milliseconds before timing out.", f"[rank{self.rank}]:")
        self.barrier.wait()
        os._exit(134)

    def meet_trouble(self):
        if SCENARIO == "hang" and self.rank == 1:
            self.barrier.wait()
            time.sleep(3600)
        elif SCENARIO in ("hang", "mismatch"):
            differs = SCENARIO == "mismatch" and self.rank == 1
            self.queue(b"Broadcast" if differs else b"AllReduce")
            self.time_out("BROADCAST" if differs else "ALLREDUCE")
        elif SCENARIO == "checkpoint":
            if self.rank == 0:
                wait_until("go-on")
            self.queue()
            self.barrier.wait()
        elif SCENARIO != "healthy" and self.rank == 2:
            try:
                {}["text"]
            except KeyError:
                # PyTorch puts the rank before each line of an exception that nothing caught.
                say(traceback.format_exc(), "" if SCENARIO == "handled" else "[rank2]: ")
            if SCENARIO != "handled":
                os._exit(1)


def stop_at(signal):
    event = multiprocessing.Event()
    event.signal = signal
    return event


def run_rank(number, attempt, barrier, begin, end):
    rank = Rank(number, attempt, barrier)
    if attempt == 0:
        rank.train(begin)
        rank.meet_trouble()
    rank.train(end)


def launch(attempt):
    shared = attempt, multiprocessing.Barrier(SIZE), stop_at("begin"), stop_at("end")
    ranks = [multiprocessing.Process(target=run_rank, args=(number, *shared)) for number in range(SIZE)]
    for rank in ranks:
        rank.start()
    while any(rank.is_alive() for rank in ranks) and not any(rank.exitcode for rank in ranks):
        time.sleep(0.1)
    failed = next((rank for rank in ranks if rank.exitcode), None)
    if failed:
        say(f"E0101 10:00:00.0 1 api.py:869] failed (exitcode: {-6 if failed.exitcode == 134 else failed.exitcode}) "
            f"local_rank: {ranks.index(failed)} (pid: {failed.pid}) of binary: python")
    for rank in ranks:
        rank.kill()
    return failed is None


succeeded = launch(0)
if SCENARIO == "restart":
    wait_until("go-on")
    succeeded = launch(1)
sys.exit(0 if succeeded else 1)
