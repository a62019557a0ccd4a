"""Pairs of ranks swap a tensor: the even one sends first. FAULT: send-first (so does the odd one)."""
import time

import torch
import torch.distributed as dist

import fault

MEBIBYTES = 64  # more than NCCL and the sockets can buffer, so that a send needs its receive

fault.start_torch()
mine, theirs = (torch.ones(MEBIBYTES << 18, device=fault.DEVICE) for _ in range(2))
partner = fault.RANK ^ 1
for step in range(fault.STEPS):
    time.sleep(fault.STEP_SECONDS)
    if fault.strikes("send-first", step) or fault.has("send-first") and step > fault.AT or fault.RANK % 2 == 0:
        dist.send(mine, partner)
        dist.recv(theirs, partner)
    else:
        dist.recv(theirs, partner)
        dist.send(mine, partner)
    dist.all_reduce(loss := theirs[:64].mean())
    print(f"step {step} loss {loss.item():.4f}", flush=True)
    fault.stepped()
dist.barrier()
dist.destroy_process_group()
