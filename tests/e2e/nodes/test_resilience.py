"""Whatever happens to whichrank, pods start and finish, and a verdict comes once."""
import json

import pytest

from harness.chart import usual_values, values_in
from harness.rig import FAULT_TAINT
from harness.waiting import assert_match, wait_equal, wait_for
from harness.workloads import Job, gpu_pod


def test_the_operator_lists_again_after_the_api_server_restarts(cluster, chart):
    """A server that has restarted lacks the version from which a watch would go on, and answers 410 Gone."""
    def relists():
        return sum(chart.logs(pod.name).count("pods: the watch fell too far behind") for pod in chart.pods("operator"))

    before, restarts = relists(), chart.restarts()
    # The server starts from etcd's latest version, so that must be later than the watch's.
    cluster.client.annotate("Namespace", "default", "test", str(before))
    with cluster.api_server_stopped():
        pass
    wait_for(relists, lambda count: count > before)
    assert chart.restarts() == restarts


def test_a_verdict_comes_once_though_the_leader_is_killed(chart, tenant):
    """The victims end at once, while the leader is dead and the other replica has yet to take over."""
    ns = tenant
    command = "train; await; go_wrong; dump; [ $index = 2 ] && hang; exit 134"
    ns.start(Job("stall", 4, command, "stall").keep_failed_pods().annotate("evidence", "enabled"))
    pods = ns.wait_watched(4)
    restarts = chart.restarts()
    ns.release(pods)
    chart.kill_leader()
    ns.wait_pods(4, lambda pod: pods[2].name in pod.annotation("diagnosis"))
    wait_equal(chart.restarts, restarts + 1)
    ns.wait_pods(3, lambda pod: pod.phase == "Failed")
    names = ["stall", *(pod.name for pod in pods)]
    wait_for(lambda: [len(ns.events(name)) for name in names], all)
    assert len(ns.diagnoses()) == 1
    assert [len(ns.events(name)) for name in names] == [1] * 5


def test_a_mistyped_tag_never_reaches_a_tenants_pod(chart, ns):
    def injected_images():
        return {it["image"] for it in ns.create(gpu_pod("trial"), dry_run=True)["spec"].get("initContainers", [])}

    good = {"localhost/whichrank:dev"}
    evicted = {pod.name for pod in chart.pods("operator")}
    chart.apply(usual_values(values_in("values-bad-tag")))
    try:
        # The replicas that replace these belong to the release before the upgrade.
        for name in evicted:
            chart.delete("Pod", name)
        wait_equal(lambda: evicted & set(chart.names("Pod")), set())
        assert wait_for(injected_images) == good
        wait_for(lambda: str([pod.main["state"] for pod in chart.pods("operator")]),
                 lambda states: "ErrImage" in states or "ImagePull" in states)
        assert_match(ns.whichrank("doctor", "--canary-seconds", 0, exits=1), "fail +operator [^\n]*no-such-tag")
    finally:
        chart.helm("rollback", "whichrank")
    assert injected_images() == good
    chart.wait_until_working()
    ns.start_manifest("privileged-no-rdma")
    ns.wait_watched(1)


@pytest.fixture
def doomed_chart(chart):
    """For a test that takes the release apart. The next test installs it again."""
    yield chart
    chart.uninstall()


def test_pods_run_without_the_agent_the_operator_or_the_chart(cluster, doomed_chart, tenant):
    chart, ns = doomed_chart, tenant

    def runs_through(name):
        ns.patch("Pod", ns.pods(name)[0].name, {"spec": {"schedulingGates": None}})
        ns.wait_job(name, "Complete")

    def health():
        return {row["health"] for row in ns.node_rows().values()}

    ns.start(Job("failed", 1, "exit 1").retries(0))
    # These wait to be scheduled, so that they start only when the part has gone.
    for name in "no-agent", "no-operator", "no-chart":
        job = Job(name, 1, "train", "stall")
        job.pod["schedulingGates"] = [{"name": "test"}]
        ns.start(job)
        ns.wait_pods(1, lambda pod: pod.injected == ["preflight", "sidecar"], name)
    wait_for(ns.diagnoses)

    chart.confine_agents("nowhere")
    runs_through("no-agent")

    chart.patch("Deployment", "whichrank", {"spec": {"replicas": 0}})
    wait_equal(lambda: chart.pods("operator"), [])
    ns.start(Job("not-injected", 1, "train", "stall"))
    runs_through("no-operator")
    ns.wait_job("not-injected", "Complete")
    assert "No report yet" in ns.pods("no-operator")[0].annotation("preflight")

    # As if it were quarantined now, and in repair.
    repair = Job("repair", 1, "true")
    repair["metadata"]["labels"] = {"whichrank.dev/node-task": "repair"}
    repair.spec["suspend"] = True
    chart.create(repair)
    cluster.kubectl("taint", "node", "node-2", f"{FAULT_TAINT}=rdma-ports:NoSchedule")
    chart.uninstall()
    runs_through("no-chart")
    assert len(ns.diagnoses()) == 1
    assert chart.names("Secret") == ["chat"], "only the administrator's Secret may stay"
    assert "whichrank.dev/" not in json.dumps(ns.list("Node"))
    assert chart.names("Job") == []
    assert health() == {"unknown"}
    assert "The chart is not installed" in ns.whichrank("nodes")
