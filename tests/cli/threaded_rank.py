"""A rank with three idle threads. Rank $CULPRIT blocks on a pipe and the others on a lock. Each makes `ready.RANK` first."""
import ctypes
import os
import sys
import threading
import time

PR_SET_PTRACER = 0x59616D61

# Under Yama the NCCL plugin does this for a real rank, so that the watcher may read it.
ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(int(os.environ["WHICHRANK_TRACER"])), 0, 0, 0)

never = threading.Lock()
never.acquire()


def await_work():
    never.acquire()


def load_batch():
    os.read(os.pipe()[0], 1)


def await_peers():
    never.acquire()


rank = os.environ["RANK"]
for number in range(3):
    threading.Thread(target=await_work, name=f"pool\x1b[31m-{number}", daemon=True).start()
while any(sys._current_frames()[thread.ident].f_code is not await_work.__code__ for thread in threading.enumerate()[1:]):
    time.sleep(0.01)
open(f"ready.{rank}", "w").close()
if rank == os.environ["CULPRIT"]:
    load_batch()
await_peers()
