"""Rank 0 aborts its only communicator in a call that nobody joins, with more queued behind it. All then make a new one.

NCCL unloads the plugin with the last communicator, while the GPU has yet to do the plugin's writes.
"""
import time
from pathlib import Path

import cupy
import numpy

import fault
import nccl_api

COUNT, STEPS, LONELY_CALLS, ROUNDS = 4096, 15, 5, 2


def queue_call():
    communicator.all_reduce(source.data.ptr, target.data.ptr, COUNT, stream.ptr)


print(f"ncclGetVersion {nccl_api.version()}", flush=True)
stream = cupy.cuda.Stream(non_blocking=True)
for number in range(ROUNDS + 1):
    source, target = (cupy.asarray(numpy.full(COUNT, value, numpy.float32)) for value in (fault.RANK + number, -1))
    cupy.cuda.runtime.deviceSynchronize()
    communicator = nccl_api.Communicator(fault.RANK, fault.WORLD, f"nccl-id-{number}")
    for _ in range(STEPS):
        time.sleep(fault.STEP_SECONDS)
        queue_call()
        stream.synchronize()
        assert (target.get() == sum(range(number, number + fault.WORLD))).all()
        fault.stepped()
    aborted = Path(f"aborted-{number}")
    if fault.RANK == 0:
        for _ in range(LONELY_CALLS if number < ROUNDS else 0):
            queue_call()
        time.sleep(0.5)
        assert stream.done == (number == ROUNDS)
        communicator.abort()
        aborted.touch()
    else:
        while not aborted.exists():
            time.sleep(0.01)
        communicator.abort()
    stream.synchronize()
fault.report(f"the sums are right after each of {ROUNDS} aborts in a call")
