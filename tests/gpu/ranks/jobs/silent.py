"""PyTorch, printing nothing. The argument chooses the fault."""
import os
import re
import signal
import sys
import time

from common import STEPS, fails, pause, start_torch

kind = sys.argv[1]
if kind == "before-init" and fails():
    time.sleep(1000)  # stuck: before-init
torch, dist, tensor = start_torch("gloo" if kind == "gloo" else "nccl")
if kind == "before-first-call" and fails():
    time.sleep(1000)  # stuck: before-first-call


def reduce():
    dist.all_reduce(tensor)


if kind == "graph":
    reduce()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        reduce()
    reduce = graph.replay
if kind == "gloo":
    reduce = dist.barrier

for step in range(STEPS):
    if kind == "restart" and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and step == 15:
        raise RuntimeError("the first attempt ends here")
    if fails(step):
        if kind == "gil":
            re.match("(a+)+$", "a" * 99 + "b")  # stuck: gil
        elif kind == "frozen":
            os.kill(os.getpid(), signal.SIGSTOP)  # stuck: frozen
        elif kind == "crash":
            raise KeyError("text")
        elif kind == "mismatch":
            dist.broadcast(tensor, 0)  # stuck: mismatch
            tensor[0].item()
        elif kind == "wait":
            pass  # for someone to kill its node
        else:
            time.sleep(1000)  # stuck
    time.sleep(0.05)
    pause(step)
    reduce()
    tensor[0].item()
time.sleep(0.5)  # a rank that exits at once resets its sockets while its peers still read the last sum
os._exit(0)  # a process group with a captured graph cannot be destroyed
