"""What is done to nodes and links unasked, and switching it off."""
import json
import re

import pytest

from harness.chart import usual_values, values_in
from harness.kube import Client
from harness.rig import FAULT_TAINT
from harness.waiting import assert_match, stays_equal, wait_equal, wait_for, wait_match
from harness.workloads import Job

RDMA_ERROR = ("n1:7:9 [0] transport/net_ib.cc:1700 NCCL WARN NET/IB : Got completion from peer 10.0.0.2<40000> with "
              "error 12, opcode 0, len 0, vendor err 129 (Recv)")


@pytest.fixture
def remediator(cluster):
    """The namespace of values-upkeep.yaml's template. The test plays the controller."""
    cluster.kubectl("apply", "-f", "tests/e2e/manifests/remediation.yaml")
    client = Client(cluster.api, "remediator")
    if client.name not in client.names("Namespace"):
        client.add("Namespace", client.name)
        template = {"template": {"spec": {"strategy": "hard"}}}
        wait_for(lambda: client.add("RebootRemediationTemplate", "reboot", spec=template))
    return client


@pytest.fixture
def values(remediator):
    return usual_values(values_in("values-upkeep"))


def wait_until_checked(cluster):
    wait_for(lambda: [node.get().annotation("checked") for node in cluster.nodes()], all)


def test_every_idle_node_is_checked_and_stays_in_service(cluster, chart):
    wait_until_checked(cluster)
    started = [event for event in chart.list("Event", fields="reason=Started")
               if event["involvedObject"]["name"].startswith("check-")]
    assert {event["source"]["host"] for event in started} == {"node-1", "node-2", "node-3"}
    assert cluster.client.names("Node", "whichrank.dev/state") == []
    assert_match(cluster.kubectl("whichrank", "check", "node-3"), "node-3:.*pass +rdma-transfer.*Go: ")


def test_a_dead_link_is_found_on_schedule_and_confirmed_after_an_error(cluster, chart, tenant):
    def faults():
        return [events().count("FabricFault") for events in watched]

    wait_until_checked(cluster)
    watched = [node.watch_events() for node in cluster.nodes()]
    job = Job("cut", 2, f"echo '{RDMA_ERROR}'; hang").one_pod_per_node()
    ends = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1", "node-3"]}]}
    job.pod["affinity"]["nodeAffinity"] = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ends]}}
    with cluster.node("node-3").dropping_roce("-s 10.201.0.101"):
        cluster.kubectl("-n", chart.name, "create", "job", "scheduled", "--from", "cronjob/whichrank")
        try:
            tenant.start(job)
            wait_equal(faults, [1, 0, 1])
            wait_match(lambda: json.dumps(tenant.diagnoses()), "A test between node-[13] and node-[13] failed too")
        finally:
            chart.delete("Job", "scheduled")


def test_a_node_that_reboots_without_its_card_is_not_back_until_it_has_it(cluster, chart, remediator):
    node = cluster.node("node-3")
    wait_until_checked(cluster)
    with node.port_down():
        wait_equal(lambda: remediator.get("RebootRemediation", node.name)["spec"]["strategy"], "hard")
        wait_equal(node.state, "in-repair")
        with node.powered_off(returns_with_rdma=False):
            pass
        succeeded = {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}
        remediator.patch("RebootRemediation", node.name, succeeded)
        wait_match(lambda: node.fault()["message"], "0 of the 1 RDMA cards")
        stays_equal(lambda: (node.state() == "in-service", FAULT_TAINT in node.taints()), (False, True), 10)
    wait_equal(node.state, "in-service")
    assert remediator.names("RebootRemediation") == []


def test_switching_off_removes_the_taint_of_an_acknowledged_node(cluster, chart, remediator):
    node = cluster.node("node-2")
    with node.port_down():
        wait_for(node.state, {"quarantined", "draining", "drained", "in-repair"}.__contains__)
        cluster.kubectl("whichrank", "acknowledge", node.name)
        wait_equal(node.state, "acknowledged")
        assert FAULT_TAINT in node.taints()
        chart.apply(usual_values({"nodes": {"taint": False}}))
        wait_equal(lambda: re.findall(r"whichrank\.dev/(node-fault|state|record|checked)", str(chart.list("Node"))), [])
    remediator.delete("RebootRemediation")
