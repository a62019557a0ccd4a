// A new leader reads the pods that were blocked lately, because their reports may have reached nobody.

#include <fmt/core.h>

#include <random>

#include "lib/model/exit_codes.h"
#include "tests/operator/fleet.h"

namespace whichrank::op {
namespace {

jobs::Pod blocked_pod(int node, const std::string& uid, WallTime created, WallTime ended) {
  jobs::Pod pod{.uid = uid,
                .state = {.pod = "p", .kube_namespace = "alpha", .node = std::to_string(node), .ended_at = ended},
                .preflight_exit = kExitNodeFault,
                .preflight_message = "rdma-ports failed: RDMA port mlx5_0:1 is DOWN.\nNext: look."};
  pod.created = created;
  return pod;
}

TEST_F(Fleet, APodThatWasBlockedWhileNobodyLedStillCounts) {
  for (const int node : {0, 1}) agent_says(node, Status::warn, kOneDead);
  settle();
  start_replica();
  for (const auto& [node, ago] : {std::pair{0, 10s}, {1, 600s}})
    tracker->pod_changed(blocked_pod(node, std::to_string(node), now.wall - ago - 5s, now.wall - ago), now);
  settle();
  EXPECT_TRUE(node(0).is_tainted());
  EXPECT_EQ(node(1).fault_reason, "") << "an earlier leader heard that pod, and its claim has ended";
}

TEST_F(Fleet, AnUnheardPodCountsOnlyIfItCameAfterTheNodeWasLastCleared) {
  for (const int node : {0, 1}) agent_says(node, Status::warn, kOneDead);
  settle(5s);
  for (const int node : {0, 1}) agent_says(node, Status::pass);
  settle(5s);
  start_replica();
  tracker->pod_changed(blocked_pod(0, "before", now.wall - 8s, now.wall - 6s), now);
  tracker->pod_changed(blocked_pod(1, "after", now.wall - 3s, now.wall - 1s), now);
  settle();
  EXPECT_EQ(node(0).fault_reason, "");
  EXPECT_EQ(node(1).fault_reason, "ReportedByPod");
}

class HeardPods : public Fleet, public ::testing::WithParamInterface<unsigned> {};

// Ports go down and come back, and pods fail and pass, within seconds of each other and of a change of leader.
TEST_P(HeardPods, AreNotCountedAgainByANewLeader) {
  std::mt19937 random(GetParam());
  std::vector<jobs::Pod> blocked;
  for (int step = 0; step < 300; ++step) {
    const auto what = random() % 6;
    if (what == 0) agent_says(0, Status::warn, kOneDead);
    if (what == 1) agent_says(0, Status::fail, {8, 2, 0, {"mlx5_0:1", "mlx5_1:1"}});
    if (what == 2 || what == 3) agent_says(0, Status::pass);
    if (what == 4) tenant_says(0, Status::pass);
    if (what == 5) {
      tenant_says(0, Status::fail);
      // The container ends a little after its report, by the node's clock.
      blocked.push_back(blocked_pod(0, std::to_string(step), now.wall - 3s, now.wall + 2s));
    }
    settle(Seconds(static_cast<double>(random() % 8) / 2));
    if (random() % 3 != 0) continue;

    const NodeObject before = node(0);
    start_replica();
    for (const jobs::Pod& pod : blocked) tracker->pod_changed(pod, now);
    settle();
    SCOPED_TRACE(fmt::format("step {}", step));
    ASSERT_EQ(node(0).fault_reason, before.fault_reason);
    ASSERT_EQ(node(0).is_tainted(), before.is_tainted());
    ASSERT_EQ(node(0).health.claims, before.health.claims);
  }
}

INSTANTIATE_TEST_SUITE_P(Seed, HeardPods, ::testing::Range(0U, 8U));

}  // namespace
}  // namespace whichrank::op
