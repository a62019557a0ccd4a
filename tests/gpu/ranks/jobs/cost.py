"""The step time of a job that is bound by its CPU, with the plugin's events switched on and off in turn.

Two processes differ by more than the plugin costs, so both are measured in one, through NCCL's mask of events.
"""
import ctypes
import os
import random
import statistics
import time

from common import RANK, start_torch

Init = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint64, ctypes.POINTER(ctypes.c_int), ctypes.c_void_p,
                        ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
table = ctypes.cast(ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"]).ncclProfiler_v5, ctypes.POINTER(ctypes.c_void_p))
real_init, masks = Init(table[1]), []


@Init
def init(*arguments):
    masks.append(arguments[2])
    return real_init(*arguments)


table[1] = ctypes.cast(init, ctypes.c_void_p)
torch, dist, _ = start_torch()
layers = [torch.nn.Linear(64, 64) for _ in range(48)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda(), bucket_cap_mb=0.25)
optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-6), torch.randn(8, 64, device="cuda")


def step_seconds(mask):
    """Only the CPU's part: on a shared card, the wait for the other rank's time slice would hide the cost."""
    masks[0][0] = mask
    began = time.perf_counter()
    model(batch).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    took = time.perf_counter() - began
    torch.cuda.synchronize()
    return took


events, order, ratios, plain = masks[0][0], random.Random(1), [], []
for _ in range(600):
    times = {mask: step_seconds(mask) for mask in order.sample([0, events], 2)}
    ratios.append(times[events] / times[0])
    plain.append(times[0])
if RANK == 0:
    error = 1.25 * statistics.stdev(sorted(ratios)[60:-60]) / len(ratios) ** 0.5
    print(f"cost: a step of {1e3 * statistics.median(plain):.2f} ms takes {statistics.median(ratios):.4f} +- {error:.4f} "
          "times as long", flush=True)
os._exit(0)
