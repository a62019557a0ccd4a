"""Ordinary workloads and routine operations. Each manifest's first line says what is right."""
from harness.leader_worker_set import start_group
from harness.waiting import assert_match, wait_equal, wait_for, wait_match
from harness.workloads import manifest

# Longer than the 10 s for which the operator collects evidence after a pod's end.
AFTERMATH_SECONDS = 15


def wait_until_gone(ns, *pods):
    uids = {pod.uid for pod in pods}
    wait_equal(lambda: [pod for pod in ns.pods() if pod.uid in uids], [])


def test_errors_that_a_notebook_and_a_server_handle_are_no_failures(ns):
    for name in "notebook-typo", "jupyterhub-drain", "server-handled-oom":
        ns.start_manifest(name)
    for pod in ns.wait_watched(3):
        ns.wait_printed(pod, "Saving file|200 OK")
    ns.stays_quiet()
    assert [pod.marks for pod in ns.pods()] == [[], [], []]
    assert_match(ns.whichrank("diagnose", "deployment/serve"), "^No failure.*went on from.*CUDA out of memory")

    notebook = ns.pod("jupyter-ada")
    ns.evict(notebook.name)
    wait_until_gone(ns, notebook)
    ns.stays_quiet(AFTERMATH_SECONDS)


def test_an_idle_server_across_pods_is_no_stall(ns):
    lws, = manifest("lws-idle-server")
    lws["spec"]["leaderWorkerTemplate"]["workerTemplate"]["metadata"] = {
        "annotations": {"whichrank.dev/stall-alarm-seconds": "30"}}
    start_group(ns, lws)
    for pod in ns.wait_watched(2):
        ns.wait_printed(pod, "startup complete")
    ns.stays_quiet()
    assert [pod.marks for pod in ns.pods()] == [[], []]
    said = ns.whichrank("top", "lws/serve")
    assert "idle" in said and "moving" not in said


def test_evicting_a_pod_of_a_server_across_pods_is_no_failure(ns):
    leader, worker = start_group(ns, *manifest("lws-drain"))
    pods = ns.wait_watched(2)
    ns.evict(worker)
    # As the controller does by default, when any pod of a group has gone.
    ns.delete("Pod", leader)
    wait_until_gone(ns, *pods)
    ns.stays_quiet(AFTERMATH_SECONDS)


def test_rolling_a_gang_blames_no_node_and_no_new_pod(ns):
    ns.start_manifest("statefulset-gang-rollout")
    old = ns.wait_watched(2)
    ns.wait_printed(ns.pod("gang-0"), "step 5 ")
    ns.kubectl("rollout", "restart", "statefulset/gang")
    wait_until_gone(ns, *old)
    ns.wait_watched(2)
    ns.wait_printed(ns.pod("gang-0"), f"step {AFTERMATH_SECONDS} ")
    assert ns.complaints() == []
    assert [pod.marks for pod in ns.pods()] == [[], []]
    assert [row["failures"] for row in ns.node_rows().values()] == [0, 0]


def test_rolling_evicting_and_deleting_a_deployment_are_no_failures(ns):
    ns.start_manifest("inference-rollout")
    old, = ns.wait_watched(1)
    ns.kubectl("rollout", "restart", "deployment/infer")
    wait_until_gone(ns, old)
    rolled, = ns.wait_watched(1)
    ns.evict(rolled.name)
    wait_until_gone(ns, rolled)
    ns.delete("Deployment", "infer")
    wait_equal(ns.pods, [])
    ns.stays_quiet(AFTERMATH_SECONDS)


def test_suspending_resuming_and_deleting_a_job_are_no_failures(ns):
    ns.start_manifest("suspend")
    ns.wait_printed(*ns.wait_watched(1), "step 2 ")
    ns.patch("Job", "queued", {"spec": {"suspend": True}})
    wait_equal(ns.pods, [])
    ns.patch("Job", "queued", {"spec": {"suspend": False}})
    ns.wait_printed(*ns.wait_watched(1), "step 2 ")
    ns.delete("Job", "queued")
    wait_equal(ns.pods, [])
    ns.stays_quiet(AFTERMATH_SECONDS)


def test_a_container_that_restarts_and_trains_on_has_recovered(ns):
    ns.start_manifest("restarts-in-place")
    wait_for(ns.diagnoses, lambda found: [(it["withdrawn"], "recovered" in it) for it in found] == [(True, True)])
    ns.wait_pods(1, lambda pod: pod.marks == [])
    wait_match(lambda: ns.describe("job", "once"), "Normal +Recovered")
    assert "was withdrawn" in ns.whichrank("diagnose", "job/once")
