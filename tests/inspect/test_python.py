"""Real interpreters: their asyncio tasks, against what each says of itself, and PyTorch's native frames."""
import json
import os
from pathlib import Path

import pytest
from conftest import cannot_run, eventually, inspect

TOOLS = Path(os.environ["WHICHRANK_TOOLS"])
PYTHONS = {"3.11": Path("/usr/bin/python3.11"), "3.12": TOOLS / "torch/bin/python",
           "3.14": TOOLS / "torch-3.14/bin/python"}
SERVER = Path(__file__).with_name("server.py")


def python(version):
    if not PYTHONS[version].exists():
        cannot_run(f"this test needs {PYTHONS[version]}")
    return PYTHONS[version]


@pytest.mark.parametrize("version, arguments", [*((version, str(seed)) for version in PYTHONS for seed in range(5)),
                                                ("3.12", "5 torch"), ("3.14", "5 torch")])
def test_every_task_has_its_frames(start, version, arguments):
    server = start(python(version), SERVER, *arguments.split())
    expected = json.loads(server.stdout.readline())
    tasks = inspect(server.pid, "--tasks")["tasks"]
    for task in tasks:
        assert task["frames"].pop(0)["function"] == "wait"
    assert sorted(tasks, key=canonical) == sorted(expected, key=canonical)


def canonical(task):
    return json.dumps(task, sort_keys=True)


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_a_wait_inside_pytorch_is_unwound_to_the_interpreter(start, version):
    rank = start(python(version), "-c", "import torch; print(flush=True); torch.futures.Future().wait()")
    rank.stdout.readline()

    def is_unwound():
        threads = inspect(rank.pid, "--thread", rank.pid).get("threads", [])
        frames = [frame for thread in threads for frame in thread["frames"]]
        return (any("libtorch" in frame["module"] and "wait" in frame["function"] for frame in frames)
                and any(frame["function"] == "Py_RunMain" for frame in frames))

    eventually(is_unwound)
