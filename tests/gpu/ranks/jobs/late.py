"""The rank in the first argument takes a tenth longer in each step, on its cpu or its gpu."""
import os
import sys
import time

from common import RANK, start_torch

STEP_SECONDS = 0.3
torch, dist, tensor = start_torch()
is_late, side = RANK == int(sys.argv[1]), sys.argv[2]
for step in range(65):
    time.sleep(STEP_SECONDS * (1.1 if is_late and side == "cpu" else 1))
    if is_late and side == "gpu":
        torch.cuda._sleep(int(2e9 * STEP_SECONDS * 0.15))
    dist.all_reduce(tensor)
    torch.cuda.synchronize()
    if RANK == 0:
        print(f"finished {step + 1}", flush=True)
os._exit(0)
