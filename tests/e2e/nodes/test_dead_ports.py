"""A node whose RDMA port is down blocks the pods that need it, and no other."""
import pytest

from harness.rig import FAULT_TAINT, GPUS
from harness.waiting import assert_match, stays_equal, wait_equal, wait_for, wait_match
from harness.workloads import Job, standalone_job

BLOCKED = 91


@pytest.fixture
def node(cluster):
    return cluster.node("node-2")


def is_blocked(pod):
    return pod.exit_of("preflight") == BLOCKED


def test_a_dead_port_blocks_a_pod_and_shows_in_every_view(node, tenant):
    ns = tenant
    with node.port_down():
        # The node is tainted as soon as its agent sees the port down, so this pod has to insist.
        ns.start(Job("dead-port", 1, "true").keep_failed_pods().on_node(node.name).tolerates_taints().needs_rdma())
        pod, = ns.wait_pods(1, lambda pod: is_blocked(pod) and pod.label("reason"))
        wait_match(lambda: ns.pod(pod.name).annotation("preflight"), "Blocked.*rxe0.*DOWN.*Next: ")
        assert ns.wait_verdict("PreflightFailed", pod.name)["action"] == "resubmit"

        wait_equal(lambda: ns.node_rows()[node.name]["health"], "faulty")
        assert_match(ns.whichrank("nodes"), f"LAST FAILURE\nnode-2 +faulty[a-z,]* +{GPUS} +1 +1 [^\n]* PreflightFailed")
        said = ns.whichrank("check", node.name, exits=1)
        assert_match(said, "node-2:.*has a fault: .*rxe0")
        assert "Go: " not in said
        ns.become_viewer()
        assert_match(ns.whichrank("nodes"), "may not list nodes.*node-2 +unknown")


def test_a_dead_port_blocks_a_standalone_pod_and_not_one_without_rdma(node, ns, outsider):
    outsider.allow_standalone_sidecars()
    with node.port_down():
        ns.start_manifest("privileged-no-rdma")
        outsider.start(standalone_job("dead-port", 1, "true").on_node(node.name).tolerates_taints().needs_rdma())
        pod, = outsider.wait_pods(1, is_blocked)
        assert_match(outsider.describe("pod", pod.name), "Message:.*rxe0.*DOWN.*Next: ")
        assert "waiting" in pod.main["state"]
        said = outsider.whichrank("diagnose", "job/dead-port", exits=1)
        assert_match(said, "^PreflightFailed: .*node node-2.*rxe0.*DOWN")

        lone, = ns.wait_pods(1, lambda pod: pod.has_condition("Ready"))
        assert lone.injected == ["preflight", "sidecar"]


def test_doctor_fails_while_every_node_blocks_pods(cluster, ns):
    def doctor(exits):
        return ns.whichrank("doctor", "--canary-seconds", 0, exits=exits)

    wait_match(lambda: doctor(0), "pass +blocked")
    with cluster.node("node-1").port_down(), cluster.node("node-2").port_down():
        wait_match(lambda: doctor(1), "fail +blocked")


def test_a_pod_settles_the_agents_doubt_about_one_dead_port_of_two(chart, node, tenant, ns):
    def agent_says():
        return [labels for labels, value in chart.metric("node_check", chart.agent_on(node.name)).items() if value]

    with node.changed("ip link add spare0 up type dummy; rdma link add spare type rxe netdev spare0",
                      "rdma link delete spare 2>/dev/null || true; ip link delete spare0"):
        wait_for(lambda: chart.metric("rdma_port_up", chart.agent_on(node.name)), lambda ports: len(ports) == 2)
        with node.port_down():
            wait_for(agent_says, lambda checks: '{check="rdma-ports",status="warn"}' in checks)
            stays_equal(node.taints, [], 6)

            # The example Job's podFailurePolicy tries again elsewhere, though the Job may not fail once.
            tenant.start(Job("retried", 1, "true").retries(0).needs_rdma().prefers_node(node.name))
            tenant.wait_job("retried", "Complete")
            *blocked, last = tenant.pods()
            assert blocked and all(pod.node == node.name and is_blocked(pod) for pod in blocked)
            assert (last.node, last.phase) == ("node-1", "Succeeded")
            wait_equal(lambda: (node.fault()["reason"], node.taints()), ("RdmaPortsFailed", [FAULT_TAINT]))
            assert node.fault()["status"] == "True"
            wait_match(lambda: ns.describe("node", node.name), "Warning +RdmaPortsFailed .*rxe0")

            ns.start_manifest("blocked-flood")
            wait_for(lambda: ns.names("Pod", "whichrank.dev/verdict"), lambda names: len(names) >= 2)
            assert len(ns.diagnoses()) == 1
            ns.delete("Job", "flood")
            wait_equal(ns.pods, [])
            # The card goes before the port returns, so that the node never has all that it had.
            node.sh("rdma link delete spare")

        wait_match(lambda: node.fault()["message"], "1 of the 2 RDMA cards")
        assert node.taints() == [FAULT_TAINT]
        ns.whichrank("release", node.name)
        wait_equal(lambda: (node.fault()["status"], node.fault()["reason"], node.taints()), ("False", "Healthy", []))
