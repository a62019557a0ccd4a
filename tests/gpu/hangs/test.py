#!/usr/bin/env python3
"""Runs jobs as users write them under `whichrank run`, with their ranks sharing one GPU, and scores its events.

It needs PyTorch, CuPy, mpi4py, uvloop, aiohttp, psutil, tqdm, nvcc, mpirun and uv. The plugin-* scenarios measure the
plugin's cost and try its safety, and run only when asked for. These variables change a run:

  OUT, NAME       the results, outputs and recordings go into $OUT/$NAME.tar.gz
  SECONDS_IN_ALL  when it stops, and writes what it has (420)
  PLACES          how many ranks may run at once (20)
  NCCL_LIBRARY    the libnccl.so.2 of call-*, ok-call-* and plugin-abort
  DEVICE=cpu      tries PyTorch's scenarios under Gloo
"""
import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from scenarios import SCENARIOS
from score import UNSCORED, WHICHRANK, expectation, print_score, print_totals, score

REPLAYS = Path(__file__).resolve().parents[2] / "recordings/replays"


def has_gpu():
    return bool(shutil.which("nvidia-smi")) and subprocess.run(["nvidia-smi", "-L"], capture_output=True, check=False).returncode == 0


def recorded_runs(archives, names):
    """Yields each one's name, its entry of results.json, and its gzipped recording."""
    for path in archives:
        with tarfile.open(path) as archive:
            files = {member.name: archive.extractfile(member).read() for member in archive}
        for name, run in json.loads(files["results.json"]).items():
            if name in names and run["result"] in UNSCORED:
                print(f"{name} is left out: {run['result']}")
            elif name in names:
                yield name, run, files[f"{name}.jsonl.gz"]


def replay(archives, names):
    """The lines of the live run are left out, since a replay gives only events. Of two runs of a scenario, the later counts."""
    scores = {}
    for name, run, recording in recorded_runs(archives, names):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "recording.jsonl.gz").write_bytes(recording)
            subprocess.run([WHICHRANK, "diagnose", "recording.jsonl.gz", "--events=events"], cwd=folder, capture_output=True, check=False)
            events = [json.loads(line) for line in Path(folder, "events").read_text().splitlines()]
        if not events:
            sys.exit(f"{name}: the replay gave no events")
        scores[name] = score(SCENARIOS[name], run | {"events": events, "said": []})
        print_score(name, scores[name])
    return scores


def keep(archives, names):
    for name, run, recording in recorded_runs(archives, [name for name in names if SCENARIOS[name].expect != "works"]):
        stem = f"hangs-{name}" + (f"-nccl-{run['nccl']}" if run["nccl"] else "")
        (REPLAYS / f"{stem}.jsonl.gz").write_bytes(recording)
        fields = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in expectation(name, run).items())
        (REPLAYS / f"{stem}.expected.json").write_text("{\n" + ",\n".join(fields) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["(?!plugin-).*"], help="the scenarios whose whole names match")
    parser.add_argument("--replay", action="append", metavar="ARCHIVE", help="score its recordings again, without a GPU")
    parser.add_argument("--keep", action="append", metavar="ARCHIVE", help="add its recordings to tests/recordings/replays")
    arguments = parser.parse_args()
    names = [name for name in SCENARIOS if any(re.fullmatch(pattern, name) for pattern in arguments.patterns)]
    if not names:
        parser.error("no scenario matches")
    if arguments.keep:
        return keep(arguments.keep, names)
    if arguments.replay:
        return int(not print_totals(replay(arguments.replay, names)))
    if os.environ.get("DEVICE") != "cpu" and not has_gpu():
        print("SKIPPED: this test needs a GPU")
        return 77
    from suite import run_all  # needs psutil, which the other modes do not
    began, scores = time.time(), run_all(names)
    print(f"That took {time.time() - began:.0f} s.")
    return int(not print_totals(scores))


if __name__ == "__main__":
    sys.exit(main())
