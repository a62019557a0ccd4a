"""What is done to faulty nodes, across changes of leader. The scheduler and the controllers are real."""
import datetime
import json

import pytest

from harness.chart import merged, values_in
from harness.waiting import assert_match, stays_equal, wait_equal, wait_for, wait_match
from harness.workloads import gpu_pod, manifest

TAINTED = "NoSchedule"
DRIVER_LABEL = {"metadata": {"labels": {"nvidia.com/gpu.deploy.driver": "true"}}}


def three_healthy_nodes(operator, values):
    operator.install(values).lead()
    nodes = operator.add_nodes(3)
    for node in nodes:
        node.report("pass")
    return nodes


@pytest.fixture
def nodes(operator):
    return three_healthy_nodes(operator, values_in("values-breaker"))


def backdate_fault(node, minutes):
    health = json.loads(node.get().annotation("health"))
    fault = health["faults"]["rdma-ports"]
    since = datetime.datetime.fromisoformat(fault["since"]) - datetime.timedelta(minutes=minutes)
    fault["since"] = since.strftime("%Y-%m-%dT%H:%M:%SZ")
    node.cluster.client.annotate("Node", node.name, "health", json.dumps(health))


def test_faults_that_came_apart_stay_tainted_under_a_new_leader(operator, nodes):
    first, second, third = nodes
    first.report("fail")
    wait_equal(operator.kept_out, {first.name: TAINTED})
    wait_equal(first.state, "quarantined")
    backdate_fault(first, minutes=11)
    second.report("fail")
    both = {first.name: TAINTED, second.name: TAINTED}
    wait_equal(operator.kept_out, both)

    operator.lead()
    for node, status in (first, "fail"), (second, "fail"), (third, "pass"):
        node.report(status)
    stays_equal(operator.kept_out, both, 3)
    assert operator.metric("checks_demoted") == 0

    first.report("pass")
    wait_equal(operator.kept_out, {second.name: TAINTED})


def test_a_node_whose_card_has_gone_stays_out_until_it_is_released(operator, nodes, outsider):
    node = nodes[0]
    node.report("fail")
    wait_equal(operator.kept_out, {node.name: TAINTED})
    node.report("skip", cards=0)
    wait_match(lambda: node.fault()["message"], "0 of the 1 RDMA cards")
    stays_equal(operator.kept_out, {node.name: TAINTED}, 3)
    outsider.whichrank("release", node.name)
    wait_equal(node.state, "in-service")


def test_a_demotion_outlives_its_leader(operator, nodes, outsider):
    ns = outsider
    ns.create(gpu_pod("asker", {"whichrank.dev/injected": "true"}, nodeName="node-3"))
    token = ns.token_for_operator("asker")
    for node in nodes[:2]:
        node.report("fail")
    wait_equal(lambda: operator.metric("checks_demoted"), 1)
    wait_equal(operator.kept_out, {})
    wait_match(lambda: ns.whichrank("doctor", "--canary-seconds", 0, exits=1), "fail +demoted [^\n]*rdma-ports")

    operator.lead()
    status, said = operator.post("peers", {}, token)
    assert status == 200 and json.loads(said)["demoted"] == ["rdma-ports"]
    assert_match(said, '"responders":.*node-[12].*node-[12]')
    assert operator.post("witness", {"nodes": ["node-1", "node-2"]}, token)[0] == 200
    assert operator.post("witness", {"nodes": ["node-1", "node-3"]}, token)[0] == 403, "not this pod's responders"
    assert operator.kept_out() == {}

    for node in nodes[:2]:
        node.report("pass")
    for node in nodes[:2]:
        wait_equal(node.state, "in-service")


def test_a_node_of_the_gpu_operator_is_cordoned_drained_and_remediated(operator, outsider):
    def pods(app):
        return ns.list("Pod", f"app={app}")

    ns = outsider
    ns.create_all(manifest("remediation"))
    wait_for(lambda: ns.add("RebootRemediationTemplate", "reboot", spec={"template": {"spec": {"strategy": "hard"}}}))
    # An earlier repair left this one.
    wait_for(lambda: ns.add("RebootRemediation", "node-1", {"whichrank.dev/node-task": "repair"},
                            status={"conditions": [{"type": "Succeeded", "status": "True"}]}))
    changes = {"checkIdleHours": 0, "drainBarePods": False, "drainEmptyDirs": False, "taint": True,
               "remediationTemplate": {"namespace": ns.name}}
    node, _, _ = three_healthy_nodes(operator, merged(values_in("values-upkeep"), {"nodes": changes}))
    node.patch(DRIVER_LABEL)
    ns.start_manifest("drain-spares")
    (tolerant,), (scratch,) = wait_for(lambda: pods("tolerant")), wait_for(lambda: pods("scratch"))

    node.report("fail")
    wait_equal(operator.kept_out, {node.name: "PreferNoSchedule"})
    assert node.get()["spec"]["unschedulable"]
    ns.start_manifest("gpu-operand")
    wait_equal(lambda: pods("driver")[0].node, node.name)

    wait_match(lambda: node.get().annotation("record"), f"{ns.name}/bare, {ns.name}/{scratch.name} run")
    wait_for(lambda: ns.names("Pod"), lambda names: tolerant.name not in names)
    assert node.state() == "draining"
    assert {"bare", scratch.name} <= set(ns.names("Pod"))

    ns.delete("Pod", "bare")
    ns.delete("Deployment", "scratch")
    wait_equal(lambda: ns.get("RebootRemediation", node.name)["spec"]["strategy"], "hard")
    wait_equal(node.state, "in-repair")
    assert [pod.node for pod in pods("tolerant")] == [node.name], "a pod that tolerates every taint comes back"


def test_the_clean_up_leaves_nothing_but_an_administrators_cordon(operator):
    nodes = three_healthy_nodes(operator, {"nodes": {"taint": True, "maxTaintedPercent": 100}})
    nodes[1].patch({"spec": {"unschedulable": True}})
    for node in nodes[:2]:
        node.patch(DRIVER_LABEL)
        node.report("fail")
    wait_equal(operator.kept_out, {"node-1": "PreferNoSchedule", "node-2": "PreferNoSchedule"})
    assert nodes[0].get()["spec"]["unschedulable"]

    operator.stop()
    operator.cluster.kubectl("create", "clusterrolebinding", "clean-up", "--clusterrole", "cluster-admin",
                             "--serviceaccount", "whichrank:whichrank")
    wait_for(operator.clean_up, lambda _: True)
    assert [node.name for node in nodes if "whichrank.dev/" in json.dumps(node.get())] == []
    assert [node.get()["spec"].get("unschedulable") for node in nodes] == [None, True, None]
