#!/usr/bin/env python3
"""Records real NCCL jobs for tests/recordings/replays, and checks that each replays to the events of its live run.

usage: record.py FOLDER [PATTERN...]
"""
import gzip
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test import JOBS, WHICHRANK, free_port, kill_tree

LONGEST_JOB = 150
# The job, and how it is run. `stop_after` is the time from its fault to its SIGTERM.
CASES = {
    "nccl-checkpoints": ("silent.py sleep", {"fault": False}),
    "nccl-hang-then-timeout": ("silent.py sleep", {"TIMEOUT": "15"}),
    "nccl-hang-then-stop": ("trainer.py", {"stop_after": 14}),
    "nccl-frozen": ("silent.py frozen", {"stop_after": 14}),
    "nccl-mismatch": ("silent.py mismatch", {"TIMEOUT": "15"}),
    "nccl-crash": ("silent.py crash", {}),
    "nccl-restart": ("silent.py restart", {"fault": False, "torchrun": ["--max-restarts=1"]}),
    "nccl-idle-server": ("server.py", {"fault": False}),
    "nccl-node-freezes": ("silent.py wait", {"nodes": 2, "stop_after": 20}),
}


def signal_tree(pid, name):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            signal_tree(int(child), name)
    subprocess.run(["kill", f"-{name}", str(pid)], check=False)


def run_job(folder, job, fault=True, stop_after=None, nodes=1, torchrun=(), **settings):
    script, *arguments = job.split()
    note = folder / "fault"
    env = dict(os.environ, **settings, NCCL_SOCKET_IFNAME="lo", SPARE_PORT=free_port(), **({"FAULT": note} if fault else {}))
    flags = ["--preflight=off", "--alarm-seconds=10", "--record=recording", "--events=events"]
    layout = [f"--nnodes={nodes}", f"--nproc-per-node={3 if nodes == 1 else 1}", f"--master-port={free_port()}"]
    launchers = []
    for node in range(nodes):
        with open(folder / f"{node}.log", "w") as log:
            launchers.append(subprocess.Popen(
                [WHICHRANK, "run", *flags, *(["--folder=shared"] if nodes > 1 else []), "--", "torchrun", *layout,
                 f"--node-rank={node}", *torchrun, "--no-python", JOBS / "as-own-node", JOBS / script, *arguments],
                cwd=folder, env=env, stdout=log, stderr=log))
        time.sleep(1)
    if stop_after:
        while not note.exists() and launchers[0].poll() is None:
            time.sleep(0.1)
        # A node that loses power closes no socket, so its processes are stopped and not killed.
        for launcher in launchers[1:]:
            signal_tree(launcher.pid, "STOP")
        time.sleep(stop_after)
        launchers[0].terminate()
    try:
        launchers[0].wait(LONGEST_JOB)
    finally:
        for launcher in launchers:
            if launcher.poll() is None:
                kill_tree(launcher.pid)


def record(name, output):
    job, how = CASES[name]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run_job(folder, job, **how)
        subprocess.run([WHICHRANK, "diagnose", "recording", "--events=replayed"], cwd=folder, capture_output=True, check=False)
        is_equal = (folder / "events").read_text() == (folder / "replayed").read_text()
        # The checkout's path is nobody's business.
        text = (folder / "recording").read_text().replace(str(JOBS), "/jobs")
        (output / f"{name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        log = (folder / "0.log").read_text(errors="replace")
        (output / f"{name}.log").write_text(log)
        said = re.findall("whichrank: (.*)", log)
        print("ok:" if is_equal else "FAILED, the replay differs:", name, *said, sep="\n    ", flush=True)
        return is_equal


def main():
    output = Path(sys.argv[1])
    names = [name for name in CASES if re.search("|".join(sys.argv[2:]), name)]
    with ThreadPoolExecutor(5) as pool:
        return int(not all(list(pool.map(record, names, [output] * len(names)))))


if __name__ == "__main__":
    sys.exit(main())
