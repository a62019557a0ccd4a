"""One rank of a job that steps about once a second, with PyTorch's default timeout. Only rank 0 prints.

At step 8, rank 1 stops. It is frozen if FAULT is freeze, and otherwise sleeps in the kind of job that FAULT names.
"""
import os
import signal
import time
from pathlib import Path

from training import Replica, ScheduledStage, Shard, Stage, batch, join

TRAINERS = {"ddp": Replica, "freeze": Replica, "fsdp": Shard, "1f1b": ScheduledStage, "stage": Stage,
            "bare-stage": lambda inputs: Stage(inputs, learns=False)}

fault, rank = os.environ["FAULT"], join()
trainer = TRAINERS[fault](batch(8, 128))
for step in range(10**6):
    began = time.time()
    if rank == 1 and step == 8:
        Path("stalled_at").write_text(str(began))
        os.kill(os.getpid(), signal.SIGSTOP) if fault == "freeze" else time.sleep(1000)
    while time.time() < began + 0.9:  # stands for loading data, and holds the interpreter's lock
        pass
    trainer.step()
    if rank == 0:
        print(f"step {step} took {time.time() - began:.3f}", flush=True)
