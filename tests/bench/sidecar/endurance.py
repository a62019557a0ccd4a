#!/usr/bin/env python3
"""Months of a sidecar's life in a minute: survived errors, rotations, and thousands of files. Exits 1 if a target is missed.

Needs `scripts/build` first. docs/benchmarks/sidecar.md has the method.
"""
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
sys.path.insert(0, str(ROOT / "tests" / "gpu" / "sidecar"))
from rig import SIDECAR, cpu_seconds, free_port, scrape, status_of  # noqa: E402

ROTATIONS, ERRORS_PER_FILE, ROTATIONS_PER_BURST = 5000, 20, 50
FEW_FILES, MANY_FILES, LINES_PER_FILE, ROUNDS = 500, 5000, 100, 3
MOST_MIB, MOST_RATIO, MOST_STOP_SECONDS = 24, 15, 2
PATIENCE_SECONDS = 120
FAILURE = (ROOT / "tests/recordings/jobs/stall/input/trainer-0.log").read_text()


class Sidecar:
    def __init__(self, folder, pattern):
        self.port = free_port()
        self.process = subprocess.Popen(
            [SIDECAR, f"--log={pattern}", "--ras-address=off", f"--metrics-address=127.0.0.1:{self.port}"],
            cwd=folder, env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def comes_to(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):  # not listening yet
                if condition(scrape(self.port)):
                    return True
            time.sleep(0.05)
        return False

    def await_lines(self, lines):
        if not self.comes_to(lambda metrics: metrics.get("log_lines_total") == lines):
            sys.exit(f"the sidecar read {scrape(self.port)['log_lines_total']:.0f} of {lines} lines")

    def open_files(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def seconds_to_stop(self):
        began = time.monotonic()
        self.process.terminate()
        if self.process.wait() != 0:
            sys.exit("the sidecar did not exit 0")
        return time.monotonic() - began


def survived_error(number):
    return (f"trainer-0:{1000 + number}:{1000 + number} [0] misc/socket.cc:49 NCCL WARN socketProgress: "
            f"Connection closed by remote peer client<{number % 65536}>\nstep {number} loss 0.5\n")


def long_life(folder):
    log = folder / "job.log"
    errors = 0
    with Sidecar(folder, log.name) as sidecar:
        sidecar.await_lines(0)
        for rotation in range(1, ROTATIONS + 1):
            log.write_text("".join(survived_error(errors + i) for i in range(ERRORS_PER_FILE)))
            errors += ERRORS_PER_FILE
            if rotation % ROTATIONS_PER_BURST == 0:
                sidecar.await_lines(2 * errors)
            log.rename(f"{log}.{rotation:05}")
        log.write_text(FAILURE)
        reported = sidecar.comes_to(lambda metrics: any('reason="CollectiveTimeout"' in name for name in metrics))
        print(f"{errors} survived errors, {ROTATIONS} rotations, then a timeout: {'reported' if reported else 'MISSED'}")
        time.sleep(40)
        before = cpu_seconds(sidecar.process.pid)
        time.sleep(20)
        idle = (cpu_seconds(sidecar.process.pid) - before) / 20
        peak = status_of(sidecar.process.pid)[1]
        print(f"Peak RSS {peak:.1f} MiB. A minute later: {sidecar.open_files()} descriptors, {idle:.2%} of a core")
    return reported and peak < MOST_MIB


def first_scan(folder, files):
    """Processor seconds without start-up, and peak MiB."""
    with Sidecar(folder, f"{files}/*.log") as sidecar:
        sidecar.await_lines(0)
        before = cpu_seconds(sidecar.process.pid)
        (folder / f"{files}.hidden").rename(folder / str(files))
        sidecar.await_lines(files * LINES_PER_FILE)
        result = cpu_seconds(sidecar.process.pid) - before, status_of(sidecar.process.pid)[1], sidecar.seconds_to_stop()
    (folder / str(files)).rename(folder / f"{files}.hidden")
    return result


def many_files(folder):
    runs = {FEW_FILES: [], MANY_FILES: []}
    for files in runs:
        (folder / f"{files}.hidden").mkdir()
        for rank in range(files):
            lines = (f"[rank{rank}]: step {step} loss 0.5\n" for step in range(LINES_PER_FILE))
            (folder / f"{files}.hidden/rank-{rank}.log").write_text("".join(lines))
    for _ in range(ROUNDS):
        for files, results in runs.items():
            results.append(first_scan(folder, files))
    cost = {}
    met = True
    for files, results in runs.items():
        seconds, peaks, stops = zip(*results)
        cost[files] = statistics.median(seconds)
        met &= max(peaks) < MOST_MIB and max(stops) < MOST_STOP_SECONDS
        print(f"{files} files: {cost[files]:.3f} s of CPU, peak RSS {max(peaks):.1f} MiB, exit {max(stops):.2f} s after SIGTERM")
    ratio = cost[MANY_FILES] / cost[FEW_FILES]
    print(f"Ten times the files cost {ratio:.1f} times the time")
    return met and ratio < MOST_RATIO


with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
    sys.exit(0 if all([many_files(Path(first)), long_life(Path(second))]) else 1)
