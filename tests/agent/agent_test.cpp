#include <gmock/gmock.h>

#include <filesystem>

#include "agent/routes.h"
#include "lib/protocol/output.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::agent {
namespace {

class Agent : public ::testing::Test {
 protected:
  http::Response output(const std::string& body, Seconds waited = 0s) {
    return routes(caller, {.method = "POST", .path = "/v1/output", .body = body, .waited = waited});
  }

  test::Scratch logs;
  NodeMonitor monitor{test::source_path("examples/faulty-host"), 600s};
  PodStacks stacks{{}};
  probes::FabricService fabric{"/", [this] { return monitor.facts(); }};
  Routes routes{"node", logs.path(), monitor, stacks, fabric, {"ours", "whichrank"}};
  kube::Caller caller{"ns", "default", "pod", "uid", "node"};
};

TEST_F(Agent, ServesOutputFromACursorAndWaitsForMore) {
  logs.append("ns_pod_uid/main/0.log", "one\n");
  const LogBatch first = *protocol::decode_batch(output("{}").body);
  EXPECT_EQ(first.chunks.at(0).bytes, "one\n");
  const std::string again = dump_json(to_json(protocol::OutputRequest{.cursor = first.cursor, .wait = 2s}));
  EXPECT_EQ(output(again).status, http::Response::not_yet().status);
  EXPECT_TRUE(protocol::decode_batch(output(again, 2s).body)->chunks.empty());
  logs.append("ns_pod_uid/main/0.log", "two\n");
  EXPECT_EQ(protocol::decode_batch(output(again).body)->chunks.at(0).bytes, "two\n");
}

TEST_F(Agent, FollowsNoLinkInPlaceOfAPodsFolder) {
  logs.append("ns_other_uid/main/0.log", "secret\n");
  std::filesystem::create_directory_symlink("ns_other_uid", logs.path("ns_pod_uid"));
  EXPECT_EQ(output("{}").status, 404);
}

TEST_F(Agent, GivesFactsOnlyToPodsOfItsNode) {
  const http::Request request{.method = "GET", .path = "/v1/facts"};
  EXPECT_FALSE(node_facts_from_json(*parse_json(routes(caller, request).body)).pci.empty());
  caller.node = "another";
  EXPECT_EQ(routes(caller, request).status, 403);
}

TEST_F(Agent, LetsATenantOnlyBeAnsweredAndOnlyTwiceAtOnce) {
  const auto post = [&](const char* path, const std::string& body = "{}") {
    return routes(caller, {.method = "POST", .path = path, .body = body});
  };
  caller.node = "another";
  for (const char* path : {fabric::kPortsPath, fabric::kOpenPath, fabric::kRunPath}) EXPECT_EQ(post(path).status, 403);
  const std::string session = post(fabric::kAnswerPath).body;
  EXPECT_EQ(post(fabric::kAnswerPath).status, 200);
  EXPECT_EQ(post(fabric::kAnswerPath).status, 429);
  caller.uid = "a neighbour";
  EXPECT_EQ(post(fabric::kClosePath, session).body, "false");
  caller.uid = "uid";
  EXPECT_EQ(post(fabric::kClosePath, session).body, "true");
  caller = {"ours", "whichrank", "operator", "its uid", "another"};
  EXPECT_THAT(post(fabric::kPortsPath).body, ::testing::HasSubstr("mlx5_0:1"));
}

TEST(NodeMonitor, CountsCardsAndActivePortsWithoutVirtualFunctions) {
  const NodeFacts node{
      .pci = {{.address = "0000:03:00.0", .vendor = kNvidiaVendor, .class_code = 0x030200},
              {.address = "0000:04:00.2", .physical_function = "0000:04:00.0"}},
      .rdma_ports = {
          {.device = "mlx5_0", .pci_address = "0000:04:00.0", .state = "ACTIVE"},
          {.device = "mlx5_1", .pci_address = "0000:05:00.0", .state = "DOWN", .counters = {{"link_downed", 1}}},
          {.device = "mlx5_2", .pci_address = "0000:06:00.0", .state = "DOWN"},
          {.device = "mlx5_3", .pci_address = "0000:04:00.2", .state = "ACTIVE"}}};
  GpuOwners owners;
  const protocol::Hardware expected{.gpus = 1, .rdma_cards = 3, .active_ports = 1, .dead_ports = {"mlx5_1:1"}};
  EXPECT_EQ(node_report(node, {}, owners).hardware, expected);
}

TEST(NodeMonitor, ReportsAMissingDriverAfterAGracePeriod) {
  const test::Scratch host;
  ASSERT_EQ(test::shell("cp -a " + test::source_path("examples/faulty-host/.") + " " + host.path() + " && cd " +
                        host.path() + " && mkdir sys/module/ext4 && rm -r sys/module/nvidia* && rm -rf proc/driver")
                .status,
            0);
  NodeMonitor monitor(host.path(), 600s);
  const auto status_at = [&](int now) {
    const Json report =
        to_json(monitor.report(monitor.facts(), monitor.judge(monitor.facts(), SteadyTime(Seconds(now)))));
    for (const Json& finding : report["findings"]) {
      if (finding["id"] == "driver") return json_string(finding, {"status"});
    }
    return std::string();
  };
  EXPECT_EQ(status_at(1000), "unknown");
  EXPECT_EQ(status_at(1599), "unknown");
  EXPECT_EQ(status_at(1600), "fail");
}

}  // namespace
}  // namespace whichrank::agent
