"""What the jobs share. Each is healthy unless FAULT names a file, where rank 1 notes when its fault begins."""
import datetime
import os
import time

RANK, WORLD = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
FAULT_STEP = 40
STEPS = 1000 if "FAULT" in os.environ else 90
IS_CULPRIT = "FAULT" in os.environ and RANK == 1


def fails(step=FAULT_STEP):
    if not IS_CULPRIT or step != FAULT_STEP:
        return False
    with open(os.environ["FAULT"], "w") as note:
        note.write(str(time.time()))
    return True


def pause(step):
    """Three checkpoints by rank 0, and an evaluation by all."""
    if "FAULT" not in os.environ and (step == 60 or (RANK == 0 and step in (25, 50, 75))):
        time.sleep(3)


def start_torch(backend="nccl"):
    import torch
    import torch.distributed as dist
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    if attempt == "0":
        seconds = os.environ.get("TIMEOUT")
        dist.init_process_group(backend, timeout=seconds and datetime.timedelta(seconds=int(seconds)))
    else:  # torchrun's store still holds the first attempt's addresses
        store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        dist.init_process_group(backend, store=dist.PrefixStore(attempt, store), rank=RANK, world_size=WORLD)
    return torch, dist, torch.ones(1024, device="cuda" if backend == "nccl" else "cpu")
