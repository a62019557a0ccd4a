"""What is remembered of a hang, and what a namespace may choose. The test is the kubelet, and the Job controller is real."""
import contextlib
import datetime
import sys
import time

from harness import BIN, E2E
from harness.commands import Daemon
from harness.waiting import assert_match, wait_equal, wait_for, wait_match
from harness.workloads import gpu_pod

PLUGIN = BIN.parent / "lib/whichrank/libnccl-profiler-whichrank.so"
GPUS = 3


@contextlib.contextmanager
def hung_job(operator, ns, folder):
    """A Job of one pod, whose rank 1 hangs. Gives the time at which it stopped moving."""
    node, = operator.add_nodes(1)
    template = gpu_pod("trainer", {"whichrank.dev/owner": "ada"}, restartPolicy="Never", nodeName=node.name)
    template["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = GPUS
    ns.add("Job", "quick", spec={"backoffLimit": 0, "template": {key: template[key] for key in ("metadata", "spec")}})
    pod, = wait_for(ns.pods)
    running = {"state": {"running": {"startedAt": datetime.datetime.utcnow().strftime("%Y-%m-%dT%H:%M:%SZ")}},
               "image": "any", "imageID": "", "ready": True, "restartCount": 0}
    ns.patch("Pod", pod.name, {"status": {
        "phase": "Running", "containerStatuses": [{"name": pod["spec"]["containers"][0]["name"], **running}],
        "initContainerStatuses": [{"name": "whichrank-sidecar", **running}]}}, "status")
    log, counters = folder / "job.log", folder / "counters"
    counters.mkdir()
    job = ["env", f"NCCL_PROFILER_PLUGIN={PLUGIN}", f"WHICHRANK_COUNTERS={counters}", sys.executable,
           E2E / "stand_ins/scenario_job.py", "hang", folder]
    with Daemon(job, log), operator.start_sidecar(ns, pod, "--log", log, "--counters", counters):
        wait_match(lambda: ns.pod(pod.name).annotation("ranks"), '"state":"moving"')
        (folder / "begin").touch()
        yield time.time()


def incident(ns, *fields):
    return [tuple(status["incident"].get(field) for field in fields) for status in ns.diagnoses(with_pauses=True)]


def test_a_hang_that_is_deleted_before_its_alarm_keeps_its_hours_under_a_new_leader(webhook, ns, tmp_path):
    with hung_job(webhook, ns, tmp_path) as began:
        wait_equal(lambda: incident(ns, "state", "gpus_held"), [("paused", GPUS)])
        assert ns.whichrank_json("report")["incidents"] == 0
        webhook.stop()
        ns.kubectl("delete", "job", "quick")
        wait_for(lambda: ns.pods()[0]["metadata"].get("deletionTimestamp"))
        lasted = time.time() - began
        webhook.lead()
        wait_equal(lambda: incident(ns, "state", "how", "lower_bound"), [("over", "deleted", False)])
    ns.delete("Pod", grace=0)
    webhook.lead()

    report = ns.whichrank_json("report")
    assert abs(report["gpu_hours_lost"] * 3600 / GPUS - lasted) < 5
    assert report["by"]["job_owner"][0]["name"] == "ada"
    assert_match(ns.kubectl("get", "diagnoses"),
                 r"JOB-OWNER +STATE +GPUS +HELD +GPU-HOURS +COUNT +END .*"
                 r"quick +CollectiveStalled +rank 1 .*node-1.* ada +over +3 +0 +0\.\d+ +1 +deleted")
    assert ns.events() == []


def test_a_suspended_hang_says_so(operator, ns, tmp_path):
    operator.install({"stalls": {"alarmSeconds": 2}}).lead().wait_for_webhook()
    with hung_job(operator, ns, tmp_path):
        wait_equal(lambda: incident(ns, "state"), [("open",)])
        ns.patch("Job", "quick", {"spec": {"suspend": True}})
        wait_equal(lambda: incident(ns, "state", "how", "by"), [("over", "suspended", None)])
    ns.delete("Pod", grace=0)


def test_a_namespace_chooses_within_the_administrators_limits(operator, ns, tmp_path):
    def choose(annotation, value):
        ns.annotate("Namespace", ns.name, annotation, value)

    def said(reason):
        return " ".join(event["message"] for event in ns.list("Event", fields=f"reason={reason}"))

    limits = {"preflightModes": ["observe"], "minAlarmSeconds": 2, "onStall": ["end"]}
    operator.install({"teams": limits}).lead().wait_for_webhook()
    choose("notify", "a-destination-of-nobody")
    wait_match(lambda: said("SettingIgnored"), "whichrank.dev/notify is ignored")
    choose("preflight-mode", "observe")
    wait_match(lambda: str(ns.create(gpu_pod("trial"), dry_run=True)["spec"]["initContainers"]), '"mode":"observe"')

    with hung_job(operator, ns, tmp_path):
        wait_match(lambda: ns.pods()[0].annotation("diagnosis"), "[Rr]ank 1")
        choose("stall-alarm-seconds", "2")
        wait_equal(lambda: incident(ns, "state", "how"), [("open", None)])
        choose("on-stall", "end")
        wait_equal(lambda: incident(ns, "how", "by"), [("ended", "whichrank")])
        wait_match(lambda: said("EndedByWhichrank"), "whichrank ended the job because of CollectiveStalled")
        assert ns.pods()[0]["spec"]["activeDeadlineSeconds"] == 1
    ns.delete("Job", "quick")
    ns.delete("Pod", grace=0)
