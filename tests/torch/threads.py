"""A job of two ranks over Gloo that goes through the cases named on its standard input, one at a time.

Both ranks run the same code. In it rank 1 stops, on a line marked "stuck", until the pipe `gate` is written to. Rank 0 is
its healthy twin: it goes on to a barrier, and leaves the same pools, threads and workers behind.
"""
import asyncio
import ctypes
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

PR_SET_PTRACER, PR_SET_PTRACER_ANY = 0x59616D61, ctypes.c_ulong(-1)
IS_GUILTY = os.environ["RANK"] == "1"
FORK = multiprocessing.get_context("fork")
left_behind = []
case_has_ended = threading.Event()


def let_the_test_read():
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0)


def read(*_):
    if IS_GUILTY:
        with open("gate", "rb", buffering=0) as gate:
            gate.read(1)  # stuck: read


def in_thread(work):
    threading.Thread(target=work, daemon=True).start()


def tokenise():
    while not case_has_ended.is_set():
        sum(len(str(number)) for number in range(1000))


def busy_neighbour():
    in_thread(tokenise)
    read()


def prefetch_thread():
    batches = queue.Queue()
    in_thread(lambda: batches.put(read()))
    in_thread(tokenise)
    batches.get()


def thread_pool():
    left_behind.append(pool := ThreadPoolExecutor(3))
    list(pool.map(time.sleep, [0.01] * 3))
    pool.submit(read).result()


def python_lock():
    lock = threading.Lock()
    lock.acquire()
    in_thread(lambda: (read(), lock.release()))
    lock.acquire()


def process_pool():
    left_behind.append(pool := ProcessPoolExecutor(2, FORK))
    pool.submit(read).result()


def child_process():
    child = FORK.Process(target=read)
    child.start()
    child.join()


def command():
    subprocess.run(["head", "-c1", "gate" if IS_GUILTY else "/dev/null"], check=True)  # stuck: command


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == 5:
            read()
        return index


def loader_worker():
    left_behind.append(torch.utils.data.DataLoader(Samples(), num_workers=2, persistent_workers=True,
                                                   multiprocessing_context=FORK))
    list(left_behind[-1])


def hook():
    hidden = torch.ones(1, requires_grad=True) * 2
    hidden.register_hook(read)
    hidden.backward()


class Nested(torch.autograd.Function):
    """Without a GPU, autograd moves to a thread of its own only when backward passes are nested more than 60 deep."""

    @staticmethod
    def forward(ctx, hidden, depth):
        ctx.depth = depth
        return hidden.clone()

    @staticmethod
    def backward(ctx, gradient):
        with torch.enable_grad():
            autograd_thread(ctx.depth - 1) if ctx.depth > 0 else read()
        return gradient, None


def autograd_thread(depth=65):
    Nested.apply(torch.ones(1, requires_grad=True), depth).backward()


class Writer(dcp.FileSystemWriter):
    def write_data(self, plan, planner):
        read()
        return super().write_data(plan, planner)


def async_save():
    dcp.async_save({"weight": torch.ones(4)}, storage_writer=Writer("checkpoint"), process_group=savers).result()


async def ask_judge():
    answered, loop = asyncio.Event(), asyncio.get_running_loop()
    in_thread(lambda: (read(), loop.call_soon_threadsafe(answered.set)))
    await answered.wait()  # stuck: await


async def reward():
    heartbeat = asyncio.create_task(asyncio.sleep(3600))
    await asyncio.gather(ask_judge(), asyncio.sleep(0))
    heartbeat.cancel()


def asyncio_task():
    asyncio.run(reward())


def mutex():
    lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    libc.pthread_mutex_lock(lock)
    in_thread(lambda: (read(), libc.pthread_mutex_unlock(lock)))
    libc.pthread_mutex_lock(lock)  # stuck: mutex


def read_with_the_gil():
    if IS_GUILTY:
        with open("gate", "rb", buffering=0) as gate:
            ctypes.PyDLL(None).read(gate.fileno(), ctypes.create_string_buffer(1), 1)  # stuck: gil


def kept_gil():
    thread = threading.Thread(target=read_with_the_gil)
    thread.start()
    while thread.is_alive():
        time.sleep(0.01)


def peers_behind_a_native_wait():
    """Rank 0 waits on its own line, beside a thread that is blocked for ever."""
    in_thread(lambda: os.read(os.pipe()[0], 1))
    read()
    dist.all_reduce(torch.ones(1), async_op=True).wait()


def main():
    global savers
    let_the_test_read()
    os.register_at_fork(after_in_child=let_the_test_read)
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=int(IS_GUILTY), world_size=2)
    savers = dist.new_group()
    print("ready", flush=True)
    while case := sys.stdin.readline().strip():
        case_has_ended.clear()
        globals()[case]()
        dist.barrier()
        case_has_ended.set()
        print("ready", flush=True)


if __name__ == "__main__":
    main()
