#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

constexpr const char* kDown = "1: DOWN";

struct RdmaPorts : CheckTest {
  RdmaPorts() : CheckTest("rdma-ports") {}
};

TEST_F(RdmaPorts, ANamedPortThatIsDownIsTheNodesFault) {
  host.port("mlx5_0");
  host.port("mlx5_1", kDown);
  for (const auto& [name, value] : {std::pair{"NCCL_IB_HCA", "mlx5_0,mlx5_1"},
                                    {"NCCL_IB_HCA", "=mlx5_1:1"},
                                    {"NCCL_IB_HCA", "mlx5_1:1:0:2"},
                                    {"UCX_NET_DEVICES", "eth0,mlx5_1:1"}}) {
    const Finding finding = check({{name, value}});
    EXPECT_THAT(finding, Is(kFail, std::string("mlx5_1:1 is DOWN (Polling), and ") + name)) << value;
    EXPECT_EQ(finding.fault, Fault::node);
  }
}

TEST_F(RdmaPorts, APortThatTheJobWouldNotUseMayBeDown) {
  host.port("mlx5_0");
  host.port("mlx5_1", kDown);
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_0"}}), Is(kPass, "mlx5_0:1 is active"));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "^=mlx5_1"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"UCX_NET_DEVICES", "mlx5_0:1"}}), Is(kPass, ""));
  host.withhold("mlx5_1");
  EXPECT_THAT(check(), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_0,mlx5_1"}}), Is(kPass, "")) << "another pod's card";
}

TEST_F(RdmaPorts, SomeDownWithNoSelectionOrOnlyAPrefixWarns) {
  host.port("mlx5_1");
  host.port("mlx5_10", kDown);
  for (const char* value : {"", "mlx5", "mlx5_", "mlx5_1"})
    EXPECT_THAT(check({{"NCCL_IB_HCA", value}}), Is(kWarn, "mlx5_10:1 is DOWN")) << value;
  EXPECT_THAT(check({{"UCX_NET_DEVICES", "all"}}), Is(kWarn, ""));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "=mlx5_1"}}), Is(kPass, ""));
}

TEST_F(RdmaPorts, ACardsSecondPortMayBeUncabledUnlessItIsNamed) {
  host.port("mlx4_0");
  host.port("mlx4_0", kDown, "", 2);
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx4_0"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx4_0:2"}}), Is(kFail, "mlx4_0:2"));
}

TEST_F(RdmaPorts, AnAllocatedPortThatIsDownFails) {
  host.card("04:00.0", "");
  host.port("mlx5_0");
  host.port("mlx5_1", kDown, "04:00.0");
  EXPECT_THAT(check({{"PCIDEVICE_NVIDIA_COM_RAIL", "0000:04:00.0"}}), Is(kFail, "allocated"));
  host.port("mlx5_2");
  host.withhold("mlx5_0");
  host.withhold("mlx5_2");
  EXPECT_THAT(check(), Is(kFail, "No RDMA port is active: mlx5_1:1 is DOWN"));
}

TEST_F(RdmaPorts, NoActivePortFailsOnlyAJobThatNeedsOne) {
  host.port("mlx5_0", "2: INIT");
  EXPECT_THAT(check(), Is(kWarn, "NCCL will use sockets"));
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}}), Is(kFail, "does not set NCCL_IB_DISABLE=1"));
  EXPECT_THAT(check({{"SLURM_JOB_NUM_NODES", "2"}}), Is(kFail, ""));
  EXPECT_THAT(check({{"SLURM_JOB_NUM_NODES", "1"}}), Is(kSkip, "no second node"));
  EXPECT_THAT(check({{kSpansNodesSetting, "0"}, {"NCCL_IB_HCA", "mlx5"}}), Is(kSkip, "no second node"));
  EXPECT_THAT(check({{kSpansNodesSetting, "0"}, {kRdmaSetting, "1"}}), Is(kFail, ""));
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}, {"NCCL_NET", "socket"}}), Is(kSkip, "NCCL_NET=Socket"));
  EXPECT_THAT(check().next, HasSubstr("subnet manager"));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5"}}), Is(kFail, ""));
  EXPECT_THAT(check({{"NCCL_IB_DISABLE", "1"}, {"NCCL_IB_HCA", "mlx5_0"}}), Is(kSkip, ""));
}

