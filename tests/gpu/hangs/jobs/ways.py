"""Ways in which one rank stops in the middle of a step. ddp_loop.py calls the one that FAULT names."""
import ctypes
import os
import queue
import socket
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import torch

import fault

SPIN_SECONDS = 45
read = fault.read_from_dead_mount


def mutex():
    lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    libc.pthread_mutex_lock(lock)
    libc.pthread_mutex_lock(lock)  # stuck


def native_spin():
    lock, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
    libc.pthread_spin_init(lock, 0)
    libc.pthread_spin_lock(lock)
    libc.pthread_spin_lock(lock)  # stuck


def http():
    silent = socket.create_server(("127.0.0.1", 0))
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{silent.getsockname()[1]}/shard")  # stuck


def prefetch_thread():
    batches = queue.Queue()
    threading.Thread(target=lambda: batches.put(read()), daemon=True).start()
    batches.get()  # the wait is here, and the trouble in the other thread


def thread_pool():
    ThreadPoolExecutor(2).submit(read).result()


def child_process():
    subprocess.run(["sleep", "50"], check=True)  # stuck


def busy_neighbour():
    """The main thread hangs, while a thread that tokenises ahead goes on working."""
    def tokenise():
        while True:
            sum(len(str(number)) for number in range(100_000))

    threading.Thread(target=tokenise, daemon=True).start()
    read()


def retry_loop():
    while True:  # stuck
        try:  # stuck
            open("shard-that-is-gone")  # stuck
        except OSError:  # stuck
            time.sleep(0.2)  # stuck


def pause_then_hang():
    time.sleep(4)  # saves a file, which ends well
    fault.mark("fault")
    read()


def kernel():
    torch.cuda._sleep(int(SPIN_SECONDS * 1.9e9))


def kernel_then_synchronize():
    kernel()
    torch.cuda.synchronize()  # stuck


def kernel_then_free():
    block = torch.empty(64 << 20, device="cuda")
    kernel()
    del block
    torch.cuda.empty_cache()  # stuck


def triton_kernel(seconds=SPIN_SECONDS):
    from spin import wait_for_flag
    wait_for_flag[(1,)](torch.zeros(1, device="cuda"), seconds)


def quiet_exit():
    os._exit(0)
