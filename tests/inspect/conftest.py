import json
import os
import subprocess
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ["BIN"]).parent
INSPECT = BUILD / "lib/whichrank/whichrank-inspect"
PATIENCE = 120  # seconds; only a failing test waits so long


def inspect(*arguments, through=()):
    command = [*through, INSPECT, *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def start():
    processes = []

    def start_one(*command):
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1))
        return processes[-1]

    yield start_one
    for process in processes:
        process.kill()
        process.wait()
