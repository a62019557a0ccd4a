#!/usr/bin/env python3
"""Each kind of hang in a real job is named, long before its timeout. Prints how soon, and asserts no speed."""
import time

from rig import Pod, skip_without_gpu
from work import rounds_for


def seconds_to_name(fault, ras, rounds):
    with Pod(fault, 3, rounds, [f"--ras={ras}"]) as pod:
        deadline = time.time() + 90
        named = {}
        while "with the line of code" not in named:
            assert pod.is_alive(), "the job died"
            assert time.time() < deadline, "no diagnosis"
            time.sleep(0.02)
            verdicts = [line for line in pod.read("out").splitlines() if line.startswith("CollectiveStalled")]
            blamed = {line.split()[2] for line in verdicts if line.split()[1] == "Rank" and "single out" not in line}
            assert blamed <= {"1"}, "a victim was blamed"
            if blamed and pod.read("stalled_at"):
                elapsed = time.time() - float(pod.read("stalled_at"))
                named.setdefault("named", elapsed)
                if "steady_job.py:" in pod.read("out"):
                    named["with the line of code"] = elapsed
        times = ", ".join(f"{what} after {seconds:.1f} s" for what, seconds in named.items())
        step = [line for line in pod.read("job.log").splitlines() if line.startswith("step 7 ")]
        print(f"{fault}, RAS {ras}: {times}; {step[0]}; sidecar {pod.footprint()}", *verdicts, sep="\n    ", flush=True)


if __name__ == "__main__":
    skip_without_gpu()
    work = rounds_for(0.9)
    for kind in ("freeze", "stage", "sleep"):
        for policy in ("after-silence", "after-failure"):
            seconds_to_name(kind, policy, work)
