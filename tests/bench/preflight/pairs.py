#!/usr/bin/env python3
"""Times two commands in turn, and prints the median ratio of the pairs.

floor    `standard` against `floor sweep`, on this machine's GPU: each right after another sweep, and each after a rest
scaling  eight GPUs against one, on the fake driver with an H200's delays; it needs about eight idle cores
"""

import argparse
import os
import pathlib
import statistics
import subprocess
import time
from typing import Callable

Command = tuple[list[str], dict[str, str]]


def timed(command: Command, prepare: Callable[[], object]) -> float:
    prepare()
    start = time.perf_counter()
    subprocess.run(command[0], env=os.environ | command[1], capture_output=True, check=True)
    return time.perf_counter() - start


def compare(title: str, base: Command, other: Command, pairs: int, prepare: Callable[[], object] = lambda: None) -> None:
    # The first pair warms the page cache, and is not counted.
    times = [(timed(base, prepare), timed(other, prepare)) for _ in range(pairs + 1)][1:]
    ratios = [second / first for first, second in times]
    first, second = (statistics.median(column) for column in zip(*times))
    print(f"{title}: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}); "
          f"{second:.3f} s against {first:.3f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("comparison", choices=["floor", "scaling"])
    parser.add_argument("--build", type=pathlib.Path, default=pathlib.Path("build"))
    parser.add_argument("--pairs", type=int, default=15)
    options = parser.parse_args()
    preflight = [str(options.build / "bin/whichrank-preflight")]

    if options.comparison == "floor":
        floor = [str(options.build / "tests/bench/preflight/floor"), "sweep"]
        # The driver wipes what a process held at its exit, and the next one waits. So both must follow the same thing.
        for title, prepare in (("after a sweep", lambda: subprocess.run(floor, capture_output=True, check=True)),
                               ("rested", lambda: time.sleep(0.7))):
            compare(f"standard / floor sweep, {title}", (floor, {}), (preflight, {}), options.pairs, prepare)
    else:
        libraries = f"{options.build / 'tests/preflight/fake_driver'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        fake = {"LD_LIBRARY_PATH": libraries, "FAKE_DELAYS": "1"}
        compare("8 GPUs / 1 GPU", (preflight, fake | {"FAKE_GPUS": "1"}), (preflight, fake | {"FAKE_GPUS": "8"}),
                options.pairs)


if __name__ == "__main__":
    main()
