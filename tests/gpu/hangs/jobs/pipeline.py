"""torch.distributed.pipelining with 1F1B, one stage on each rank. FAULT: forward, backward."""
import time

import torch
import torch.distributed as dist
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

import fault

MICROBATCHES, step = 4, -1


class Stage(torch.nn.Linear):
    def forward(self, hidden):
        time.sleep(fault.STEP_SECONDS / MICROBATCHES)
        if fault.strikes("forward", step):
            fault.read_from_dead_mount()
        hidden = super().forward(hidden).relu()
        if fault.strikes("backward", step):
            hidden.register_hook(lambda _: fault.read_from_dead_mount())
        return hidden


fault.start_torch()
device = torch.device(fault.DEVICE, 0) if fault.DEVICE == "cuda" else torch.device("cpu")
module = Stage(256, 256).to(device)
schedule = Schedule1F1B(PipelineStage(module, fault.RANK, fault.WORLD, device), MICROBATCHES, loss_fn=torch.nn.functional.mse_loss)
optimizer = torch.optim.AdamW(module.parameters())
for step in range(fault.STEPS):
    batch, losses = torch.randn(32, 256, device=device), []
    if fault.RANK == 0:
        schedule.step(batch)
    elif fault.RANK == fault.WORLD - 1:
        schedule.step(target=batch, losses=losses)
        print(f"step {step} loss {sum(losses).item():.4f}", flush=True)
    else:
        schedule.step()
    optimizer.step()
    optimizer.zero_grad()
    fault.stepped()
dist.barrier()
dist.destroy_process_group()