TEST_F(RdmaPorts, APodWithNoDeviceIsJudgedOnlyOnWhatItNames) {
  host.port("mlx5_0", kDown);
  host.withhold("mlx5_0");
  EXPECT_THAT(check(), Is(kSkip, ""));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_0"}}), Is(kFail, ""));
  host.write("/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE");
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_0"}}), Is(kWarn, "cannot open"));
}

TEST_F(RdmaPorts, NamesThatLeaveTheJobNoneOfTheNodesPortsAreTheJobsFault) {
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_9"}}), Is(kWarn, "has none"));
  host.port("mlx5_0");
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_0,mlx5_9"}}), Is(kWarn, "mlx5_9"));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_9"}}), Is(kFail, "this node has mlx5_0:1"));
  EXPECT_EQ(check({{"NCCL_IB_HCA", "mlx5_9"}}).fault, Fault::job);
  host.withhold("mlx5_0");
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_9"}}), Is(kWarn, "")) << "a launcher";
}

TEST_F(RdmaPorts, OldCountersAreNoFault) {
  host.port("mlx5_0");
  host.write("/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "255");
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(RdmaPorts, RoceNeedsAGidAtTheIndexInForce) {
  host.roce_port("mlx5_0", "eth1");
  EXPECT_THAT(check(), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "3"}}).rules_out, Contains("wrong-gid-index"));
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "-1"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "0"}}), Is(kWarn, "link-local"));
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "5"}}), Is(kFail, "set NCCL_IB_GID_INDEX=3"));
  EXPECT_EQ(check({{"NCCL_IB_GID_INDEX", "5"}}).fault, Fault::job);
}

TEST_F(RdmaPorts, RoceWithNoAddressIsTheNodesFault) {
  host.roce_port("mlx5_0", "eth1", false);
  EXPECT_THAT(check(), Is(kWarn, "Give eth1 an IP address"));
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "3"}}), Is(kFail, "Give eth1 an IP address"));
  EXPECT_EQ(check({{"NCCL_IB_GID_INDEX", "3"}}).fault, Fault::node);
}

TEST_F(RdmaPorts, AGidOfAnotherNetworkNamespaceIsNotUsable) {
  host.roce_port("mlx5_0", "eth1");
  host.remove("/sys/class/net/eth1");
  host.write("/sys/class/net/eth0/mtu", "1500");
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}}), Is(kFail, "belongs to eth1, which is not in this pod's network"));
  EXPECT_THAT(check({{kSpansNodesSetting, "0"}}), Is(kSkip, ""));
  Inputs inputs = read();
  EXPECT_THAT(judged(inputs), Is(kWarn, "belongs to eth1"));
  inputs.peers = PeerGroup{.self = {.pod = "a", .node = "gpu-1"}, .others = {{.pod = "b", .node = "gpu-2"}}};
  EXPECT_THAT(judged(inputs), Is(kFail, "belongs to eth1")) << "a peer shows that the job spans nodes";
  inputs.peers->self.independent = true;
  EXPECT_THAT(judged(inputs), Is(kSkip, ""));
  host.roce_port("mlx5_1", "net1");
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}}), Is(kWarn, "mlx5_0:1"));
}

TEST_F(RdmaPorts, ShortOrMissingFilesAreUnknown) {
  for (const char* state : {"", "4", "4: ACT", "\xff\xfe"}) {
    host.port("mlx5_0", state);
    EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5_0"}}), Is(kUnknown, "could not be read")) << state;
  }
  host.roce_port("mlx5_0", "eth1");
  host.remove("/sys/class/infiniband/mlx5_0/ports/1/gids");
  EXPECT_THAT(check(), Is(kUnknown, "GIDs"));
}

