"""With the chart and one label, unchanged Jobs that fail are blocked or explained."""
import re

import pytest

from harness.bundles import assert_bundle_agrees
from harness.waiting import assert_match, wait_equal, wait_for, wait_match
from harness.workloads import Job


def wait_all_say(ns, count, pattern):
    ns.wait_pods(count, lambda pod: re.search(pattern, pod.annotation("diagnosis")))


def test_a_timeout_names_one_rank_everywhere(tenant, tmp_path):
    ns = tenant
    # The job writes its dumps to PyTorch's default path, which is on a volume of its own.
    job = Job("stall", 4, "train; await; go_wrong; dump; hang", "stall").keep_failed_pods().mount("/tmp", emptyDir={})
    ns.start(job)
    pods = ns.wait_running(4)
    for pod in pods:
        assert [variable["name"] for variable in pod["spec"]["containers"][0]["env"]] == ["JOB_COMPLETION_INDEX"]
    ns.release(pods)
    culprit = pods[2]
    guilty = f"ank 2 .pod {culprit.name}, node {culprit.node}"
    wait_all_say(ns, 4, f"^CollectiveTimeout.*{guilty}")
    wait_for(lambda: ns.events("stall"))
    for pod in pods:
        wait_match(lambda: ns.describe("pod", pod.name), f"Warning +CollectiveTimeout .*{guilty}")
    wait_match(lambda: ns.kubectl("get", "diagnoses"), f"stall +CollectiveTimeout +r{guilty}")
    wait_match(lambda: str(ns.diagnoses()), "train.py:30")

    assert_match(ns.whichrank("diagnose", "job/stall", "--logs-only", exits=1), f"^CollectiveTimeout: .*{guilty}")
    said = ns.whichrank("diagnose", f"pod/{culprit.name}", exits=1)
    assert_match(said, f"{guilty}.*train.py:30.*because it rests on dumps")
    assert_bundle_agrees(ns, "stall", tmp_path, "--logs-only")

    ns.delete("Job", "stall")
    wait_equal(ns.pods, [])
    status, = ns.diagnoses()
    assert (status["last_step"], status["culprits"][0]["rank"]) == (2, 2)
    assert status["culprit_last_lines"]
    assert_match(ns.whichrank("diagnose", "job/stall", exits=1), f"{guilty}.*because the pods are gone")


def test_only_the_cluster_knows_that_a_pod_ran_out_of_memory(tenant):
    ns = tenant
    command = "train; await; [ $index = 2 ] && exec tail /dev/zero; sleep 5; go_wrong; exit 134"
    job = Job("oom", 3, command, "oom").keep_failed_pods()
    job.trainer["resources"]["limits"]["memory"] = "96Mi"
    ns.start(job)
    pods = ns.wait_running(3)
    ns.release(pods)
    ns.wait_pods(1, lambda pod: pod.main["state"].get("terminated", {}).get("reason") == "OOMKilled")
    ns.wait_job("oom", "Failed")
    wait_all_say(ns, 3, f"^HostOutOfMemory.*{pods[2].name}")
    ns.wait_verdict("HostOutOfMemory", pods[2].name)
    assert_match(ns.kubectl("get", "diagnoses"), f"oom +HostOutOfMemory .*{pods[2].name}")


def test_a_repeated_hostname_blocks_the_later_pod(tenant):
    first = tenant.start_twins(Job("twins", 2, "await"))
    second, = tenant.wait_pods(1, lambda pod: pod.exit_of("preflight") == 92)
    assert second.name != first.name
    wait_match(lambda: tenant.pod(second.name).annotation("preflight"), "Blocked.*same hostname")


def test_a_bug_fails_the_example_job_at_the_first_try(tenant):
    tenant.start(Job("buggy", 1, "log=/recording/trainer-1.log; train; go_wrong; exit 1", "raise").retries(5))
    assert "whichrank.dev/CodeFault" in tenant.wait_job("buggy", "Failed")["message"]
    assert len(tenant.pods()) == 1


def test_one_trial_of_a_sweep_fails_alone(ns):
    ns.start_manifest("sweep")
    good, bad = ns.wait_pods(2, bool)
    assert ns.wait_verdict("ApplicationError", bad.name)["pods"] == 1
    ns.wait_watched(1)
    assert_match(ns.whichrank("diagnose", "job/sweep", exits=1), f"^ApplicationError.*{bad.name}.*1 of 2 failed")
    assert_match(ns.whichrank("diagnose", f"pod/{good.name}"), "^No failure")
    assert [row["failures"] for row in ns.node_rows().values()] == [0, 0]
    ns.wait_printed(good, "step 8 ")
    assert ns.pod(good.name).marks == []


def test_a_command_that_does_not_exist_is_the_jobs_configuration(ns):
    ns.start_manifest("typo-in-command")
    ns.wait_job("typo", "Failed")
    status, = wait_for(ns.diagnoses)
    assert (status["reason"], status["owner"]) == ("ContainerCannotStart", "config")
    assert_match(status["summary"], "pyhton.*not found")
    assert_match(ns.whichrank("diagnose", "job/typo", "--logs-only", exits=1), "pyhton.*not found")


@pytest.mark.parametrize("job, manifest", [("killed", "handled-error-then-killed"),
                                           ("upload", "handled-error-then-transient-exit")])
def test_a_handled_error_is_not_blamed_for_a_later_exit(ns, job, manifest):
    ns.start_manifest(manifest)
    first, = ns.wait_watched(1)
    # The Job's controller replaces a pod only once it has read that pod's conditions.
    wait_for(lambda: (len(ns.pods()), ns.get("Job", job).condition("FailureTarget")), lambda it: it != (1, {}))
    assert ns.get("Job", job).condition("FailureTarget") == {}
    assert "whichrank.dev/CodeFault" not in ns.pod(first.name).marks
    status = wait_for(ns.diagnoses)[0]
    assert_match(str(status["notes"]), "went on from this error.*KeyError")
    assert status["owner"] != "code" and "KeyError" not in status["summary"], status["summary"]


def test_a_handled_error_is_not_blamed_for_an_eviction(ns):
    ns.start_manifest("handled-error-then-evicted")
    pod, = ns.wait_watched(1)
    ns.wait_printed(pod, "shard 6 ")
    assert ns.pod(pod.name).marks == []
    ns.evict(pod.name)
    ns.wait_pods(1, lambda other: other.name != pod.name and other.is_running)
    assert ns.wait_verdict("ProcessKilled", pod.name)["action"] == "resubmit"
