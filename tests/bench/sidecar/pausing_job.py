"""One rank of a healthy job that falls silent as often as every silence is sampled. Only rank 0 prints.

It trains in turns. Between them rank 1 pauses until a file named go appears, and rank 0 waits in a collective.
Rank 1 writes each step's time to a file named steps.
"""
import os
import time
from pathlib import Path

import torch.distributed as dist
from training import Replica, batch, join

# With fewer than 17 printed steps between them, the sidecar takes silences for the job's rhythm and asks nothing.
# The first 13 s of a silence hold five samples, and later ones grow rarer.
TURN = ["printed"] * 17 + ["silent"] * 13 + ["printed"] * 17
WARM_UP = ["printed"] * 3
SIZES = {"gpu": ((128, 1024), 12), "python": ((1, 16), 120)}

rank, go = join(), Path("go")
shape, microbatches = SIZES[os.environ["BOUND_BY"]]
trainer = Replica(batch(*shape), microbatches)
for _ in range(2000):  # so that the flight recorder is full, and each dump as large as it gets
    dist.broadcast(trainer.inputs[0, 0], 0)
step = 0
with open("steps" if rank == 1 else os.devnull, "w", buffering=1) as record:
    for turn in range(10**6):
        for kind in TURN if turn else WARM_UP:
            began = time.perf_counter()
            trainer.step()
            step += 1
            print(turn, kind, time.perf_counter() - began, file=record)
            if rank == 0 and kind == "printed":
                print(f"step {step}", flush=True)
        if rank == 1:
            go.unlink(missing_ok=True)
            Path("warm").touch()
            while not go.exists():
                time.sleep(0.01)
