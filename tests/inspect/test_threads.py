"""Native stacks, and that reading them never harms the process."""
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from conftest import BUILD, INSPECT, PATIENCE, cannot_run, eventually, inspect

PROGRAM = BUILD / "tests/inspect/inspect_stuck"
FAULT = BUILD / "tests/inspect/libinspect_fault.so"
SOURCE = Path(__file__).with_name("stuck.cpp")
NAMES = {"owner", "main", "locker", "spinner", "poller", "receiver", "signalled"}


def line_of(comment):
    lines = SOURCE.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith("// " + comment))


class Target:
    def __init__(self, process, names=NAMES):
        self.process = process
        self.pid = process.pid
        self.ids = {name: int(number) for name, number in (process.stdout.readline().split() for _ in names)}

    def status(self, name):
        lines = Path(f"/proc/{self.pid}/task/{self.ids[name]}/status").read_text().splitlines()
        return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}

    def state(self, name):
        return self.status(name)["State"][0]

    def wakeups(self, name):
        return self.status(name)["voluntary_ctxt_switches"]

    def read(self, name):
        return inspect(self.pid, "--thread", self.ids[name])

    def frames(self, name, until):
        """A thread that has just printed its name takes a moment to block."""
        def attempt():
            frames = self.read(name).get("threads", [{"frames": []}])[0]["frames"]
            return until(frames) and frames
        return eventually(attempt)

    def blocked(self, name, function, comment):
        place = {"function": function, "module": str(PROGRAM), "file": str(SOURCE), "line": line_of(comment)}
        return self.frames(name, lambda frames: place in frames)

    def signals(self):
        self.process.stdin.write("\n")
        return int(self.process.stdout.readline())


@pytest.fixture
def target(start):
    target = Target(start(PROGRAM))
    eventually(lambda: all(target.state(name) == "S" for name in NAMES - {"owner", "spinner"}))
    return target


def functions(frames):
    return [frame["function"] for frame in frames]


def test_a_mutex_has_its_line_its_inlined_frames_and_its_owner(target):
    names = functions(target.blocked("locker", "job::take_batch", "waits for the lock"))
    assert names.index("pthread_mutex_lock") < names.index("std::mutex::lock") < names.index("job::take_batch")
    assert inspect(target.pid, "--word", target.ids["owner"]) == {"word": target.ids["main"]}


def test_a_spinning_thread_is_read_and_spins_on(target):
    target.blocked("spinner", "job::spin", "spins")
    assert (target.state("spinner"), target.status("spinner")["TracerPid"]) == ("R", "0")


def test_a_stripped_program_still_has_its_module_and_its_calls_into_libraries(start, tmp_path):
    stripped = tmp_path / "stripped"
    subprocess.run(["strip", "-o", stripped, PROGRAM], check=True)
    frames = Target(start(stripped)).frames("locker", lambda frames: "pthread_mutex_lock" in functions(frames))
    caller = functions(frames).index("pthread_mutex_lock") + 1
    assert frames[caller] == {"function": "", "module": str(stripped), "file": "", "line": 0}
    assert "libc" in frames[-1]["module"]


@pytest.mark.parametrize("name, function, comment", [("poller", "job::wait_for_event", "waits for an event"),
                                                     ("receiver", "job::receive", "waits for a byte")])
def test_a_call_that_would_fail_with_eintr_is_read_without_a_stop(target, name, function, comment):
    target.blocked(name, function, comment)
    before = target.wakeups(name)
    assert function in functions(target.read(name)["threads"][0]["frames"])
    assert (target.state(name), target.wakeups(name), target.signals()) == ("S", before, 0)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGABRT])
@pytest.mark.parametrize("name, state", [("spinner", "R"), ("locker", "S")])
def test_a_thread_goes_on_whatever_happens_to_the_inspector_that_stopped_it(target, tmp_path, fault, name, state):
    variables = {"LD_PRELOAD": FAULT, "FAULT_SIGNAL": str(int(fault)), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def attempt():
        inspector = subprocess.run([INSPECT, str(target.pid), "--thread", str(target.ids[name])], env=variables,
                                   cwd=tmp_path, stdout=subprocess.PIPE, text=True, timeout=PATIENCE)
        return ") t " in inspector.stdout and inspector

    assert eventually(attempt).returncode in (-fault, -signal.SIGKILL)
    eventually(lambda: target.state(name) == state and target.status(name)["TracerPid"] == "0")
    assert target.signals() == 0


def test_no_signal_is_lost_or_doubled(target):
    done = threading.Event()
    sent = 0

    def send():
        nonlocal sent
        while not done.is_set():
            for _ in range(20):
                os.kill(target.pid, signal.SIGRTMIN)
            sent += 20
            eventually(lambda: target.signals() >= sent)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        for _ in range(40):
            target.frames("signalled", bool)
    finally:
        done.set()
        sender.join()
    assert target.signals() == sent > 0


def test_a_stopped_process_is_not_touched(target):
    target.process.send_signal(signal.SIGSTOP)
    os.waitpid(target.pid, os.WUNTRACED)
    eventually(lambda: Path(f"/proc/{target.ids['locker']}/syscall").read_text() != "running\n")
    before = target.wakeups("locker")
    assert target.read("locker") == {"error": f"thread {target.pid} is in state T"}
    assert (target.state("locker"), target.wakeups("locker")) == ("T", before)


def test_no_thread_is_stopped_while_another_is_in_state_d(start):
    target = Target(start(PROGRAM, "vfork"), NAMES | {"forker"})
    eventually(lambda: target.read("locker") == {"error": f"thread {target.ids['forker']} is in state D"})


def test_a_process_in_a_container_is_read_with_the_rights_that_the_agent_leaves(start, tmp_path):
    unshare = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        cannot_run("this test needs the right to make namespaces")
    # The program's file exists only in the container.
    script = f"mount -t tmpfs none {tmp_path} && cp {PROGRAM} {tmp_path}/rank && exec {tmp_path}/rank"
    target = Target(start(*unshare, "sh", "-c", script))
    outer_pid = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().strip()
    confined = ["nsenter", "--pid", "--target", outer_pid, "unshare", "--mount-proc", "--net",
                "setpriv", "--bounding-set=-all,+sys_ptrace", "--no-new-privs"]
    place = {"function": "job::take_batch", "module": f"{tmp_path}/rank", "file": str(SOURCE),
             "line": line_of("waits for the lock")}

    def threads():
        return inspect(1, "--thread", target.ids["locker"], through=confined).get("threads", [])

    eventually(lambda: any(place in thread["frames"] for thread in threads()))


def test_a_part_that_fails_leaves_the_others(target):
    stranger = os.getpid()
    answer = inspect(target.pid, "--thread", stranger, "--word", target.ids["owner"], "--tasks")
    assert answer == {"word": target.pid, "error": f"process {target.pid} has no thread {stranger}"}
    assert inspect(target.pid, "--word", 0) == {"error": f"cannot read address 0 of process {target.pid}"}
    assert inspect(target.pid, "--tasks") == {"error": f"process {target.pid} is not CPython 3.11 or later"}


@pytest.mark.parametrize("arguments", ["", "0", "x", "PID --thread", "PID --thread -1", "PID --word 0x10", "PID --all"])
def test_bad_arguments_get_the_usage(arguments):
    command = [INSPECT, *arguments.replace("PID", str(os.getpid())).split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "usage:" in result.stderr
