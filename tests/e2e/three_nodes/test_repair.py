"""A node's way back. The repair brings its port up, unless it has the file /var/lib/unrepairable."""
import contextlib

import pytest

from harness.chart import usual_values, values_in
from harness.waiting import assert_match, stays_equal, wait_equal, wait_for
from harness.workloads import Job, bare_pod

REPAIRS = "whichrank.dev/node-task=repair"


@pytest.fixture
def values():
    return usual_values(values_in("values-repair"))


@pytest.fixture
def node(cluster, chart):
    """One that has had no repair, and afterwards remembers none."""
    node = cluster.node("node-2")
    yield node
    if node.state() not in (None, "in-service"):
        cluster.kubectl("whichrank", "release", node.name)
        wait_equal(node.state, "in-service")
    cluster.client.annotate("Node", node.name, "record", None)
    chart.delete("Job")


def test_a_node_is_repaired_once_and_then_needs_a_person(chart, node, tenant, outsider):
    def repairs():
        return len(chart.list("Job", REPAIRS))

    events = node.watch_events()
    outsider.create(bare_pod("resident", {"app": "resident"}, nodeName=node.name, terminationGracePeriodSeconds=1))
    outsider.add("PodDisruptionBudget", "resident", spec={
        "minAvailable": 1, "selector": {"matchLabels": {"app": "resident"}}})
    outsider.wait_pods(1, lambda pod: pod.has_condition("Ready"))

    with node.port_down():
        tenant.start(Job("retried", 1, "true").retries(0).needs_rdma().tolerates_taints().prefers_node(node.name))
        tenant.wait_job("retried", "Complete")
        assert [(pod.node == node.name, pod.exit_of("preflight")) for pod in tenant.pods()] == [(True, 91), (False, 0)]

        wait_equal(node.state, "draining")
        # The drain evicts the operator too, if it runs there. The replica to kill is the one that leads after that.
        wait_for(chart.leader, lambda leader: leader.node != node.name)
        assert "deletionTimestamp" not in outsider.pod("resident")["metadata"], "its disruption budget must hold"
        assert repairs() == 0
        chart.kill_leader()
        outsider.delete("PodDisruptionBudget", "resident")
        wait_equal(node.state, "in-service")
    node.wait_until_untainted()
    assert (outsider.pods(), repairs()) == ([], 1)
    steps = {f"Node{step}" for step in ("Quarantined", "Draining", "Drained", "InRepair", "Retesting", "InService")}
    wait_for(events, steps.issubset)

    with node.changed("touch /var/lib/unrepairable", "rm /var/lib/unrepairable"), node.port_down():
        wait_equal(node.state, "needs-person")
        assert_match(tenant.whichrank("nodes"), "node-2 +faulty,needs-person,tainted")
    stays_equal(lambda: (node.state(), repairs()), ("needs-person", 2), 8)
    tenant.whichrank("release", node.name)
    wait_equal(node.state, "in-service")
    node.wait_until_untainted()
    assert_match(tenant.whichrank("report"), "GPU-hours were lost.*node's fault to its return.*by node")


def test_no_node_is_drained_when_all_fail(cluster, values):
    nodes = cluster.nodes()
    events = nodes[0].watch_events()
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.enter_context(node.port_down())
        wait_for(events, lambda reasons: "ActionWithheld" in reasons)
        wait_for(lambda: {node.state() for node in nodes}, {"suspect", "quarantined"}.issuperset)
        stays_equal(lambda: {node.state() for node in nodes} - {"suspect", "quarantined"}, set(),
                    values["nodes"]["settleSeconds"] + 7)
    for node in nodes:
        wait_equal(node.state, "in-service")
