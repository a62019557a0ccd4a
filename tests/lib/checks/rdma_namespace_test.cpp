#include <fmt/core.h>

#include <random>

#include "lib/checks/node.h"
#include "lib/checks/selection.h"
#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

std::vector<Gid> gids_on(const std::string& interface, int subnet, bool has_address, int first_index = 0) {
  std::vector<Gid> gids(has_address ? 4 : 2);
  for (int i = 0; i < std::ssize(gids); ++i) {
    gids[i] = {first_index + i,
               i < 2 ? "fe80:0000:0000:0000:0a00:27ff:fe00:0001"
                     : fmt::format("0000:0000:0000:0000:0000:ffff:0a00:{:02x}01", subnet),
               i % 2 == 0 ? "IB/RoCE v1" : "RoCE v2", interface};
  }
  return gids;
}

NodeFacts roce_node(int ports, bool has_addresses) {
  NodeFacts node;
  for (int i = 0; i < ports; ++i) {
    const std::string interface = fmt::format("rdma{}", i);
    node.rdma_ports.push_back({.device = fmt::format("mlx5_{}", i),
                               .driver = "mlx5_core",
                               .verbs_node = fmt::format("uverbs{}", i),
                               .state = "ACTIVE",
                               .link_layer = "Ethernet",
                               .interface = interface,
                               .gids_read = true,
                               .gids = gids_on(interface, i, has_addresses)});
  }
  return node;
}

Inputs pod_on(const NodeFacts& node, bool host_network) {
  Inputs inputs{.node = node, .pod = {.settings = {{kSpansNodesSetting, "1"}}, .interfaces = {{"eth0"}}}};
  inputs.peers = PeerGroup{.self = {.uid = "uid", .host_network = host_network}};
  for (const RdmaPort& port : node.rdma_ports) {
    inputs.pod.rdma_devices.push_back(port.device);
    if (host_network) inputs.pod.interfaces.push_back({port.interface});
  }
  return inputs;
}

Finding pods_finding(const Inputs& inputs) { return judge(*find_check("rdma-ports"), inputs); }

Finding agents_finding(const NodeFacts& node) {
  const std::vector<Finding> findings = judge_node(node);
  return *std::ranges::find(findings, "rdma-ports", &Finding::id);
}

// Each host is healthy. Its pod has no RoCE interface, or one with no address, and may name any GID index.
TEST(RdmaNamespaces, AMisconfiguredPodIsNeverTheNodesFault) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    const bool is_ofed = random() % 2 == 0;
    const bool has_interface = random() % 3 == 0;
    NodeFacts node = roce_node(static_cast<int>(1 + random() % 8), random() % 2 == 0);
    Inputs inputs = pod_on(node, false);
    for (RdmaPort& port : inputs.node.rdma_ports) {
      if (is_ofed) port.gids.clear();
      if (has_interface) std::ranges::copy(gids_on("net1", 0, false, 4), std::back_inserter(port.gids));
      port.interface = port.gids.empty() ? "" : port.gids.front().interface;
    }
    if (has_interface) inputs.pod.interfaces.push_back({"net1"});
    if (random() % 2 == 0) inputs.pod.settings["NCCL_IB_GID_INDEX"] = std::to_string(random() % 8);
    if (!has_interface && is_ofed && random() % 2 == 0) inputs.peers.reset();

    const Finding finding = pods_finding(inputs);
    ASSERT_NE(finding.status, kPass) << "seed " << seed;
    ASSERT_EQ(finding.fault, Fault::job) << "seed " << seed << ": " << finding.summary;
    ASSERT_TRUE(has_interface || finding.status == kFail) << "seed " << seed;

    // The agent cannot see the GIDs of a virtual function that a pod has, or any if it is kept out of the host's
    // network.
    for (RdmaPort& port : node.rdma_ports) {
      if (is_ofed && random() % 2 == 0) port.gids.clear();
    }
    ASSERT_THAT(agents_finding(node), Is(kPass, "active")) << "seed " << seed;
  }
}

TEST(RdmaNamespaces, AHostThatLostOneAddressIsStillAtFault) {
  NodeFacts node = roce_node(4, true);
  Inputs inputs = pod_on(node, true);
  inputs.pod.settings["NCCL_IB_GID_INDEX"] = "3";
  EXPECT_THAT(pods_finding(inputs), Is(kPass, "active"));
  inputs.node.rdma_ports[2].gids.resize(2);
  EXPECT_THAT(pods_finding(inputs), Is(kFail, "Give rdma2 an IP address"));
  EXPECT_EQ(pods_finding(inputs).fault, Fault::node);
  EXPECT_THAT(agents_finding(inputs.node), Is(kWarn, "mlx5_2:1 would use link-local"));
}

TEST(RdmaNamespaces, TheAddressRangeChoosesAmongGidsAsInNccl) {
  RdmaPort port = roce_node(1, true).rdma_ports[0];
  std::ranges::copy(gids_on("rdma0.7", 7, true, 4), std::back_inserter(port.gids));
  port.gids.push_back({8, "2001:0db8:0001:0000:0000:0000:0000:0001", "RoCE v2", "rdma0"});
  port.gids.push_back({9, "2001:0db8:0002:0000:0000:0000:0000:0001", "RoCE v2", "rdma0"});
  const auto index = [&](const char* range, const char* family = "") {
    return gid_in_force(port, {.settings = {{"NCCL_IB_ADDR_RANGE", range}, {"NCCL_IB_ADDR_FAMILY", family}}})->index;
  };
  EXPECT_EQ(index("10.0.7.0/24"), 7);
  EXPECT_EQ(index("10.0.0.0/24"), 3);
  EXPECT_EQ(index("192.0.2.0/24"), 0);
  for (const char* ignored : {"", "10.0.7.0", "10.0.7.0/33", "10.0.7/24", "2001:db8:2::/48"})
    EXPECT_EQ(index(ignored), 3) << ignored;
  EXPECT_EQ(index("", "AF_INET6"), 8);
  EXPECT_EQ(index("2001:db8:2::/48", "AF_INET6"), 9);
}

}  // namespace
}  // namespace whichrank::checks
