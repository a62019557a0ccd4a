"""One call of NCCL in a loop, with no PyTorch, so that it runs under any release. FAULT: read, kernel.

CALL: allreduce, broadcast, or graph (a captured all-reduce). READS_LOSS: "all" ranks wait for each result, or only "first".
"""
import os
import time

import cupy
import numpy

import fault
import nccl_api

CALL, READS_LOSS = os.environ.get("CALL", "allreduce"), os.environ.get("READS_LOSS", "all")
COUNT = 4 << 20 if CALL == "broadcast" else 4096  # a small broadcast leaves its root without waiting for anyone
SPIN_CYCLES = int(45 * 1.9e9)
SPIN = 'extern "C" __global__ void spin(long long cycles) { long long end = clock64() + cycles; while (clock64() < end) {} }'


def spin(cycles):
    with stream:
        spin_kernel((1,), (1,), (numpy.int64(cycles),))


def queue_call():
    function = communicator.broadcast if CALL == "broadcast" else communicator.all_reduce
    function(source.data.ptr, target.data.ptr, COUNT, stream.ptr)


def check_result():
    stream.synchronize()
    assert target[:1].get()[0] == (1 if CALL == "broadcast" else sum(range(1, fault.WORLD + 1)))


print(f"ncclGetVersion {nccl_api.version()}", flush=True)
source, target = (cupy.asarray(numpy.full(COUNT, value, numpy.float32)) for value in (fault.RANK + 1, 0))
stream, spin_kernel = cupy.cuda.Stream(non_blocking=True), cupy.RawKernel(SPIN, "spin")
if fault.FAULT == "kernel":
    spin(0)  # compiles it
cupy.cuda.runtime.deviceSynchronize()
communicator = nccl_api.Communicator(fault.RANK, fault.WORLD)
queue_call()
check_result()
if CALL == "graph":
    stream.begin_capture()
    queue_call()
    graph = stream.end_capture()

for step in range(fault.STEPS):
    time.sleep(fault.STEP_SECONDS)
    if fault.strikes("read", step):
        fault.read_from_dead_mount()
    if fault.strikes("kernel", step):
        spin(SPIN_CYCLES)
    if CALL == "graph":
        graph.launch(stream)
    else:
        queue_call()
    if READS_LOSS == "all" or fault.RANK == 0:
        check_result()
    fault.stepped()
check_result()
time.sleep(0.5)  # a rank that exits at once resets its sockets while its peers still read the last result
os._exit(0)  # a communicator with a captured graph cannot be destroyed
