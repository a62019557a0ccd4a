from harness.bundles import assert_bundle_agrees
from harness.waiting import assert_match, wait_equal, wait_for, wait_match
from harness.workloads import standalone_job

PIPES = "/var/run/whichrank/pipes"


def test_a_healthy_job_runs_unmarked(ns):
    ns.start(standalone_job("healthy", 1, "train", "stall"))
    ns.wait_job("healthy", "Complete")
    pod, = ns.pods()
    assert_match(pod.annotation("preflight"), r"^Go\..*pass:.*hostname")
    assert pod.marks == []
    assert_match(ns.whichrank("diagnose", "job/healthy"), "^No failure found in [1-9]")


def test_a_pod_that_fails_at_once_is_explained(ns, tmp_path):
    ns.start(standalone_job("timeout", 1, "train; go_wrong; exit 134", "stall"))
    ns.wait_job("timeout", "Failed")
    pod, = ns.pods()
    described = ns.describe("pod", pod.name)
    assert_match(described, r"whichrank.dev/diagnosis:\s+CollectiveTimeout: ")
    assert "whichrank.dev/reason=CollectiveTimeout" in described
    assert_match(described, "Warning +CollectiveTimeout .* whichrank ")
    assert len(ns.events(pod.name)) == 1
    assert pod.exit_of("sidecar") == 0

    said = ns.whichrank("diagnose", "job/timeout", exits=1)
    assert_match(said, f"^CollectiveTimeout: .*{pod.name}/trainer.log:[0-9]+")
    assert_bundle_agrees(ns, "timeout", tmp_path)
    completed = ns.cluster.kubectl("__complete", "whichrank", "diagnose", "-n", ns.name, "job/ti")
    assert completed.splitlines()[0] == "job/timeout"


def test_the_second_pod_with_a_hostname_is_blocked_and_the_fence_holds(ns):
    first = ns.start_twins(standalone_job("twins", 2, "await"))
    second, = ns.wait_pods(1, lambda pod: pod.exit_of("preflight") == 92)
    assert second.name != first.name
    assert_match(ns.describe("pod", second.name), f"Pod {first.name} .*same hostname")
    assert ns.pod(first.name).is_running

    as_first = ns.env_with_token(ns.token("whichrank-standalone", first.name))

    def patch(pod, text, exits):
        return ns.kubectl("patch", "pod", pod.name, "--patch", text, env=as_first, exits=(exits,), with_stderr=True)

    our_label = '{"metadata": {"labels": {"whichrank.dev/reason": "Test"}}}'
    assert "patched" in patch(first, our_label, exits=0)
    assert "only about its own pod" in patch(second, our_label, exits=1)
    assert "only its own" in patch(first, '{"metadata": {"labels": {"job-name": null}}}', exits=1)
    assert "only its own" in patch(first, '{"spec": {"containers": [{"name": "trainer", "image": "other"}]}}', exits=1)


def test_a_stall_is_named_once_though_the_sidecar_restarts(ns):
    job = standalone_job("alone", 1, "listen 0 1 2 3; train; hang", "stall")
    preflight, sidecar = job.pod["initContainers"]
    preflight["args"] += ["--only=acs", f"--pipe-folder={PIPES}"]
    sidecar["args"] += ["--alarm-seconds=5"]
    for container in job.trainer, sidecar:
        container["env"].append({"name": "TORCH_NCCL_DEBUG_INFO_PIPE_FILE", "value": f"{PIPES}/rank_"})
    ns.start(job)
    pod, = ns.wait_running(1)
    wait_for(lambda: ns.events(pod.name))
    said = ns.pod(pod.name).annotation("diagnosis")
    assert_match(said, "^CollectiveStalled.*ank 2 .* has not entered ALLREDUCE #4")

    ns.cluster.node(pod.node).kill_container(pod.ours("sidecar"))
    wait_for(lambda: ns.pod(pod.name).ours("sidecar"), lambda it: it["restartCount"] == 1 and "running" in it["state"])
    wait_match(lambda: ns.logs(pod.name, "whichrank-sidecar"), "CollectiveStalled[^\n]*ank 2 ")
    wait_equal(lambda: ns.pod(pod.name).annotation("diagnosis"), said)
    assert len(ns.events(pod.name)) == 1
