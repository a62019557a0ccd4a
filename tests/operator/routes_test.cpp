#include "operator/routes.h"

#include "lib/protocol/node.h"
#include "lib/protocol/peers.h"
#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

class Routing : public Job {
 protected:
  void SetUp() override {
    for (int index = 0; index < 2; ++index) state.jobs.pod_changed(pod(index), both_clocks());
    state.jobs.open(both_clocks());
    state.jobs.start_leading(both_clocks());
    state.is_leading = true;
  }

  int post(const std::string& path, const std::string& body, Seconds waited = 0s) const {
    return routes.answer(caller, {.method = "POST", .path = path, .body = body, .waited = waited}).status;
  }
  static std::string report() { return dump_json(to_json(recorded(0, false), steady_now())); }

  const Settings settings{.kube_namespace = "whichrank"};
  ClusterState state{settings, catalogue(), {}, {}};
  const Routes routes{settings, state};
  kube::Caller caller{.kube_namespace = "research", .service_account = "default", .uid = name_of(0)};
};

TEST_F(Routing, AReportCountsForTheTokensPodAlone) {
  EXPECT_EQ(post(protocol::kDigestPath, report()), 200);
  EXPECT_TRUE(state.jobs.find(name_of(0))->heard_at);
  EXPECT_FALSE(state.jobs.find(name_of(1))->heard_at);
}

TEST_F(Routing, AnAgentReportsOnlyOnThePodsOfItsNodeThatHaveNoSidecar) {
  jobs::Pod left_out = pod(1);
  left_out.is_watched_by_agent = true;
  state.jobs.pod_changed(left_out, both_clocks());
  const auto path_for = [](int index) { return std::string(protocol::kDigestOfPodPath) + name_of(index); };
  caller.node = left_out.state.node;
  EXPECT_EQ(post(path_for(1), report()), 403);
  EXPECT_EQ(routes.pod_spoken_for(caller, {.path = path_for(1)}), caller.uid);

  caller = {settings.kube_namespace, settings.agent_name(), "agent", "agent", pod(0).state.node};
  EXPECT_EQ(post(path_for(0), report()), 403);
  EXPECT_EQ(post(path_for(1), report()), 403);
  EXPECT_FALSE(state.jobs.find(name_of(1))->heard_at);
  caller.node = left_out.state.node;
  EXPECT_EQ(routes.pod_spoken_for(caller, {.path = path_for(1)}), name_of(1));
  EXPECT_EQ(post(path_for(1), report()), 200);
  EXPECT_TRUE(state.jobs.find(name_of(1))->is_live());

  // An agent that stops leaves a pod that is unheard, and not one that has fallen silent.
  EXPECT_EQ(post(path_for(1), "{}"), 200);
  EXPECT_FALSE(state.jobs.find(name_of(1))->is_live());
}

TEST_F(Routing, AReplicaThatDoesNotLeadTellsOfPeersAndTakesNoReport) {
  state.is_leading = false;
  EXPECT_EQ(post(protocol::kPeersPath, "{}"), 200);
  EXPECT_EQ(post(protocol::kDigestPath, report()), 503);
  EXPECT_FALSE(state.jobs.find(name_of(0))->heard_at);
}

TEST_F(Routing, APodThatTheWatchHasNotBroughtIsWaitedForBriefly) {
  caller.uid = "new";
  EXPECT_EQ(post(protocol::kDigestPath, report()), http::Response::not_yet().status);
  EXPECT_EQ(post(protocol::kDigestPath, report(), 1s), 404);
}

TEST_F(Routing, OnlyTheAgentSpeaksForANode) {
  caller.node = "gpu-0";
  state.nodes.node_changed({.name = caller.node});
  caller.service_account = settings.agent_name();
  EXPECT_EQ(post(protocol::kNodePath, "{}"), 403);
  caller.kube_namespace = settings.kube_namespace;
  EXPECT_EQ(post(protocol::kNodePath, "{}"), 200);
}

TEST_F(Routing, AnAgentsReportIsAcceptedOnlyOnceTheWatchHasBroughtItsNode) {
  caller = {.kube_namespace = settings.kube_namespace, .service_account = settings.agent_name(), .node = "new"};
  const std::string body = dump_json(to_json(protocol::NodeReport{.findings = {{"driver", Status::pass}}}));
  EXPECT_EQ(post(protocol::kNodePath, body), http::Response::not_yet().status);
  EXPECT_EQ(post(protocol::kNodePath, body, 1s), 404);
  state.nodes.node_changed({.name = caller.node});
  EXPECT_EQ(post(protocol::kNodePath, body), 200);
  EXPECT_EQ(state.nodes.reporting(), 1);
}

TEST_F(Routing, ABlockedPodsReportWaitsBrieflyForItsNode) {
  const std::string body = dump_json(to_json(PreflightReport{.blocked = true, .checks = {{"driver", Status::fail}}}));
  EXPECT_EQ(post("/v1/preflight", body), http::Response::not_yet().status);
  EXPECT_FALSE(state.jobs.find(name_of(0))->preflight);
  EXPECT_EQ(post("/v1/preflight", body, 1s), 200);
  EXPECT_TRUE(state.jobs.find(name_of(0))->preflight);
  state.nodes.node_changed({.name = pod(0).state.node});
  EXPECT_EQ(post("/v1/preflight", body), 200);
}

TEST_F(Routing, BadInputGetsAnError) {
  EXPECT_EQ(routes.answer(caller, {.method = "GET", .path = protocol::kDigestPath}).status, 405);
  EXPECT_EQ(post("/v1/other", "{}"), 404);
  EXPECT_EQ(post(protocol::kDigestPath, "{"), 400);
  EXPECT_EQ(post(protocol::kDigestPath, dump_json({{"digest", std::string(kDigestLimit, 'x')}})), 413);
  EXPECT_EQ(post(protocol::kWitnessPath, R"({"nodes": ["gpu-0"]})"), 400);
  EXPECT_EQ(post(protocol::kWitnessPath, R"({"nodes": ["gpu-8", "gpu-9"]})"), 403);
}

}  // namespace
}  // namespace whichrank::op
