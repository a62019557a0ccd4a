#include "operator/nodes/node_actions.h"

#include <gmock/gmock.h>

#include "lib/model/exit_codes.h"
#include "lib/model/names.h"
#include "tests/lib/kube/mock_api.h"
#include "tests/support/yaml.h"

namespace whichrank::op {
namespace {

using jobs::NodeState;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kStore = "PATCH /api/v1/nodes/gpu-0/status";
constexpr const char* kEvict = "POST /api/v1/namespaces/research/pods/";
constexpr const char* kRemediations = " /apis/fix.example/v1/namespaces/fix/reboots";

class ActingOnANode : public testing::Test {
 protected:
  void SetUp() override {
    Json pods;
    for (const char* name : {"a", "b", "c"}) {
      Json pod = test::yaml(R"(
        metadata: {namespace: research, creationTimestamp: "2020-01-01T00:00:00Z",
                   ownerReferences: [{kind: ReplicaSet, controller: true}]}
        status: {phase: Running})");
      pod["metadata"]["name"] = pod["metadata"]["uid"] = name;
      pods["items"].push_back(pod);
    }
    server.on("GET /api/v1/pods", 200, pods);
  }

  Result<> step(NodeState state) {
    NodeView node{
        .fault = NodeFault{.check = "rdma-ports", .message = "A port is down."}, .is_known = true, .is_stored = true};
    node.object.name = "gpu-0";
    node.object.version = "7";
    node.object.health.faults["rdma-ports"].by_agent = true;
    node.object.record = {.state = state, .check = "rdma-ports", .began = since, .since = since};
    return actions.step({node}, 1);
  }
  std::string stored_state() const {
    const auto calls = server.calls(kStore);
    return calls.empty() ? "" : json_string(calls.back().body, {"metadata", "labels", names::kStateLabel});
  }

  const WallTime since = wall_now();
  test::MockApi server;
  Settings settings{.kube_namespace = "whichrank", .nodes = {.taint = true, .drain = true}};
  http::Metrics metrics;
  WriterMetrics counters{metrics};
  NodeActionMetrics node_metrics{metrics};
  std::atomic<bool> leads = true;
  Writer writer{server.api(), 1000, [this] { return leads.load(); }, counters};
  NodeActions actions{server.api(), writer, settings, node_metrics};
};

TEST_F(ActingOnANode, EvictsThroughTheWriterAndGoesOnOnlyOnceItIsEmpty) {
  server.on(kEvict + std::string("b"), 429);
  ASSERT_TRUE(step(NodeState::draining));
  EXPECT_THAT(server.writes(), SizeIs(3));
  EXPECT_EQ(json_string(server.calls(kEvict).at(0).body, {"deleteOptions", "preconditions", "uid"}), "a");
  EXPECT_EQ(counters.accepted.Value(), 2);
  EXPECT_EQ(counters.refused.Value(), 0) << "a disruption budget's no is an answer";

  server.on("GET /api/v1/pods", 200);
  ASSERT_TRUE(step(NodeState::draining));
  EXPECT_EQ(stored_state(), "drained");
  EXPECT_EQ(json_string(server.calls(kStore).at(0).body, {"metadata", "resourceVersion"}), "7");
  EXPECT_TRUE(test::eventually([&] { return server.calls("POST /api/v1/namespaces/default/events").size() == 1; }));
}

TEST_F(ActingOnANode, StopsInTheMiddleOfADrainWhenTheLeaseIsLost) {
  server.on(kEvict, [this](const Json&) {
    leads = false;
    return http::Response{201, "{}"};
  });
  EXPECT_FALSE(step(NodeState::draining));
  EXPECT_THAT(server.writes(), ElementsAre(kEvict + std::string("a/eviction")));
}

TEST_F(ActingOnANode, AnnouncesNoStepWhoseRecordWasRefused) {
  server.on(kStore, 403);
  const Result<> done = step(NodeState::in_service);
  ASSERT_FALSE(done);
  EXPECT_THAT(done.error().message, HasSubstr("403"));
  ASSERT_TRUE(writer.write({.path = "/after-all-that-is-queued"}).ok());
  EXPECT_THAT(server.calls("POST"), IsEmpty());
}

TEST_F(ActingOnANode, StartsOneRepairJobAndFollowsIt) {
  const std::string jobs = " /apis/batch/v1/namespaces/whichrank/jobs";
  settings.nodes.repair_job = test::yaml("template: {spec: {containers: [{name: reboot}]}}");
  ASSERT_TRUE(step(NodeState::in_repair));
  EXPECT_EQ(json_string(server.calls("POST" + jobs).at(0).body, {"spec", "template", "spec", "nodeName"}), "gpu-0");
  EXPECT_EQ(counters.accepted.Value(), 1);

  server.on("GET" + jobs, 200);
  ASSERT_TRUE(step(NodeState::in_repair));
  EXPECT_THAT(server.writes(), SizeIs(1));
  server.on("GET" + jobs, 200, test::yaml("status: {conditions: [{type: Complete, status: 'True'}]}"));
  ASSERT_TRUE(step(NodeState::in_repair));
  EXPECT_EQ(stored_state(), "retesting");
}

TEST_F(ActingOnANode, RemovesItsRemediationEvenIfThatIsRefusedAtFirst) {
  const std::string path = kRemediations;
  settings.nodes.remediation =
      test::yaml("{apiVersion: fix.example/v1, kind: RebootTemplate, namespace: fix, name: x}");
  server.on("GET /apis/fix.example/v1/namespaces/fix/reboottemplates/x", 200, {{"kind", "RebootTemplate"}});
  ASSERT_TRUE(step(NodeState::in_repair));
  Json remediation = server.calls("POST" + path).at(0).body;
  remediation["status"] = test::yaml("conditions: [{type: Succeeded, status: 'True'}]");
  server.on("GET" + path, 200, remediation);
  server.on("DELETE", 403);
  EXPECT_FALSE(step(NodeState::in_repair));
  EXPECT_EQ(stored_state(), "retesting");

  server.on("DELETE", 200);
  ASSERT_TRUE(test::eventually([&] { return static_cast<bool>(step(NodeState::retesting)); }));
  EXPECT_THAT(server.calls("DELETE" + path + "/gpu-0"), SizeIs(2));
}

TEST_F(ActingOnANode, CallsAPersonAndRemovesTheCheckPodWhenTheRetestFails) {
  const std::string pods = " /api/v1/namespaces/whichrank/pods/check-";
  Json pod;
  pod["status"]["containerStatuses"][0]["state"]["terminated"] = {{"exitCode", kExitNodeFault}};
  server.on("GET" + pods, 200, pod);
  ASSERT_TRUE(step(NodeState::retesting));
  EXPECT_EQ(stored_state(), "needs-person");
  EXPECT_THAT(server.calls("DELETE" + pods), SizeIs(1));
}

}  // namespace
}  // namespace whichrank::op
