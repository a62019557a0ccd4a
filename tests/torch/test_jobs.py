"""Real torchrun jobs under `whichrank run`. Each test checks the verdict, and that a replay gives the same events."""
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

WHICHRANK = Path(os.environ["BIN"], "whichrank")
TORCHRUN = Path(os.environ["WHICHRANK_TOOLS"], "torch/bin/torchrun")
SCRIPT = Path(__file__).with_name("train.py")
PATIENCE = 180  # seconds; only a failing test waits so long


def line_of(text):
    return next(number for number, line in enumerate(SCRIPT.read_text().splitlines(), 1) if text in line)


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [pid, *(each for child in children for each in descendants(child))]


def kill_whole(process):
    """As a power loss would: torchrun's workers and our watcher are in sessions of their own."""
    for pid in descendants(process.pid):
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
    process.wait()


class Job:
    def __init__(self, folder):
        self.folder = folder
        self.launchers = []

    def start(self, torchrun=("--standalone", "--nproc-per-node=2"), flags=(), **settings):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        with open(self.folder / f"{len(self.launchers)}.log", "w") as log:
            self.launchers.append(subprocess.Popen(
                [WHICHRANK, "run", "--preflight=off", "--record=recording", "--events=events", *flags, "--",
                 TORCHRUN, "--local-addr=127.0.0.1", *torchrun, SCRIPT],
                cwd=self.folder, stdout=log, stderr=log,
                env=environment | {name.upper(): str(value) for name, value in settings.items()}))
        return self.launchers[-1]

    def output(self):
        return "".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    def said(self):
        return re.findall(r"^whichrank: (.*)", self.output(), re.MULTILINE)

    def events(self, name="events"):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def states(self):
        return " ".join(event["state"] for event in self.events())

    def blamed_ranks(self):
        verdicts = [event["verdict"] for event in self.events() if event["verdict"]]
        return {culprit["rank"] for verdict in verdicts for culprit in verdict["culprits"]}

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline and any(each.poll() is None for each in self.launchers), self.output()
            time.sleep(0.1)

    def last_verdict(self, exit_code):
        """Waits for the job, which must exit with `exit_code`, and replays its recording."""
        assert self.launchers[-1].wait(PATIENCE) == exit_code, self.output()
        replay = subprocess.run([WHICHRANK, "diagnose", "recording", "--output=json", "--events=replayed"],
                                cwd=self.folder, capture_output=True, text=True, check=False)
        assert replay.returncode == min(exit_code, 1), replay.stdout + replay.stderr
        assert self.events("replayed") == self.events() != []
        return json.loads(replay.stdout)


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    yield job
    for launcher in job.launchers:
        if launcher.poll() is None:
            kill_whole(launcher)
    print(job.output(), job.states())


def test_a_healthy_job_gets_no_verdict(job):
    job.start()
    assert job.last_verdict(0)["reason"] == "None"
    assert re.search(r"moving.* ended$", job.states())
    assert job.said() == [] and not any(event["verdict"] for event in job.events())


def test_a_hang_and_then_the_timeout_ends_with_the_culprit_and_its_line(job):
    job.start(fault="hang", timeout=12)
    verdict = job.last_verdict(1)
    place = rf"load_batch \(\S*train.py:{line_of('os.read(')}\)"
    assert verdict["kind"] == "failure" and re.search(place, verdict["summary"])
    assert job.blamed_ranks() == {1} and re.search(r"moving.* paused.* failed$", job.states())
    assert job.said()[-1] == f"{verdict['reason']}: {verdict['summary']}"


def test_a_checkpoint_is_a_pause_and_no_alarm(job):
    job.start(fault="pause", steps=70)
    job.wait_until(lambda: "paused" in job.states())
    (job.folder / "saved").touch()
    assert job.last_verdict(0)["reason"] == "None"
    assert re.search(r"paused.* moving.* ended$", job.states()) and not re.search("stalled|fail", job.states())
    assert "save_checkpoint" in job.said()[0] and "No alarm yet" in job.said()[0]
    assert job.said()[-1].startswith("The job went on") and job.blamed_ranks() == {1}


def test_a_handled_error_is_not_the_cause_of_a_later_kill(job):
    job.start(fault="handled-then-kill", steps=60)
    verdict = job.last_verdict(1)
    assert "KeyError: 'warmup'" in job.output()
    assert verdict["reason"] == "ProcessKilled" and verdict["owner"] != "code" and job.blamed_ranks() == {1}
    assert job.said()[-1].startswith("ProcessKilled")


def test_a_crash_is_proven_and_its_victim_is_not_blamed(job):
    job.start(fault="crash")
    verdict = job.last_verdict(1)
    assert (verdict["reason"], verdict["certainty"], verdict["owner"]) == ("ApplicationError", "proven", "code")
    assert "KeyError" in verdict["summary"] and job.blamed_ranks() == {1}
    assert "kubectl" not in json.dumps(verdict) and job.said()[-1].startswith("ApplicationError")


def test_a_job_that_restarts_and_then_succeeds_has_not_failed(job):
    job.start(("--standalone", "--nproc-per-node=2", "--max-restarts=1"), fault="crash-once", steps=120)
    assert job.last_verdict(0)["reason"] == "None"
    assert re.search(r"failed.* moving.* ended$", job.states()) and job.blamed_ranks() == {1}
    assert job.said()[0].startswith("ApplicationError") and job.said()[-1].startswith("The job went on")


def test_a_leading_node_that_dies_whole_is_named_by_the_other(job):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for node in range(2):
        job.start(("--nnodes=2", f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}"),
                  flags=["--folder=folder"], steps=10_000)
        job.wait_until(job.events)  # so the first leads
    job.wait_until(lambda: "moving" in job.states() and "step 40 " in job.output())
    kill_whole(job.launchers[0])
    verdict = job.last_verdict(1)
    assert "stopped reporting" in verdict["summary"] and verdict["certainty"] != "proven"
    assert [culprit["node"] for culprit in verdict["culprits"]] == [socket.gethostname()]
    assert 1 not in job.blamed_ranks() and not re.search(r"\bpod\b", " ".join(job.said()), re.IGNORECASE)
