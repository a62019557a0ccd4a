"""A small DDP job over Gloo, with one injected fault. Run it under torchrun.

FAULT is none, hang, pause, handled-then-kill, crash or crash-once; it strikes rank 1 at step 20. STEPS is the length.
"""
import datetime
import os
import signal
import time

import torch
import torch.distributed as dist

FAULT = os.environ.get("FAULT", "none")
STEPS = int(os.environ.get("STEPS", 40))
TIMEOUT = datetime.timedelta(seconds=float(os.environ.get("TIMEOUT", 120)))
FAULTY_STEP = 20


def load_batch(is_faulty):
    time.sleep(0.05)
    if is_faulty and FAULT == "hang":
        os.read(os.pipe()[0], 1)
    if is_faulty and (FAULT == "crash" or (FAULT == "crash-once" and not os.path.exists("crashed"))):
        open("crashed", "w").close()
        return {}["input_ids"]
    return torch.randn(8, 16)


def save_checkpoint():
    """Takes until the test lets it end, so that its length does not depend on the machine's speed."""
    while not os.path.exists("saved"):
        time.sleep(0.5)


def read_optional_setting():
    try:
        return {}["warmup"]
    except KeyError:
        import traceback
        traceback.print_exc()


def main():
    # A restarted worker must not read the addresses that its predecessors left in the launcher's store.
    store, rank, size = next(dist.rendezvous("env://"))
    store = dist.PrefixStore("restart-" + os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
    group = dist.new_group(timeout=TIMEOUT)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1), process_group=group)
    for step in range(STEPS):
        is_faulty = rank == 1 and step == FAULTY_STEP
        loss = model(load_batch(is_faulty)).square().mean()
        loss.backward()
        if is_faulty and FAULT == "pause":
            save_checkpoint()
        if is_faulty and FAULT == "handled-then-kill":
            read_optional_setting()
        if rank == 1 and step == 2 * FAULTY_STEP and FAULT == "handled-then-kill":
            os.kill(os.getpid(), signal.SIGKILL)
        dist.barrier(group)
        print(f"step {step} loss {loss.item():.4f}\n", end="", flush=True)
    dist.destroy_process_group()


main()
