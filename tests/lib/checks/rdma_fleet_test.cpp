#include <fmt/core.h>

#include <numeric>
#include <random>

#include "lib/checks/rdma_fabric_tests.h"
#include "lib/fabric/pairing.h"
#include "lib/fabric/report.h"
#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

using fabric::Delivery;
using fabric::Invitation;

enum class Network { infiniband, roce_subnets, roce_routed };

// Nodes whose rails do not reach each other. Some have one more card, on a network of its own, which shifts the names
// of those after it, and perhaps their PCI addresses.
class Fleet {
 public:
  static constexpr int kStorage = 99;

  Fleet(unsigned seed, int size, bool may_shift_addresses) : random(seed) {
    const auto network = static_cast<Network>(random() % 3);
    const int rails = static_cast<int>(2 + random() % 7);
    for (int n = 0; n < size; ++n) {
      std::vector<int> order(rails);
      std::iota(order.begin(), order.end(), 0);
      if (random() % 3 == 0) order.insert(order.begin() + static_cast<int>(random() % rails), kStorage);
      const bool shifts_addresses = may_shift_addresses && random() % 2 == 0;
      NodeFacts& node = nodes.emplace_back();
      for (int i = 0; i < std::ssize(order); ++i) {
        node.rdma_ports.push_back(port_of(network, n, order[i], i, shifts_addresses ? i : order[i]));
        rail_of_[{n, node.rdma_ports.back().name()}] = order[i];
      }
    }
  }

  int rail_of(int node, const std::string& port) const { return rail_of_.at({node, port}); }

  std::string random_compute_port(int node) {
    for (;;) {
      const std::string port = nodes[node].rdma_ports[random() % nodes[node].rdma_ports.size()].name();
      if (rail_of(node, port) != kStorage) return port;
    }
  }

  // The ends pass through JSON, as they do between nodes.
  FabricTests::WithNode test(int from, const std::vector<EndChoice>& ends, int to) {
    FabricTests::WithNode tested{.node = std::to_string(to)};
    for (const EndChoice& end : ends) {
      Invitation asked = sent(end.invitation);
      if (has_old_agents) asked = {.port = asked.port, .gid = asked.gid, .gid_type = asked.gid_type};
      Invitation its = sent(end_to_answer(nodes[to], asked).invitation);
      if (has_old_agents) its = {.port = its.port, .gid = its.gid, .gid_type = its.gid_type, .error = its.error};
      tested.own_ends.push_back(end.invitation);
      tested.its_ends.push_back(its);
      tested.measurements.push_back(
          {.port = asked.port, .peer_port = its.port, .result = deliver(from, asked, to, its)});
    }
    now += 0.5s;
    ++tests;
    return tested;
  }

  Finding preflight(Settings settings = {}) {
    Inputs inputs{.node = nodes[0], .pod = {.settings = std::move(settings)}};
    inputs.pod.settings[kSpansNodesSetting] = "1";
    inputs.peers = PeerGroup{.self = {.host_network = true}};
    for (const RdmaPort& port : nodes[0].rdma_ports) inputs.pod.rdma_devices.push_back(port.device);
    const auto witness = [&](const std::string& /*node*/, const std::string& /*other*/) {
      std::vector<EndChoice> ends;
      for (const RdmaPort& port : nodes[2].rdma_ports) ends.push_back(end_of_node(nodes[2], port));
      return fabric::measurements_from_json(to_json(test(2, ends, 1).measurements));
    };
    inputs.fabric = run_fabric_tests(inputs, {"1", "2"},
                                     {.test = [&](auto& node, auto& ends) { return test(0, ends, std::stoi(node)); },
                                      .witness = witness,
                                      .now = [&] { return now; },
                                      .wait = [&](Seconds time) { now += time; }});
    return judge(*find_check("rdma-fabric"), inputs);
  }

