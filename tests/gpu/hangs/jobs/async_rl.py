"""Asynchronous RL: ranks 0 to 2 train, while ranks 3 and 4 go on generating, tensor parallel. FAULT: read, kernel."""
import time

import torch
import torch.distributed as dist

import fault
import ways

fault.start_torch()
trainers, generators = dist.new_group([0, 1, 2]), dist.new_group([3, 4])
hidden = torch.zeros(4096, device=fault.DEVICE)
for step in range(fault.STEPS):
    time.sleep(fault.STEP_SECONDS)
    if fault.strikes("read", step):
        fault.read_from_dead_mount()
    if fault.strikes("kernel", step):
        ways.kernel()
    dist.all_reduce(hidden, group=trainers if fault.RANK < 3 else generators)
    loss = hidden[0].item()
    if fault.RANK == 0:
        print(f"step {step} loss {loss:.4f}", flush=True)
    fault.stepped()
dist.barrier()
dist.destroy_process_group()
