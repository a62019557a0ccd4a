"""Context parallelism: keys and values go round a ring while each rank attends to the block that it has. FAULT: read, kernel."""
import time

import torch
import torch.distributed as dist

import fault
import ways


def attend(queries, block, step=None):
    time.sleep(fault.STEP_SECONDS / fault.WORLD)
    if fault.strikes("read", step):
        fault.read_from_dead_mount()
    if fault.strikes("kernel", step):
        ways.kernel()
    return (queries @ block[0].T).softmax(-1) @ block[1]


fault.start_torch()
following, preceding = (fault.RANK + 1) % fault.WORLD, (fault.RANK - 1) % fault.WORLD
for step in range(fault.STEPS):
    queries, block = torch.randn(256, 64, device=fault.DEVICE), torch.randn(2, 256, 64, device=fault.DEVICE)
    output = torch.zeros_like(queries)
    for turn in range(fault.WORLD - 1):
        arriving = torch.empty_like(block)
        requests = dist.batch_isend_irecv([dist.P2POp(dist.isend, block, following), dist.P2POp(dist.irecv, arriving, preceding)])
        output += attend(queries, block, step if turn == 0 else None)
        for request in requests:
            request.wait()
        block = arriving
    output += attend(queries, block)
    dist.all_reduce(loss := output.square().mean())
    print(f"step {step} loss {loss.item():.4f}", flush=True)
    fault.stepped()
dist.barrier()
dist.destroy_process_group()
