"""One rank of a job that steps about once a second, with PyTorch's default timeout. Only rank 0 prints.

FAULT is sleep, freeze or stage (a pipeline's), on rank 1 at step 8; or pauses, of rank 1 every 34 steps.
"""
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist
from work import work

PAUSE_EVERY = 34  # the sidecar has just forgotten the last pause, so it samples every one as early as it can
PAUSE_SECONDS = (12, 45, 20)
fault, rank, world = os.environ["FAULT"], int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def misbehave(step):
    if fault == "pauses":
        if step % PAUSE_EVERY == PAUSE_EVERY - 1:
            time.sleep(PAUSE_SECONDS[step // PAUSE_EVERY % len(PAUSE_SECONDS)])
    elif step == 8:
        Path("stalled_at").write_text(str(time.time()))
        os.kill(os.getpid(), signal.SIGSTOP) if fault == "freeze" else time.sleep(1000)


def pass_down_the_pipeline(activations):
    for source, target in ((rank - 1, rank + 1), (rank + 1, rank - 1)):
        if 0 <= source < world:
            dist.recv(activations, source)
        torch.cuda.synchronize()
        if 0 <= target < world:
            dist.send(activations, target)


torch.cuda.set_device(0)
dist.init_process_group("nccl")
gradients = torch.zeros(4096, device="cuda")
for step in range(10**6):
    began = time.time()
    if rank == 1:
        misbehave(step)
    work(int(os.environ["ROUNDS"]))
    if fault == "stage":
        pass_down_the_pipeline(gradients)
    for _ in range(8):
        dist.all_reduce(gradients)
    torch.cuda.synchronize()
    if rank == 0:
        paused = fault == "pauses" and step % PAUSE_EVERY == PAUSE_EVERY - 1
        print(f"step {step} took {time.time() - began:.6f}{' paused' if paused else ''}", flush=True)
