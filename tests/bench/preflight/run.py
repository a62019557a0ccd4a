#!/usr/bin/env python3
"""Times the preflight on this machine's GPU, against the least that its work can cost and against PyTorch."""

import argparse
import collections
import importlib.util
import json
import pathlib
import statistics
import subprocess
import sys
import time
from typing import Any

ALL_REDUCE = """\
import torch, torch.distributed as d; d.init_process_group("nccl", store=d.HashStore(), rank=0, world_size=1)
x = torch.ones(1, device="cuda"); d.all_reduce(x); assert x.item() == 1; d.destroy_process_group()"""
RATIOS = [("quick", "floor ipc"), ("standard", "floor ipc"), ("standard", "floor sweep"), ("PyTorch", "standard")]


def timed(command: list[str]) -> tuple[float, str]:
    """Until the process has ended and its output is closed."""
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done.stdout


def figures_of(report: dict[str, Any]) -> dict[str, float]:
    checks = {check["id"]: check for check in report["checks"]}
    for name in ("gpu-ipc", "gpu-memory", "gpu-compute"):
        if checks[name]["status"] != "pass":
            sys.exit(f"{name} did not pass: {checks[name]['summary']}")
    steps = {step["task"]: step for check in checks.values() for step in check.get("details", {}).get("steps", [])}
    gpu, memory = checks["gpu-ipc"]["details"]["gpus"][0], steps["memory"]
    figures = {f"step {task}, ms": 1e3 * step["seconds"] for task, step in steps.items()}
    figures["memory tested, % of the card's"] = 100 * memory["bytes"] / gpu["total_bytes"]
    figures["peak bandwidth, GB/s"] = gpu["peak_bytes_per_second"] / 1e9
    for kind, key in (("both", ""), ("writing", "write_"), ("verifying", "read_")):
        figures[f"{kind}, % of peak"] = 100 * memory[f"{key}bytes_per_second"] / gpu["peak_bytes_per_second"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=pathlib.Path, default=pathlib.Path("build"))
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--pytorch-runs", type=int, default=5)
    parser.add_argument("--pause", type=float, default=0.7, help="seconds of rest before each command")
    options = parser.parse_args()

    floor = str(options.build / "tests/bench/preflight/floor")
    preflight = [str(options.build / "bin/whichrank-preflight"), "--output", "json", "--level"]
    commands = {"floor ipc": [floor, "ipc"], "quick": [*preflight, "quick"],
                "floor sweep": [floor, "sweep"], "standard": [*preflight, "standard"]}
    if options.pytorch_runs and importlib.util.find_spec("torch"):
        commands["PyTorch"] = [sys.executable, "-c", ALL_REDUCE]

    # The commands take turns, so that drift falls on all alike. Round 0 warms the page cache and is not counted.
    seconds: dict[str, list[float]] = collections.defaultdict(list)
    figures: dict[str, list[float]] = collections.defaultdict(list)
    for round_number in range(options.runs + 1):
        for name, command in commands.items():
            if name == "PyTorch" and round_number > options.pytorch_runs:
                continue
            # The driver wipes freed memory in the background, and whatever starts next would pay for it.
            time.sleep(options.pause)
            elapsed, output = timed(command)
            if round_number == 0:
                continue
            seconds[name].append(elapsed)
            for key, value in figures_of(json.loads(output)).items() if name == "standard" else ():
                figures[key].append(value)

    print(timed(["nvidia-smi", "--query-gpu=name,driver_version,persistence_mode", "--format=csv,noheader"])[1].strip())
    medians = {name: statistics.median(values) for name, values in seconds.items()}
    for name, values in seconds.items():
        print(f"{name:<36} {medians[name]:8.3f} s  ({min(values):.3f} to {max(values):.3f}, {len(values)} runs)")
    for over, under in RATIOS:
        if over in medians:
            print(f"{over + ' / ' + under:<36} {medians[over] / medians[under]:8.2f}")
    for name, values in figures.items():
        print(f"{name:<36} {statistics.median(values):8.1f}")


if __name__ == "__main__":
    main()
