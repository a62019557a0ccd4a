#!/usr/bin/python3
"""Times 1 GB of each kind of output, bare and under `whichrank run`. Exits 1 if wrapping adds more than a second.

usage: output.py [ROUNDS]    from the project's root
"""
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WRAPPER = "build/bin/whichrank run --preflight=off --"
MOST_ADDED_SECONDS = 1
PART = 100_000_000  # the job prints it ten times
TRACEBACK = ('Traceback (most recent call last):\n  File "/work/train.py", line {0}, in load\n    return cache[key]\n'
             "KeyError: {0}\nstep {0} loss 0.5\n")
KINDS = {
    "steps": lambda i: f"step {i} loss 0.{i % 9973}\n",
    "bars": lambda i: f"\rEpoch 3: {i % 100}%|####      | {i}/90000000 [00:01<12:01, 3.10it/s]",
    "JSON lines": lambda i: json.dumps({"log": f"[rank{i % 8}]: step {i}\n", "stream": "stdout", "time": "2026-12-01T00:00:00Z"}) + "\n",
    "tracebacks": TRACEBACK.format,
}
DESTINATIONS = {"pipe": "| cat >/dev/null", "file": ">{folder}/out", "/dev/null": ">/dev/null"}


def seconds(command, folder):
    began = time.monotonic()
    subprocess.run(f"exec 2>{folder}/said; {command}", shell=True, check=False)  # not /dev/null, or nothing is read
    taken = time.monotonic() - began
    Path(folder, "out").unlink(missing_ok=True)
    return taken


def main():
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    worst = 0
    print(f"{'':24}{'bare':>8}{'added':>8}{'added, with exit 1':>20}")
    with tempfile.TemporaryDirectory() as folder:
        for kind, line in KINDS.items():
            with open(f"{folder}/part", "w") as part:
                for i in range(PART // len(line(10**6))):
                    part.write(line(10**6 + i))
            for name, destination in DESTINATIONS.items():
                # dd writes as a job does. cat would copy within the kernel.
                job = f"for i in 0 1 2 3 4 5 6 7 8 9; do dd if={folder}/part bs=64k status=none; done"
                commands = [f"{wrapper} sh -c '{job}; exit {code}' {destination.format(folder=folder)}"
                            for wrapper, code in (("", 0), (WRAPPER, 0), (WRAPPER, 1))]
                times = [[seconds(command, folder) for command in commands] for _ in range(rounds)]
                bare, wrapped, failed = map(statistics.median, zip(*times))
                worst = max(worst, wrapped - bare, failed - bare)
                print(f"{kind + ', ' + name:24}{bare:8.2f}{wrapped - bare:8.2f}{failed - bare:20.2f}", flush=True)
    return 1 if worst > MOST_ADDED_SECONDS else 0


if __name__ == "__main__":
    sys.exit(main())
