"""Stands in for a pod's ranks. It prints steps, and answers requests on its pipes with a recording's dumps.

usage: replay_job.py RECORDING RANKS
Files in the working folder steer it:
  stall    print no more steps
  frozen   the rank named in it does not look into its pipe
  source   answer with this recording's dumps instead
  worked   the dumps show calls right up to the first request
"""
import os
import pickle
import sys
import time
from pathlib import Path


def setting(name, fallback=""):
    return Path(name).read_text().strip() if Path(name).exists() else fallback


def with_calls_at(dump, time_ns):
    trace = pickle.loads(dump)
    for entry in trace["entries"]:
        entry["time_created_ns"] = time_ns
    return pickle.dumps(trace, protocol=2)


pipes = {}
for rank in range(int(sys.argv[2])):
    path = f"{os.environ['TORCH_NCCL_DEBUG_INFO_PIPE_FILE']}{rank}.pipe"
    os.mkfifo(path, 0o666)
    pipes[rank] = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

step = 0
first_asked_ns = None
while True:
    if not Path("stall").exists():
        print(f"step {step} loss 0.5", flush=True)
        step += 1
    for rank, pipe in pipes.items():
        try:
            asked = setting("frozen") != str(rank) and os.read(pipe, 128)
        except BlockingIOError:
            continue
        if asked:
            print(f"[rank{rank}]:[E1225 07:53:41.719805491 ProcessGroupNCCL.cpp:1628] [PG ID 0 PG GUID 0 Rank {rank}] "
                  "ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1", flush=True)
            first_asked_ns = first_asked_ns or time.time_ns()
            dump = Path(f"{setting('source', sys.argv[1])}/input/trace_{rank}").read_bytes()
            if Path("worked").exists():
                dump = with_calls_at(dump, first_asked_ns)
            Path(f"{os.environ['TORCH_FR_DUMP_TEMP_FILE']}{rank}").write_bytes(dump)
    time.sleep(0.3)
