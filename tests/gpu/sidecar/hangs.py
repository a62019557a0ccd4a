#!/usr/bin/env python3
"""Each kind of hang in a real job is named, long before its timeout. Prints how soon, and asserts no speed.

usage: hangs.py [RUNS [FAULT...]]    runs of each case, side by side; one by default
"""
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import Pod, skip_without_gpu

JOB = Path(__file__).resolve().with_name("hanging_job.py")


def seconds_to_name(fault):
    with Pod(JOB, 3, ["--ras=after-failure"], FAULT=fault) as pod:
        deadline = time.time() + 60
        named = {}
        while "with the line of code" not in named:
            assert pod.is_alive(), "the job died"
            assert time.time() < deadline, "no diagnosis"
            time.sleep(0.02)
            said = pod.read("out")
            verdicts = [line for line in said.splitlines() if line.startswith("CollectiveStalled")]
            blamed = {line.split()[2] for line in verdicts if line.split()[1] == "Rank" and "single out" not in line}
            assert blamed <= {"1"}, "a victim was blamed"
            if blamed and pod.read("stalled_at"):
                elapsed = time.time() - float(pod.read("stalled_at"))
                named.setdefault("named", elapsed)
                if "training.py:" in said:
                    named["with the line of code"] = elapsed
        times = ", ".join(f"{what} after {seconds:.1f} s" for what, seconds in named.items())
        step = [line for line in pod.read("job.log").splitlines() if line.startswith("step 7 ")]
        return f"{fault}: {times}; {step[0]}; sidecar {pod.footprint()}", said


if __name__ == "__main__":
    skip_without_gpu()
    runs = int(sys.argv[1]) if sys.argv[1:] else 1
    for kind in sys.argv[2:] or ("ddp", "fsdp", "freeze", "1f1b", "stage", "bare-stage"):
        with ThreadPoolExecutor(runs) as pool:
            figures, outputs = zip(*pool.map(seconds_to_name, [kind] * runs))
        print(*figures, outputs[0], sep="\n", flush=True)