TEST_F(RdmaPorts, NamesStayTextInCommands) {
  host.port("a;reboot\x1b[2J", kDown);
  EXPECT_THAT(check(), Is(kWarn, "rdma link show 'a;reboot/1'"));
}

struct RdmaTransfer : CheckTest {
  RdmaTransfer() : CheckTest("rdma-transfer") { gpu_beside_a_card(); }

  Finding check_across_nodes(Settings settings = {}) const {
    settings.emplace(kSpansNodesSetting, "1");
    return CheckTest::check(std::move(settings));
  }

  Finding after(Outcome from_host, Outcome peer_memory = Outcome::ok, Outcome dma_buf = Outcome::ok) {
    std::erase_if(probes.steps, [](const ProbeStep& step) { return step.port == "mlx5_0:1"; });
    probes.steps.push_back({.task = Task::rdma_host, .port = "mlx5_0:1", .outcome = from_host});
    probes.steps.push_back({.task = Task::rdma_peer_memory, .gpu = 0, .port = "mlx5_0:1", .outcome = peer_memory});
    probes.steps.push_back({.task = Task::rdma_dma_buf, .gpu = 0, .port = "mlx5_0:1", .outcome = dma_buf});
    return check_across_nodes();
  }
};

TEST_F(RdmaTransfer, SaysWhichGpudirectPathWorks) {
  EXPECT_THAT(after(Outcome::ok), Is(kPass, "by dma-buf and peer memory."));
  EXPECT_THAT(after(Outcome::ok, Outcome::refused), Is(kPass, "by dma-buf."));
  EXPECT_THAT(after(Outcome::ok, Outcome::refused, Outcome::unsupported), Is(kWarn, "modprobe nvidia-peermem"));
  thresholds["require_gpudirect"] = 1;
  EXPECT_THAT(check_across_nodes(), Is(kFail, "not available on mlx5_0:1"));
}

TEST_F(RdmaTransfer, ABrokenWriteFromGpuMemoryBlocksOnlyOnAPathThatTheJobUses) {
  EXPECT_THAT(after(Outcome::ok, Outcome::hardware_error),
              Is(kFail, "mlx5_0:1 from the memory of GPU 0 (0000:03:00.0)"));
  EXPECT_THAT(check_across_nodes({{"NCCL_NET_GDR_LEVEL", "LOC"}}), Is(kWarn, ""));
}

TEST_F(RdmaTransfer, WrongDataBlocksAndDoubtDoesNot) {
  EXPECT_THAT(after(Outcome::wrong_data), Is(kFail, "mlx5_0:1"));
  EXPECT_THAT(after(Outcome::unsupported), Is(kUnknown, ""));
  EXPECT_THAT(after(Outcome::crashed), Is(kUnknown, ""));
  EXPECT_THAT(after(Outcome::hung), Is(kWarn, "")) << "this kind of card may have no loopback";
  host.card("05:00.0", "");
  host.port("mlx5_1", "4: ACTIVE", "05:00.0");
  probes.steps.push_back({.task = Task::rdma_host, .port = "mlx5_1:1"});
  EXPECT_THAT(after(Outcome::hung), Is(kFail, ""));
}

TEST_F(RdmaTransfer, BlocksOnlyAJobThatIsKnownToUseRdma) {
  for (const Outcome outcome : {Outcome::wrong_data, Outcome::memlock}) {
    EXPECT_THAT(after(outcome), Is(kFail, ""));
    EXPECT_THAT(CheckTest::check(), Is(kWarn, ""));
    EXPECT_THAT(check_across_nodes({{kSpansNodesSetting, "0"}}), Is(kSkip, ""));
  }
}

TEST_F(RdmaTransfer, EfaIsNotTried) {
  host.bind("04:00.0", "efa");
  EXPECT_THAT(check_across_nodes(), Is(kSkip, "EFA"));
}

}  // namespace
}  // namespace whichrank::checks
