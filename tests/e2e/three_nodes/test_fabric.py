"""Faults between three nodes whose Soft-RoCE ports all stay ACTIVE."""
import contextlib

import pytest

from harness.chart import usual_values, values_in
from harness.waiting import assert_match, wait_match
from harness.workloads import Job

FROM_NODE_1 = "-s 10.201.0.101"


@pytest.fixture
def values():
    """Those of test_repair.py, which spares an upgrade. No node is drained here."""
    return usual_values(values_in("values-repair"))


def start_rdma_job(ns, name, node):
    """One pod of a job that spans nodes. With no device plugin, only a privileged pod has the device."""
    job = Job(name, 1, "true").on_node(node).without_policy().retries(0).as_root().needs_rdma()
    job.pod["hostNetwork"] = True
    job.trainer["securityContext"] = {"privileged": True}
    ns.start(job.setting("PET_NNODES", "2").setting("NCCL_IB_TIMEOUT", "17"))


def preflight_of(ns, job):
    """Its exit code, and its finding for rdma-fabric."""
    pod, = ns.wait_pods(1, lambda pod: pod.exit_of("preflight") is not None, job)
    lines = ns.logs(pod.name, "whichrank-preflight").splitlines()
    start = next(number for number, line in enumerate(lines) if " rdma-fabric " in line)
    return f"{pod.exit_of('preflight')} {' '.join(lines[start:start + 2])}"


def fabric(ns, exits):
    return ns.whichrank("fabric", "--seconds", 0, exits=exits)


def test_a_healthy_fabric_has_no_fault_and_blocks_nothing(ns):
    assert_match(ns.whichrank("fabric", "--seconds", 0.5), "3 nodes in [0-9]+ rounds: no fault.*node-3 +rxe0:1 +2 +0 ")
    start_rdma_job(ns, "healthy", "node-3")
    assert_match(preflight_of(ns, "healthy"), "^0 pass +rdma-fabric +Verified a write to node-[12]")
    ns.wait_job("healthy", "Complete")
    # A virtual machine cannot see its host's ACS. test_upkeep.py skips that check, and so gets a Go.
    assert_match(ns.whichrank("check", "node-3", exits=2), "node-3:.*pass +rdma-transfer.*Not checked: acs could not")


def test_a_node_that_drops_roce_blocks_only_its_own_pods(cluster, chart, ns):
    node = cluster.node("node-3")
    with node.dropping_roce():
        start_rdma_job(ns, "cut-off", node.name)
        start_rdma_job(ns, "bystander", "node-1")
        assert_match(preflight_of(ns, "cut-off"), "^91 fail +rdma-fabric .*rxe0:1.*Those two reach each other")
        assert_match(preflight_of(ns, "bystander"), "^0 (pass|warn) ")
        assert_match(fabric(ns, 1), "1 fault.*Port rxe0:1 of node-3: no RDMA write arrives")

        # The operator still names agents that do not answer, as it does for a while after they have gone.
        with contextlib.ExitStack() as stack:
            for other in "node-1", "node-2":
                agent = chart.agent_on(other)["status"]["podIP"]
                stack.enter_context(cluster.node(other).dropping(f"-s 10.200.0.103 -d {agent} -p tcp --dport 8443"))
            start_rdma_job(ns, "unanswered", node.name)
            assert_match(preflight_of(ns, "unanswered"), "^0 unknown +rdma-fabric ")

    # The namespace's next pod that passes there takes back the mark that the blocked one left on the node.
    start_rdma_job(ns, "mended", node.name)
    assert_match(preflight_of(ns, "mended"), "^0 pass ")


def test_one_dead_link_is_named_and_blocks_neither_end(cluster, ns):
    with cluster.node("node-3").dropping_roce(FROM_NODE_1):
        ends = {"one-end": "node-3", "other-end": "node-1"}
        for job, node in ends.items():
            start_rdma_job(ns, job, node)
        for job in ends:
            assert_match(preflight_of(ns, job), "^0 (pass|warn) ")
        assert_match(fabric(ns, 1), "1 fault.*The link between node-1 and node-3, on rxe0:1: no RDMA write")


def test_faults_of_mtu_are_named(cluster, ns):
    node = cluster.node("node-2")
    with node.dropping_roce("-m length --length 900:9000"):  # as a switch port with too small an MTU does
        assert_match(fabric(ns, 1), "1 fault.*Port rxe0:1 of node-2: small writes arrive")
    with node.changed("ip link set eth1 mtu 700", "ip link set eth1 mtu 1500"):
        assert_match(fabric(ns, 1), "1 fault.*Port rxe0:1 of node-2: its MTU is smaller .512, where others have 1024")


def test_a_throttled_rail_is_named_on_a_heat_map(cluster, ns):
    # On the way in, because a queue that holds Soft-RoCE's own packets can crash the node's kernel.
    throttle = """ip link add slow up type ifb
                  tc qdisc add dev slow root tbf rate 8mbit burst 16kb limit 4mb
                  tc qdisc add dev eth1 ingress
                  tc filter add dev eth1 ingress matchall action mirred egress redirect dev slow"""
    with cluster.node("node-1").changed(throttle, "tc qdisc delete dev eth1 ingress; ip link delete slow"):
        page = ns.whichrank("fabric", "--force", "-o", "html", exits=1)
    assert_match(page, "Port rxe0:1 of node-1: it is slow.*Links on rxe0:1")


def test_a_node_that_cannot_be_tested_is_not_called_sound(cluster, ns):
    def unknown_fabric():
        """Until the agent has read its ports again, it offers the one that is gone, and both ends of a link are untested."""
        said = fabric(ns, 2)
        assert "unknown, because not all could be tested" in said and "no fault" not in said
        return said

    with cluster.node("node-3").without_rdma_device():
        wait_match(unknown_fabric, r"Not tested: node-3\..*Next: ")
