"""A node that loses power is named before Kubernetes notices, and stays the cause once it is back."""
import pytest

from harness.waiting import assert_match, stays_equal, wait_equal, wait_for, wait_match

STOCK_NODE_GRACE_SECONDS = 50


@pytest.fixture
def node(cluster, chart):
    """Not node-1, through which the API server reaches webhooks."""
    node = cluster.node("node-2")
    chart.move_operator_off(node)
    return node


def start_training(ns, node):
    """Returns the pod on that node, and the other."""
    ns.start_manifest("node-reboot")
    pods = ns.wait_watched(2)
    ns.wait_printed(pods[0], "step 10 ")
    wait_match(lambda: ns.whichrank("top", "job/steady"), "The job is moving")
    return sorted(pods, key=lambda pod: pod.node != node.name)


def blame(ns):
    return [(status["owner"], status["certainty"], status["culprits"][0]["node"], status["summary"])
            for status in ns.diagnoses()]


def wait_for_proof(ns, node):
    return wait_for(lambda: blame(ns), lambda found: [it[:3] for it in found] == [("node", "proven", node.name)])


def assert_deleting_changes_nothing(ns):
    before = blame(ns)
    ns.delete("Job", "steady")
    wait_equal(ns.pods, [])
    stays_equal(lambda: blame(ns), before, 10)


def test_a_node_that_is_back_soon_is_the_cause(node, ns):
    lost, _ = start_training(ns, node)
    with node.powered_off():
        pass
    (*_, summary), = wait_for_proof(ns, node)
    assert_match(summary, f"{lost.name}.*was lost with its node")
    assert_deleting_changes_nothing(ns)
    assert ns.node_rows()[node.name]["failures"] == 1


def test_a_dead_node_is_named_while_it_is_ready_and_stays_the_cause(cluster, node, ns):
    lost, waiting = start_training(ns, node)
    rank = lost["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"]
    with node.powered_off():
        wait_match(lambda: ns.pod(waiting.name).annotation("diagnosis"), f"^PeerSilent.*{lost.name}.*{node.name}")
        said = wait_match(lambda: ns.whichrank("top", "job/steady"), rf"\? unknown +rank {rank}[^\n]*last heard")
        assert "moving" not in said
        assert node.get().has_condition("Ready")

        with cluster.node_grace(STOCK_NODE_GRACE_SECONDS):
            wait_equal(lambda: node.get().condition("Ready")["status"], "Unknown")
        wait_for_proof(ns, node)
        assert ns.node_rows()[node.name]["health"] == "not-ready"

    # The kubelet now reports exit code 255, which must not replace what is proven.
    wait_for(lambda: ns.pod(lost.name), lambda pod: pod.phase == "Failed" or pod.main["restartCount"] > 0)
    stays_equal(lambda: [it[:3] for it in blame(ns)], [("node", "proven", node.name)], 15)
    assert_deleting_changes_nothing(ns)
