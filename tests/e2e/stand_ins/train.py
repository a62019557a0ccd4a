"""The trainer of the image localhost/train:test: one rank, which takes a step each second.

RANK, NNODES and MASTER_ADDR are as for PyTorch. The other variables:
  STEPS    how many steps it takes
  HANG_AT  the step at which rank 1 blocks in load_batch; any rank does so after SIGUSR1
  NAN_AT   the step from which its loss is NaN
  SILENT   it prints nothing
  FAIL_AT  the step at which it raises an exception; it also does so after SIGUSR2
  SERVE    the steps are a server's warm-up; then rank 0 waits for a request, and the others for its broadcast
"""
import os
import queue
import signal
import sys
import time

sys.path.append("/usr/lib/python3/site-packages")
import torch.distributed.distributed_c10d as dist  # noqa: E402


def number(name, default=0):
    return int(os.environ.get(name, default))


def stop_as_torchrun_does(*_):
    raise dist.SignalException(f"Process {os.getpid()} got signal: 15")


def load_batch(step):
    time.sleep(1)
    if signal.SIGUSR2 in signals or step == number("FAIL_AT"):
        raise ValueError("expected 3 channels, got 4")
    if signal.SIGUSR1 in signals or (step == number("HANG_AT") and rank == 1):
        os.read(os.pipe()[0], 1)


def next_request():
    return queue.Queue().get()


rank = number("RANK")
signals = set()
for each in signal.SIGUSR1, signal.SIGUSR2:
    signal.signal(each, lambda received, _: signals.add(received))
signal.signal(signal.SIGTERM, stop_as_torchrun_does)
dist.init_process_group(rank, number("NNODES", 1), os.environ.get("MASTER_ADDR"))
for step in range(1, number("STEPS", 10**6) + 1):
    load_batch(step)
    dist.all_reduce()
    if rank == 0 and not number("SERVE") and not number("SILENT"):
        loss = float("nan") if 0 < number("NAN_AT") <= step else 1 / step
        print(f"step {step} loss {loss:.4f}", flush=True)
if number("SERVE"):
    print("INFO: Application startup complete.", flush=True)
    if rank == 0:
        next_request()
    dist.broadcast()
