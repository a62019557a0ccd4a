"""A plain DDP loop. FAULT: a function of ways.py, or a name below.

READS_LOSS: "all" ranks call loss.item() in each step, or only "first". MATMULS makes the step GPU-bound. SPAWN uses mp.spawn.
"""
import os
import random
import time

import torch
import torch.distributed as dist
from tqdm import tqdm

import fault
import ways

MATMULS, READS_LOSS = int(os.environ.get("MATMULS", 0)), os.environ.get("READS_LOSS", "all")


class Decode(torch.autograd.Function):
    @staticmethod
    def forward(ctx, hidden, step):
        ctx.step = step
        return hidden.clone()

    @staticmethod
    def backward(ctx, gradient):
        if fault.strikes("backward", ctx.step):
            fault.read_from_dead_mount()
        return gradient, None


def seconds_of(step):
    if fault.FAULT == "varlen":
        return fault.STEP_SECONDS * random.uniform(0.5, 3)
    if fault.FAULT == "long-tail":  # a long document or video, now and then
        return 2.5 if random.Random(step * 7 + fault.RANK).random() < 0.04 else fault.STEP_SECONDS
    fault.strikes("slower", step)
    return fault.STEP_SECONDS * (1.3 if fault.has("slower") and step >= fault.AT else 1)


def pause(step):
    if fault.FAULT == "long-eval" and step == fault.AT:
        for _ in tqdm(range(60 if fault.RANK == 0 else 0), desc="Evaluating", disable=fault.RANK != 0):
            time.sleep(0.25)
        dist.barrier()
    if fault.FAULT == "second-checkpoint" and step in (12, fault.AT):
        if fault.strikes("second-checkpoint", step):
            fault.read_from_dead_mount()
        time.sleep(12 if fault.RANK == 0 else 0)
        dist.barrier()


def train(rank):
    fault.become(rank)
    fault.start_torch()
    torch.manual_seed(rank)
    if fault.strikes("before-ddp"):
        fault.read_from_dead_mount()
    if fault.FAULT == "triton_kernel":
        ways.triton_kernel(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)).to(fault.DEVICE)
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    square = torch.randn(8192, 8192, device=fault.DEVICE, dtype=torch.bfloat16) if MATMULS else None

    for step in range(fault.STEPS):
        time.sleep(seconds_of(step))
        for _ in range(MATMULS):
            square @ square
        if hasattr(ways, fault.FAULT) and fault.strikes(fault.FAULT, step):
            getattr(ways, fault.FAULT)()
        batch = torch.randn(8, 64, device=fault.DEVICE)
        loss = Decode.apply(model(batch), step).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if READS_LOSS == "all" or rank == 0:
            value = loss.item()
            if rank == 0:
                print(f"step {step} loss {value:.4f}", flush=True)
        fault.stepped()
        pause(step)

    if fault.strikes("at-exit"):
        fault.read_from_dead_mount()  # an upload that never ends
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if "SPAWN" in os.environ:
        torch.multiprocessing.spawn(train, nprocs=fault.WORLD)
    else:
        train(fault.RANK)