  Json survey() {
    std::vector<fabric::Node> described;
    for (const NodeFacts& facts : nodes) {
      fabric::Node& node = described.emplace_back(fabric::Node{.name = fmt::format("{:02}", described.size())});
      for (const RdmaPort& port : facts.rdma_ports) {
        node.ports.push_back(port.name());
        node.descriptions.push_back(sent(end_of_node(facts, port).invitation));
      }
    }
    fabric::Survey survey(std::move(described));
    for (auto round = survey.next_round(); !round.empty(); round = survey.next_round()) {
      for (const fabric::Survey::Test& planned : round) {
        const NodeFacts& node = nodes[planned.a];
        std::vector<EndChoice> ends;
        for (const fabric::PortPair& pair : survey.pairs_of(planned)) {
          ends.push_back(end_of_node(node, *std::ranges::find(node.rdma_ports, pair.from, &RdmaPort::name)));
          ends.back().invitation.wanted = pair.to;
        }
        survey.add(planned, test(planned.a, ends, planned.b).measurements, false);
      }
    }
    return report_of(survey, {}, {});
  }

  std::mt19937 random;
  std::vector<NodeFacts> nodes;
  std::pair<int, std::string> dead_port;
  SteadyTime dead_until = SteadyTime::max();
  int dropped_level = -1;  // on the first node
  bool has_old_agents = false;
  SteadyTime now;
  int tests = 0;

 private:
  static Invitation sent(const Invitation& end) {
    return fabric::session_from_json(to_json(fabric::Session{.ends = {end}})).ends.at(0);
  }

  static RdmaPort port_of(Network network, int node, int rail, int name, int slot) {
    RdmaPort port{.device = fmt::format("mlx5_{}", name),
                  .pci_address = fmt::format("0000:{:02x}:00.0", 16 + slot),
                  .verbs_node = "uverbs",
                  .state = "ACTIVE",
                  .link_layer = network == Network::infiniband ? "InfiniBand" : "Ethernet"};
    if (network == Network::infiniband) {
      port.infiniband_gid = fmt::format("fe80:0000:0000:0000:0000:0000:{:04x}:{:04x}", node, rail);
    } else {
      const int subnet = network == Network::roce_routed ? node : 0;
      port.gids = {
          {3, fmt::format("0000:0000:0000:0000:0000:ffff:0a{:02x}:{:02x}{:02x}", subnet, rail, node), "RoCE v2"}};
    }
    return port;
  }

  Delivery deliver(int from, const Invitation& own, int to, const Invitation& its) const {
    if (!its.error.empty()) return Delivery::untested;
    if (own.gid_type == "IB/RoCE v1") return Delivery::unreachable;
    const bool is_dead =
        now < dead_until && (dead_port == std::pair(from, own.port) || dead_port == std::pair(to, its.port));
    const bool is_dropped = from == 0 && own.service_level == dropped_level && its.service_level == dropped_level;
    return !is_dead && !is_dropped && rail_of(from, own.port) == rail_of(to, its.port) ? Delivery::ok
                                                                                       : Delivery::unreachable;
  }

  std::map<std::pair<int, std::string>, int> rail_of_;
};

TEST(ShiftedNames, NeverBlockAHealthyNode) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    Fleet fleet(seed, 3, true);
    fleet.has_old_agents = seed % 4 == 0;
    if (seed % 3 == 0) fleet.dead_port = {1, fleet.random_compute_port(1)};
    const Finding finding = fleet.preflight();
    ASSERT_NE(finding.status, kFail) << "seed " << seed << ": " << finding.summary;
  }
}

TEST(ShiftedNames, CostAHealthyPodOneTest) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Fleet fleet(seed, 3, false);
    std::erase_if(fleet.nodes[0].rdma_ports,
                  [&](const RdmaPort& port) { return fleet.rail_of(0, port.name()) == Fleet::kStorage; });
    ASSERT_THAT(fleet.preflight(), Is(kPass, "Verified")) << "seed " << seed;
    ASSERT_EQ(fleet.tests, 1);
  }
}

