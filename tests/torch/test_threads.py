"""The stacks of real PyTorch ranks whose wait leads to another thread, a task or a child, under each release of Python."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

READ_STACKS = Path(os.environ["BIN"], "../tests/torch/read_stacks")
SCRIPT = Path(__file__).with_name("threads.py")
PATIENCE = 60  # seconds; only a failing test waits so long
CONSOLE_SCRIPT = "import sys\nfrom trainer import main\nsys.exit(main())\n"


def marked(name):
    line = next(number for number, text in enumerate(SCRIPT.read_text().splitlines(), 1) if text.endswith(f"# stuck: {name}"))
    return rf"\w+ \(\w+\.py:{line}\)"


def awaited_by(function, whose=r"(thread .+|another thread)"):
    return rf"in {whose}, while {function} \(\w+\.py:\d+\) waits"


def process_tree(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(each for task in tasks for child in task.read_text().split() for each in process_tree(int(child)))]


class Job:
    """Two ranks, and a helper of theirs that is no rank."""

    def __init__(self, folder, python, script, **settings):
        os.mkfifo(folder / "gate")
        self.gate = os.open(folder / "gate", os.O_RDWR)
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"} | settings
        options = {"cwd": folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        self.ranks = [subprocess.Popen([python, script], env=environment | {"RANK": rank}, **options) for rank in "01"]
        self.helper = subprocess.Popen([python, "-c", "input()"], **options)
        self.wait_for_ranks()

    def wait_for_ranks(self):
        assert all("ready\n" in iter(rank.stdout.readline, "") for rank in self.ranks)

    def begin(self, case):
        for rank in self.ranks:
            print(case, file=rank.stdin, flush=True)

    def release(self):
        os.write(self.gate, b"\n")
        self.wait_for_ranks()

    def end(self):
        for process in (*self.ranks, self.helper):
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        os.close(self.gate)

    def read_until(self, healthy, guilty):
        """Each rank's reading, once its stack has the expected fields and has kept its key."""
        deadline = time.monotonic() + PATIENCE
        while True:
            pids = [str(pid) for process in (*self.ranks, self.helper) for pid in process_tree(process.pid)]
            first, second = (sorted(reading["ranks"], key=lambda rank: rank.get("rank", 0))
                             for reading in json.loads(subprocess.check_output([READ_STACKS, *pids])))
            is_steady = [rank["stack"].get("key") for rank in first] == [rank["stack"].get("key") for rank in second]
            is_whole = [rank["pid"] for rank in second] == [rank.pid for rank in self.ranks]
            if is_steady and is_whole and fits(second[0]["stack"], healthy) and fits(second[1]["stack"], guilty):
                return second
            assert time.monotonic() < deadline, json.dumps([rank["stack"] for rank in first + second], indent=1)


def fits(stack, expected):
    return all(re.fullmatch(str(pattern), str(stack.get(field, ""))) for field, pattern in expected.items())


def python_of(release):
    return Path(os.environ["WHICHRANK_TOOLS"], release, "bin/python")


@pytest.fixture(scope="module", params=["torch", "torch-3.14"])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    job = Job(folder, python_of(request.param), shutil.copy(SCRIPT, folder))  # in a folder "torch" it would be a library
    yield job
    job.end()


# The numbers of Stack's enumerations.
BUSY, WAITING, IDLE = 1, 2, 3
BLOCKED, CHECKPOINT = 3, 1

IN_BARRIER = {"state": WAITING, "call": "barrier", "place": r"main \(.*\)", "detail": "", "gil": ""}
IN_READ = {"state": BUSY, "wait": BLOCKED, "place": marked("read"), "doing": "reading a (file|pipe)", "gil": "", "work": ""}
CASES = {
    "busy_neighbour": (IN_BARRIER, IN_READ | {"detail": ""}),
    "prefetch_thread": (IN_BARRIER, IN_READ | {"detail": awaited_by("prefetch_thread")}),
    "thread_pool": (IN_BARRIER, IN_READ | {"detail": awaited_by("thread_pool")}),
    "python_lock": (IN_BARRIER, IN_READ | {"detail": awaited_by("python_lock")}),
    "hook": (IN_BARRIER, IN_READ | {"trains": True}),
    "autograd_thread": (IN_BARRIER, IN_READ | {"trains": True, "detail": awaited_by("autograd_thread")}),
    "async_save": ({"state": WAITING, "work": CHECKPOINT}, IN_READ | {"work": CHECKPOINT, "detail": awaited_by("async_save")}),
    "asyncio_task": (IN_BARRIER, {"state": IDLE, "place": marked("await"), "detail": awaited_by("asyncio_task", "an asyncio task")}),
    "mutex": (IN_BARRIER, {"state": BUSY, "wait": BLOCKED, "place": marked("mutex"), "detail": "inside pthread_mutex_lock"}),
    "kept_gil": (IN_BARRIER, IN_READ | {"place": marked("gil"), "gil": True}),
    "child_process": (IN_BARRIER, IN_READ | {"detail": awaited_by("child_process", "a child process")}),
    "loader_worker": (IN_BARRIER, IN_READ | {"loader": True, "worker": True}),
    "process_pool": (IN_BARRIER, IN_READ | {"detail": awaited_by("process_pool", "a child process")}),
    "command": (IN_BARRIER, {"state": BUSY, "wait": BLOCKED, "place": marked("command"), "detail": "running head"}),
    "peers_behind_a_native_wait": ({"state": WAITING, "place": r"peers_behind_a_native_wait .*"}, IN_READ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_blocked_line_is_found_and_the_twin_only_waits(job, case):
    job.begin(case)
    try:
        _, guilty = job.read_until(*CASES[case])
        function, place = guilty["stack"]["place"].split(" (")
        assert guilty["threads"][0]["name"] == "main thread"
        assert any(frame.startswith(function) and frame.endswith(place)
                   for thread in guilty["threads"] for frame in thread.get("frames", []))
    finally:
        job.release()


def test_a_trainer_that_was_installed_with_pip_has_lines(tmp_path):
    for folder in ("bin", "site-packages"):
        (tmp_path / folder).mkdir()
    shutil.copy(SCRIPT, tmp_path / "site-packages/trainer.py")
    (tmp_path / "bin/train").write_text(CONSOLE_SCRIPT)
    job = Job(tmp_path, python_of("torch"), tmp_path / "bin/train", PYTHONPATH=str(tmp_path / "site-packages"))
    try:
        job.begin("thread_pool")
        job.read_until(*CASES["thread_pool"])
    finally:
        job.end()
