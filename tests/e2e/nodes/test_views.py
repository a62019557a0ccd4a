"""No view gives good news that it has no evidence for."""
from harness.rig import GPUS
from harness.waiting import assert_match, wait_equal, wait_for, wait_match


def health(ns):
    return [row["health"] for _, row in sorted(ns.node_rows().items())]


def test_doctor_passes_a_working_installation(ns):
    wait_for(lambda: ns.whichrank("doctor", "--canary-seconds", 0))
    assert_match(ns.whichrank("doctor"), r"^(pass [^\n]*\n)+\nThe installation works")


def test_a_node_that_lacks_a_gpu_is_not_healthy(cluster, outsider):
    node = cluster.node("node-1")
    wait_equal(lambda: health(outsider), ["healthy", "healthy"])

    # The kubelet's next status undoes this, as no device plugin is behind it.
    def view_with_one_gpu_less():
        node.patch({"status": {"allocatable": {"nvidia.com/gpu": str(GPUS - 1)}}}, "status")
        return outsider.whichrank("nodes")

    try:
        said = wait_match(view_with_one_gpu_less, f"node-1 +suspect +{GPUS - 1}/{GPUS}")
    finally:
        node.advertise_gpus()
    assert f"Only {GPUS - 1} of its {GPUS} GPUs are allocatable" in said
    wait_equal(lambda: health(outsider), ["healthy", "healthy"])


def test_a_node_that_lacks_its_rdma_card_is_not_healthy(cluster, outsider):
    node = cluster.node("node-2")
    wait_equal(lambda: health(outsider), ["healthy", "healthy"])
    with node.without_rdma_device():
        wait_match(lambda: outsider.whichrank("nodes"), "node-2 +suspect.*0 of the 1 RDMA cards")
    wait_equal(lambda: health(outsider), ["healthy", "healthy"])


def test_a_node_without_an_agent_is_unknown(chart, cluster, outsider):
    wait_equal(lambda: health(outsider), ["healthy", "healthy"])
    with chart.agents_only_on("node-1"), cluster.node("node-2").port_down():
        wait_equal(lambda: health(outsider), ["healthy", "unknown"])
        assert_match(outsider.whichrank("nodes"), "1 unknown.*node-2 +unknown.*No agent is ready there")
        said = outsider.whichrank("fabric", "--seconds", 0, exits=2)
        assert "no fault" not in said
