#!/usr/bin/env python3
"""Runs each job of jobs/ under `whichrank run`, through a pipe, with its ranks sharing one GPU.

usage: test.py [PATTERN...]    the cases whose names match; times are printed, and never asserted
"""
import contextlib
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

JOBS = Path(__file__).resolve().parent / "jobs"
WHICHRANK = Path(os.environ.get("BIN", "build/bin")).resolve() / "whichrank"
LONGEST_RUN = 70
STEPPING = ["trainer.py", "lightning_log.py", "uneven.py", "silent.py sleep", "jax_sum.py", "server.py", "silent.py graph",
            "silent.py gil", "silent.py frozen", "silent.py gloo", "silent.py restart"]
STARTING = ["silent.py before-init", "silent.py before-first-call"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def kill_tree(pid):
    import psutil  # a machine that only skips this test may lack it
    family = [psutil.Process(pid)]
    for process in family + family[0].children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class Run:
    """Runs until a line matches `until`, or the job ends."""

    def __init__(self, job, until=None, flags=(), ranks=3, fault=False, **settings):
        script, *arguments = job.split()
        self.lines, self.found_at = [], None
        with tempfile.TemporaryDirectory() as folder:
            note = Path(folder, "fault")
            env = dict(os.environ, **settings, NCCL_SOCKET_IFNAME="lo", SPARE_PORT=free_port(),
                       XLA_PYTHON_CLIENT_PREALLOCATE="false", **({"FAULT": str(note)} if fault else {}))
            restarts = ["--max-restarts=1"] if "restart" in arguments else []
            command = [WHICHRANK, "run", *flags, "--", "torchrun", f"--nproc-per-node={ranks}", f"--master-port={free_port()}",
                       *restarts, "--no-python", JOBS / "as-own-node", JOBS / script, *arguments]
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                       text=True, errors="replace")
            timer = threading.Timer(LONGEST_RUN, kill_tree, [process.pid])
            timer.start()
            for line in process.stdout:
                self.lines.append(line.rstrip())
                if until and re.search(until, line) and (not fault or note.exists()):
                    self.found_at = time.time()
                    kill_tree(process.pid)
                    break
            timer.cancel()
            self.status = process.wait()
            self.delay = self.found_at - float(note.read_text()) if fault and self.found_at else None

    def said(self):
        return [line[line.index("whichrank: "):] for line in self.lines if "whichrank: " in line]

    def report(self, is_right, figure=""):
        return is_right, "\n    ".join([figure, *(self.said() if is_right else self.said() + [line[:400] for line in self.lines[-25:]])])


def stuck_line(job):
    script, *arguments = job.split()
    lines = (JOBS / script).read_text().splitlines()
    for mark in [f"# stuck: {argument}" for argument in arguments] + ["# stuck"]:
        for number, line in enumerate(lines, 1):
            if line.endswith(mark):
                return re.escape(f"({script}:{number})")
    raise LookupError(job)


def hang(job, delays):
    run = Run(job, rf"whichrank: \w+: Rank 1\b[^;]*{stuck_line(job)}", fault=True)
    blames_victim = any(re.search(r"(Collective\w+|Pause): Rank [02]", line) for line in run.said()[-2:])
    if run.delay is None or blames_victim:
        return run.report(False)
    delays.append(run.delay)
    return run.report(True, f"{run.delay:.1f} s")


def twin(job):
    """No pause of these jobs lasts for 10 s, but the server is idle for 35."""
    run = Run(job, flags=["--alarm-seconds=10"])
    return run.report(run.status == 0 and not re.search("stood still|Straggler", " ".join(run.said())))


def late(rank, algorithm, side="cpu", plugin="calls"):
    run = Run(f"late.py {rank} {side}", "Straggler", [f"--nccl-plugin={plugin}"], NCCL_ALGO=f"allreduce:{algorithm}")
    steps = sum(line.startswith("finished") for line in run.lines)
    if rank < 0:
        return run.report(run.status == 0 and not run.found_at)
    wanted = f"Straggler: Rank {rank} " + (f".*Its {side.upper()} (side )?is late" if plugin == "kernels" else "")
    return run.report(steps <= 60 and bool(re.search(wanted, run.lines[-1])), f"after {steps} steps")


def main():
    probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    if subprocess.run(probe, capture_output=True, check=False).returncode != 0:
        print("SKIPPED: this test needs a GPU, PyTorch, JAX, Transformers, Accelerate and Lightning")
        return 77
    delays = []
    hangs = {f"hang {job}": (hang, job, delays if job in STEPPING else []) for job in STEPPING + STARTING}
    twins = {f"twin {job}": (twin, job) for job in STEPPING if not re.search("gil|frozen", job)}
    stragglers = {f"late {rank} {algorithm}": (late, rank, algorithm) for algorithm in ("Ring", "Tree") for rank in (-1, 0, 1, 2)}
    alone = {f"side {side}": (late, 1, "Ring", side, "kernels") for side in ("cpu", "gpu")}
    failures = 0
    # Ranks that share a card wait for each other's time slices, which would hide a straggler among many jobs.
    for cases, at_once in ((hangs, 4), (twins, 4), (stragglers, 2), (alone, 1)):
        chosen = [name for name in cases if re.search("|".join(sys.argv[1:]), name)]
        with ThreadPoolExecutor(at_once) as pool:
            results = [pool.submit(*cases[name]) for name in chosen]
            for name, result in zip(chosen, results):
                is_right, text = result.result()
                failures += not is_right
                print("ok:" if is_right else "FAILED:", name, text, flush=True)
    if delays:
        print(f"{len(delays)} hangs were named after a median of {statistics.median(delays):.1f} s, at worst {max(delays):.1f} s")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