// Where PCI addresses shift too, the port is named, but may only be warned of.
TEST(ShiftedNames, DoNotHideADeadPort) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    const bool may_shift_addresses = seed % 2 == 0;
    Fleet fleet(seed, 3, may_shift_addresses);
    fleet.dead_port = {0, fleet.random_compute_port(0)};
    const Finding finding = fleet.preflight();
    ASSERT_THAT(dump_json(to_json(finding)), HasSubstr("No RDMA write from " + fleet.dead_port.second)) << seed;
    ASSERT_TRUE(may_shift_addresses || finding.status == kFail) << "seed " << seed << ": " << finding.summary;
  }
}

TEST(ShiftedNames, LeaveTheSurveyNamingTheDeadPortAndNoOther) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    Fleet fleet(seed, static_cast<int>(4 + seed % 20), false);
    ASSERT_THAT(fleet.survey()["faults"], IsEmpty()) << "seed " << seed;
    const int node = static_cast<int>(fleet.random() % fleet.nodes.size());
    fleet.dead_port = {node, fleet.random_compute_port(node)};
    const Json faults = fleet.survey()["faults"];
    ASSERT_EQ(faults.size(), 1) << "seed " << seed << ": " << faults;
    ASSERT_THAT(json_string(faults[0], {"summary"}),
                HasSubstr(fmt::format("Port {} of {:02}:", fleet.dead_port.second, node)));
  }
}

TEST(FabricPatience, APortBlocksOnlyOnceNcclWouldHaveGivenUp) {
  const auto after_outage = [](Seconds outage, Settings settings = {}) {
    Fleet fleet(1, 3, false);
    fleet.dead_port = {0, fleet.random_compute_port(0)};
    fleet.dead_until = fleet.now + outage;
    return fleet.preflight(std::move(settings)).status;
  };
  EXPECT_EQ(after_outage(8s), kWarn);
  EXPECT_EQ(after_outage(33s), kWarn);
  EXPECT_EQ(after_outage(40s), kFail);
  EXPECT_EQ(after_outage(50s, {{"NCCL_IB_TIMEOUT", "22"}}), kWarn);
  EXPECT_EQ(after_outage(20s, {{"NCCL_IB_TIMEOUT", "18"}}), kFail);
}

TEST(FabricClass, BothEndsUseTheJobsAndAWrongOneIsNotBlamedOnTheNode) {
  Fleet fleet(1, 3, false);
  fleet.dropped_level = 5;
  EXPECT_THAT(fleet.preflight().summary, Not(HasSubstr("NCCL_IB_SL")));
  EXPECT_THAT(fleet.preflight({{"NCCL_IB_SL", "5"}}), Is(kWarn, "It works without the job's NCCL_IB_SL."));
}

TEST(FabricGid, AnIndexThatTheFabricDoesNotCarryIsNotBlamedOnTheNode) {
  Fleet fleet(1, 3, false);
  ASSERT_TRUE(fleet.nodes[0].rdma_ports[0].is_roce());
  for (NodeFacts& node : fleet.nodes) {
    for (RdmaPort& port : node.rdma_ports) port.gids.push_back({2, port.gids[0].value, "IB/RoCE v1"});
  }
  EXPECT_THAT(fleet.preflight({{"NCCL_IB_GID_INDEX", "2"}}), Is(kWarn, "without the job's NCCL_IB_GID_INDEX."));
  fleet.dead_port = {0, fleet.random_compute_port(0)};
  EXPECT_THAT(fleet.preflight({{"NCCL_IB_GID_INDEX", "3"}}), Is(kFail, fleet.dead_port.second));
}

TEST(InfinibandSubnets, AreNotTestedAcross) {
  NodeFacts node{.rdma_ports = {{.device = "mlx5_0",
                                 .state = "ACTIVE",
                                 .link_layer = "InfiniBand",
                                 .infiniband_gid = "fec0:0000:0000:0002:0000:0000:0000:0001"}}};
  EXPECT_THAT(end_to_answer(node, {.gid = "fec0:0:0:1::7"}).invitation.error, HasSubstr("another InfiniBand subnet"));
  EXPECT_NE(end_to_answer(node, {.gid = "fec0:0:0:2::7"}).port, nullptr);
}

}  // namespace
}  // namespace whichrank::checks
