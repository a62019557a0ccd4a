"""One table of scenarios runs through the operator, a sidecar on its own, `run` and `diagnose`. All must agree."""
import contextlib
import datetime
import json
import re
import subprocess
import sys

import pytest

from harness import BIN, E2E
from harness.beside import SIDECAR
from harness.commands import Daemon
from harness.waiting import wait_equal, wait_for
from harness.workloads import gpu_pod

PLUGIN = BIN.parent / "lib/whichrank/libnccl-profiler-whichrank.so"
NOTHING = None

# The verdict in the midst of the trouble, and the last. Each is a reason and the culprit's rank.
SCENARIOS = {
    "healthy": (NOTHING, NOTHING),
    "hang": (("CollectiveStalled", 1), ("CollectiveTimeout", 1)),
    "mismatch": (("CollectiveMismatch", 1), ("CollectiveMismatch", 1)),
    "checkpoint": (("CollectiveStalled", 0), NOTHING),
    "handled": (NOTHING, NOTHING),
    "crash": (("ApplicationError", 2), ("ApplicationError", 2)),
    "restart": (("ApplicationError", 2), NOTHING),
}


def in_json(verdict):
    if not verdict or verdict["reason"] == "None":
        return NOTHING
    return verdict["reason"], *(culprit["rank"] for culprit in verdict["culprits"])


def in_words(text):
    """Of the last verdict that a sidecar printed, or of an annotation."""
    *_, last = re.finditer(r"^(Withdrawn|[A-Z][a-z]+[A-Z]\w+): ", "Withdrawn: \n" + text, re.MULTILINE)
    if last[1] == "Withdrawn":
        return NOTHING
    culprit = re.search(r"[Rr]ank\s(\d+)", last.string[last.end():])
    return last[1], culprit and int(culprit[1])


def stamp():
    return datetime.datetime.utcnow().strftime("%Y-%m-%dT%H:%M:%SZ")


class Programs:
    """The job runs twice: under `run`, and bare with both kinds of sidecar beside it. The test is its kubelet."""

    def __init__(self, scenario, operator, ns, folder, stack):
        self.ns, self.folder = ns, folder
        log, counters = folder / "job.log", folder / "counters"
        counters.mkdir()
        job = [sys.executable, E2E / "stand_ins/scenario_job.py", scenario, folder]
        self.bare = stack.enter_context(
            Daemon(["env", f"NCCL_PROFILER_PLUGIN={PLUGIN}", f"WHICHRANK_COUNTERS={counters}", *job], log))
        self.wrapped = stack.enter_context(Daemon(
            [BIN / "whichrank", "run", "--preflight=off", f"--record={folder}/recording", f"--events={folder}/events",
             "--", *job], folder / "run.log"))
        sources = ["--log", log, "--counters", counters]
        self.alone = stack.enter_context(Daemon([*SIDECAR, *sources], folder / "alone.log"))
        pod = gpu_pod("trainer", restartPolicy="Never")
        pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 3  # one for each rank
        self.pod = ns.create(pod)
        self.post_status("Running", {"running": {"startedAt": stamp()}})
        self.injected = stack.enter_context(operator.start_sidecar(ns, self.pod, *sources))

    def post_status(self, phase, state):
        def status(name, its_state):
            return [{"name": name, "state": its_state, "image": "any", "imageID": "", "ready": True, "restartCount": 0}]
        self.ns.patch("Pod", "trainer", {"status": {
            "phase": phase, "containerStatuses": status(self.pod["spec"]["containers"][0]["name"], state),
            "initContainerStatuses": status("whichrank-sidecar", {"running": {"startedAt": stamp()}})}}, "status")

    def signal(self, name):
        (self.folder / name).touch()

    def end(self):
        self.signal("end")
        code = self.bare.process.wait(120)
        assert self.wrapped.process.wait(120) == code
        self.post_status("Running", {"terminated": {"exitCode": code, "finishedAt": stamp()}})
        assert self.alone.stop() == 0 and self.injected.stop() == 0

    def events(self):
        return [json.loads(line) for line in (self.folder / "events").read_text().split("\n")[:-1]]

    def diagnose(self):
        done = subprocess.run([BIN / "whichrank", "diagnose", self.folder / "recording", "-o", "json"],
                              capture_output=True, text=True)
        return in_json(json.loads(done.stdout)) if done.stdout else done.stderr

    def verdicts(self):
        return {"operator": in_words(self.ns.pod("trainer").annotation("diagnosis")),
                "sidecar": in_words(self.alone.output()),
                "run": in_json(self.events()[-1]["verdict"]),
                "diagnose": self.diagnose()}

    def see_it_move(self):
        ranks = json.loads(self.ns.pod("trainer").annotation("ranks") or "{}")
        return ranks.get("state") == "moving" and self.events()[-1]["state"] == "moving"


def all_say(verdict):
    return dict.fromkeys(["operator", "sidecar", "run", "diagnose"], verdict)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_four_programs_give_one_verdict(scenario, webhook, ns, tmp_path):
    in_trouble, at_last = SCENARIOS[scenario]
    with contextlib.ExitStack() as stack:
        programs = Programs(scenario, webhook, ns, tmp_path, stack)
        wait_for((tmp_path / "events").exists)
        wait_for(programs.see_it_move)
        assert programs.verdicts() == all_say(NOTHING)

        programs.signal("begin")
        if scenario == "handled":
            wait_for(lambda: programs.bare.output().partition("KeyError")[2].count("step") > 60)
        if scenario == "crash":
            programs.end()
        wait_equal(programs.verdicts, all_say(in_trouble))

        programs.signal("go-on")
        if at_last is NOTHING:
            wait_for(programs.see_it_move)
            wait_equal(programs.verdicts, all_say(NOTHING))
        if scenario != "crash":
            programs.end()
        wait_equal(programs.verdicts, all_say(at_last))
        standing = [in_json(status) for status in ns.diagnoses() if not status["withdrawn"]]
        assert standing == ([at_last] if at_last else [])
