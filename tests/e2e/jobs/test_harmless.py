"""Pods run as they would without injection, whatever happens to the sidecar."""
import ssl

from harness.waiting import assert_match, stays_equal, wait_for, wait_match
from harness.workloads import manifest


def test_a_pod_stays_ready_when_its_sidecar_is_killed(cluster, ns):
    def health():
        pod = ns.pod("lone")
        statuses = pod["status"]["initContainerStatuses"] + pod["status"]["containerStatuses"]
        return [(it["name"], it["restartCount"], it["ready"]) for it in statuses], pod.condition("Ready")

    ns.start_manifest("privileged-no-rdma")
    pod, = ns.wait_pods(1, lambda pod: pod.has_condition("Ready"))
    assert pod.injected == ["preflight", "sidecar"]
    described = ns.describe("pod", "lone")
    assert (described.count("BEGIN CERTIFICATE"), described.count("END CERTIFICATE")) == (1, 0)

    before = health()
    wait_match(lambda: ns.logs("lone", "whichrank-sidecar"), "serving metrics")
    cluster.node(pod.node).kill_container(pod.ours("sidecar"), spare_first_process=True)
    wait_match(lambda: ns.logs("lone", "whichrank-sidecar"), "ended by signal 9.*serving metrics")
    stays_equal(health, before, 15)

    # --force, because the pod has no controller. The point is that --delete-emptydir-data is not needed.
    ns.patch("Pod", "lone", {"metadata": {"labels": {"drained-by": ns.name}}})
    said = cluster.kubectl("drain", pod.node, "--dry-run=server", "--force", "--pod-selector", f"drained-by={ns.name}",
                           with_stderr=True)
    assert f"evicting pod {ns.name}/lone" in said


def test_a_short_grace_period_leaves_the_jobs_exit_code_to_decide(ns):
    ns.add_recording("raise")
    ns.start_manifest("short-grace-exit-code")
    assert ns.wait_job("requeue", "Failed")["reason"] == "BackoffLimitExceeded"
    assert [pod.exit_of("sidecar") for pod in ns.pods()] == [0, 0]


def test_an_image_with_a_dangling_lib64_runs_with_the_plugin(ns):
    ns.start_manifest("image-lib64-dangling")
    ns.wait_job("lib64-dangling", "Complete")
    pod, = ns.pods()
    assert "whichrank-nccl" in [mount["name"] for mount in pod["spec"]["containers"][0]["volumeMounts"]]


def test_a_priority_job_cannot_pre_empt_the_agent_or_the_operator(chart, ns):
    def our_pods():
        return [(pod.uid, pod["metadata"].get("deletionTimestamp")) for pod in chart.list("Pod")]

    before = our_pods()
    priority_class, job = manifest("priority-job-evicts-agent")
    ns.create(priority_class)
    try:
        ns.create(job)
        said = wait_for(lambda: ns.pods()[0].condition("PodScheduled")["message"])
        assert_match(said, "Insufficient cpu.*preemption: ")
        assert before and our_pods() == before
    finally:
        ns.delete("PriorityClass", "production")


def test_the_certificate_is_replaced_without_a_restart(cluster, chart):
    def served():
        address = f"{chart.leader()['status']['podIP']}:9443"
        said = cluster.on_control("openssl", "s_client", "-connect", address, exits=(0, 1))
        return said.split(ssl.PEM_HEADER)[1].split(ssl.PEM_FOOTER)[0]

    restarts, first = chart.restarts(), wait_for(served)
    wait_for(served, lambda certificate: certificate != first, poll_seconds=10)
    assert chart.restarts() == restarts
