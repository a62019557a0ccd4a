#!/usr/bin/python3
"""Counts the bytes that whichrank reads when all nodes of a job fail at once, for 8 nodes and for 64.
Exits 1 if the larger job reads more than 12 times as much, or if either gets anything but one verdict.

usage: many_nodes.py    from the project's root
"""
import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WHICHRANK = Path(os.environ.get("BIN", "build/bin"), "whichrank").resolve()
LOGS = Path("tests/recordings/jobs/oom/input").resolve()
MOST_RATIO = 12
PR_SET_CHILD_SUBREAPER = 36


def bytes_read(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


def watchers_in(folder):
    """The pids of those that have found their leader. A member's file is HOST.PID.member."""
    return [int(file.suffixes[-2][1:]) for file in folder.glob("*.member")
            if re.search('"run":"[^"]', file.read_text())]


def measure(nodes, work):
    """Returns the bytes that the watchers read from the failure on."""
    folder, go = work / "folder", work / "go"
    logs = [LOGS / f"trainer-{2 if node == nodes - 1 else 0}.log" for node in range(nodes)]
    os.mkfifo(go)
    gate = os.open(go, os.O_RDWR)
    with open(work / "said", "a") as said:
        # Its output goes to a pipe's relay, from which the watcher takes it without a read.
        members = [subprocess.Popen([WHICHRANK, "run", "--preflight=off", f"--folder={folder}", "--", "sh", "-c",
                                     f"read _ <{go}; cut -d' ' -f2- {log}; exit 1"],
                                    stdout=subprocess.DEVNULL, stderr=said)
                   for log in logs]
    while len(watchers := watchers_in(folder)) < nodes:
        time.sleep(0.5)
    time.sleep(2)
    before = sum(map(bytes_read, watchers))
    os.write(gate, b"\n" * nodes)
    for member in members:
        member.wait()
    after = 0
    for watcher in watchers:  # now ours, and not yet reaped
        os.waitid(os.P_PID, watcher, os.WEXITED | os.WNOWAIT)
        after += bytes_read(watcher)
        os.waitpid(watcher, 0)
    os.close(gate)
    verdicts = re.findall(r"^whichrank: (\w+): ", (work / "said").read_text(), re.MULTILINE)
    print(f"{nodes} nodes: {after - before:,} bytes read; verdicts: {verdicts}")
    return after - before, verdicts


def main():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    results = []
    for nodes in (8, 64):
        with tempfile.TemporaryDirectory() as work:
            results.append(measure(nodes, Path(work)))
    ratio = results[1][0] / results[0][0]
    print(f"ratio: {ratio:.1f}, of at most {MOST_RATIO}")
    return 0 if ratio <= MOST_RATIO and all(verdicts == ["GpuOutOfMemory"] for _, verdicts in results) else 1


if __name__ == "__main__":
    sys.exit(main())
