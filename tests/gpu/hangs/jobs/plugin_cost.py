"""What the plugin adds to a call and to a step, with its events switched on and off in turn through NCCL's mask.

Two processes differ by more than the plugin costs, so both are measured in one.
"""
import ctypes
import gc
import os
import random
import statistics
import time

import torch
import torch.distributed as dist

import fault

CALL_SECONDS, CPU_BOUND_SECONDS, GPU_BOUND_SECONDS = 15, 35, 6
CALLS_IN_A_TURN, PAIRS_IN_A_ROUND, TRIMMED_SHARE = 10, 10, 0.2
CALL_AIM_MICROSECONDS, STEP_AIM = 3, 0.003

Init = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint64, ctypes.POINTER(ctypes.c_int), ctypes.c_void_p,
                        ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
table = ctypes.cast(ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"]).ncclProfiler_v5, ctypes.POINTER(ctypes.c_void_p))
real_init, masks = Init(table[1]), []


@Init
def init_and_keep_mask(*arguments):
    masks.append(arguments[2])
    return real_init(*arguments)


def trimmed_mean(values):
    """With its standard error, by Tukey and McLaughlin. A shared card's time slices give long tails."""
    cut = int(TRIMMED_SHARE * len(values))
    kept = sorted(values)[cut:len(values) - cut]
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    return statistics.fmean(kept), spread / (1 - 2 * TRIMMED_SHARE) / len(values) ** 0.5


def have_all_time_left(end):
    dist.all_reduce(late := torch.tensor([float(time.time() > end)], device="cuda"))
    return late.item() == 0


def compare(turn, seconds):
    """The seconds of a turn without events; what they add, and its error; and the number of pairs."""
    order, pairs = random.Random(1), []
    for _ in range(PAIRS_IN_A_ROUND):  # to warm up
        turn()
    end = time.time() + seconds
    while have_all_time_left(end):
        for _ in range(PAIRS_IN_A_ROUND):
            times = {}
            for mask in order.sample([0, events], 2):
                masks[0][0] = mask
                times[mask] = turn()
                torch.cuda.synchronize()
            pairs.append((times[0], times[events] - times[0]))
        fault.stepped()
    return statistics.median(plain for plain, _ in pairs), *trimmed_mean([added for _, added in pairs]), len(pairs)


def queue_calls():
    """The median call, since the first after a wait is several times slower."""
    times = []
    for _ in range(CALLS_IN_A_TURN):
        began = time.perf_counter()
        dist.all_reduce(batch)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def train():
    model(batch).sum().backward()
    optimizer.step()
    optimizer.zero_grad()


def cpu_bound_step():
    """Only the CPU's part: on a shared card, the wait for the other rank's time slice would hide the cost."""
    began = time.perf_counter()
    train()
    return time.perf_counter() - began


def gpu_bound_step():
    began = time.perf_counter()
    for _ in range(10):
        square @ square
    train()
    torch.cuda.synchronize()
    return time.perf_counter() - began


table[1] = ctypes.cast(init_and_keep_mask, ctypes.c_void_p)
dist.init_process_group("nccl", rank=fault.RANK, world_size=fault.WORLD)
layers = [torch.nn.Linear(64, 64) for _ in range(48)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda(), bucket_cap_mb=0.25)
optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-6), torch.zeros(8, 64, device="cuda")
square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
events = masks[0][0]
assert events != 0, "the plugin asks for no events"
train()  # starts NCCL's threads, which keep every core
# Collecting garbage, waking autograd's thread and changing cores each vary by more than the plugin costs.
gc.disable()
torch.autograd.set_multithreading_enabled(False)
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[-1 - fault.RANK * len(cores) // fault.WORLD]})

plain, added, error, count = compare(queue_calls, CALL_SECONDS)
fault.report(f"a call of {1e6 * plain:.1f} us gains {1e6 * added:.2f} +- {1e6 * error:.2f} us in {count} pairs "
             f"(the aim is {CALL_AIM_MICROSECONDS})")
for name, step, seconds in (("CPU", cpu_bound_step, CPU_BOUND_SECONDS), ("GPU", gpu_bound_step, GPU_BOUND_SECONDS)):
    plain, added, error, count = compare(step, seconds)
    fault.report(f"a {name}-bound step of {1e3 * plain:.1f} ms gains {added / plain:.2%} +- {error / plain:.2%} in {count} pairs "
                 f"(the aim is {STEP_AIM:.1%})")
dist.destroy_process_group()
