"""Which fault a job has (FAULT), on which ranks (GUILTY), and when it began. The jobs are otherwise ordinary.

A line on which a guilty rank may rightly be said to stand ends in "# stuck".
"""
import os
import signal
import time
from datetime import timedelta

FAULT = os.environ.get("FAULT", "none")
GUILTY = [int(rank) for rank in os.environ.get("GUILTY", "1").split()]
AT, STEPS = int(os.environ.get("FAULT_STEP", 25)), int(os.environ.get("STEPS", 5000))
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", 0.1))  # stands for the work of a model of real size
TIMEOUT = timedelta(seconds=int(os.environ.get("TIMEOUT", 600)))
DEVICE = os.environ.get("DEVICE", "cuda")  # "cpu" tries a script out without a GPU
BACKEND = "nccl" if DEVICE == "cuda" else "gloo"
WORLD = int(os.environ["WORLD_SIZE"])


def become(rank):
    """NCCL lets ranks share one card if it takes them for different machines."""
    global RANK
    RANK = rank
    os.environ.update(NCCL_HOSTID=f"rank-{rank}", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1", GROUP_RANK=str(rank))


become(int(os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", 0))))


def mark(name):
    with open(os.path.join(os.environ["MARKS"], name), "a") as file:
        file.write(f"{time.time()}\n")


def stepped():
    if RANK == 0:
        mark("steps")


def report(text):
    """For the scenario's line of the results."""
    if RANK == 0:
        print(f"result: {text}", flush=True)


def has(kind):
    return FAULT == kind and RANK in GUILTY


def strikes(kind, step=AT):
    hit = has(kind) and step == AT
    if hit:
        mark("fault")
        signal.alarm(int(os.environ.get("LIFE", 0)))  # ends a hung job, so that no kernel spins for a minute
    return hit


def read_from_dead_mount():
    """Blocks in read(), as a read from a dead NFS server does."""
    reader, _writer = os.pipe()
    return os.read(reader, 1)  # stuck


def start_torch(backend=BACKEND):
    import torch
    import torch.distributed as dist
    eager = {"device_id": torch.device("cuda", 0)} if DEVICE == "cuda" else {}
    dist.init_process_group(backend, timeout=TIMEOUT, rank=RANK, world_size=WORLD, **eager)
