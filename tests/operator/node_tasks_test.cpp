#include <fmt/core.h>
#include <gmock/gmock.h>

#include "lib/jobs/node_check.h"
#include "operator/nodes/drain.h"

namespace whichrank::op {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A Deployment's running pod that was there before the drain, changed by a merge patch.
DrainAction drained(const std::string& patch, const NodePolicy& policy = {}) {
  Json pod = *parse_json(R"({"metadata": {"namespace": "research", "creationTimestamp": "2027-01-01T00:00:00Z",
    "ownerReferences": [{"kind": "ReplicaSet", "controller": true}]}, "status": {"phase": "Running"}})");
  pod.merge_patch(*parse_json(patch));
  return drain_action(pod, parse_time("2027-01-01T01:00:00Z").value_or(WallTime()),
                      {.kube_namespace = "whichrank", .nodes = policy});
}

TEST(Drain, SparesWhatKubectlWould) {
  EXPECT_EQ(drained("{}"), DrainAction::evict);
  for (const char* bare :
       {R"({"metadata": {"ownerReferences": null}})", R"({"metadata": {"ownerReferences": [{"kind": "DaemonSet"}]}})",
        R"({"metadata": {"ownerReferences": null, "labels": {"whichrank.dev/node-task": "check"}}})"}) {
    EXPECT_EQ(drained(bare, {.drain_empty_dirs = true}), DrainAction::spare) << bare;
    EXPECT_EQ(drained(bare, {.drain_bare_pods = true}), DrainAction::evict) << bare;
  }
  const std::string shm = R"({"spec": {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}})";
  EXPECT_EQ(drained(shm, {.drain_bare_pods = true}), DrainAction::spare);
  EXPECT_EQ(drained(shm, {.drain_empty_dirs = true}), DrainAction::evict);
  for (const char* stays : {R"({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "controller": true}]}})",
                            R"({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})",
                            R"({"metadata": {"ownerReferences": null}, "status": {"phase": "Failed"}})"})
    EXPECT_EQ(drained(stays), DrainAction::ignore) << stays;
}

TEST(Drain, IsNotHeldUpByWhatIsOurs) {
  EXPECT_EQ(drained(R"({"metadata": {"labels": {"whichrank.dev/injected": "true"}},
    "spec": {"volumes": [{"name": "whichrank-evidence", "emptyDir": {}}]}})"),
            DrainAction::evict);
  EXPECT_EQ(drained(R"({"metadata": {"namespace": "whichrank", "ownerReferences": null,
    "labels": {"whichrank.dev/node-task": "check"}}})"),
            DrainAction::evict);
}

TEST(Drain, WaitsOnlyForThePodsThatWereThereAtFirst) {
  EXPECT_EQ(drained(R"({"metadata": {"creationTimestamp": "2027-01-01T01:00:02Z"}})"), DrainAction::ignore);
  EXPECT_EQ(drained(R"({"metadata": {"deletionTimestamp": "2027-01-01T01:00:02Z"}})"), DrainAction::await);
}

// The preflight's table for a healthy node, but for these rows.
std::string table_with(std::map<std::string, std::string> statuses) {
  std::string table;
  for (const char* id :
       {"gpu-allocation", "rdma-ports", "gpu-memory", "gpu-compute", "gpu-health", "gpu-peer", "rdma-transfer"}) {
    const std::string& status = statuses.try_emplace(id, "pass").first->second;
    table += status == "off" ? fmt::format("skip     {:<16} Skipped on request.\n", id)
                             : fmt::format("{:<8} {:<16} Its words.\n{:26}Next: look.\n", status, id, "");
  }
  return table + "Go.\n";
}

TEST(NodeCheck, ProvesNothingOfHardwareThatItDidNotTest) {
  const jobs::Equipment had{.gpus = 8, .advertised_gpus = 8, .rdma_cards = 1, .active_ports = 1};
  EXPECT_EQ(jobs::why_unproven(table_with({}), had, {"gpu-peer"}), "");
  EXPECT_NE(jobs::why_unproven("", had, {}), "");
  for (const char* status : {"unknown", "skip"}) {
    for (const char* id : {"gpu-memory", "gpu-compute", "gpu-health", "gpu-peer"})
      EXPECT_THAT(jobs::why_unproven(table_with({{id, status}}), had, {"gpu-peer"}), HasSubstr(id));
  }
  const std::string no_port = table_with({{"rdma-ports", "warn"}, {"rdma-transfer", "skip"}});
  EXPECT_THAT(jobs::why_unproven(no_port, had, {}), HasSubstr("rdma-ports"));
  EXPECT_EQ(jobs::why_unproven(no_port, {.gpus = 8, .rdma_cards = 1}, {}), "") << "its card was never cabled";
  EXPECT_EQ(jobs::why_unproven(table_with({{"rdma-ports", "warn"}}), had, {}), "");
  EXPECT_THAT(jobs::failed_checks(table_with({{"gpu-peer", "fail"}})), ElementsAre("gpu-peer"));
}

TEST(NodeCheck, ExpectsTheGpusThatAreOnTheBusOrAdvertised) {
  const std::string no_gpu = table_with({{"gpu-memory", "skip"}});
  const std::string not_believed = table_with({{"gpu-memory", "skip"}, {"gpu-allocation", "off"}});
  EXPECT_NE(jobs::why_unproven(no_gpu, {.advertised_gpus = 8}, {}), "");
  EXPECT_NE(jobs::why_unproven(not_believed, {.gpus = 8}, {}), "");
  EXPECT_EQ(jobs::why_unproven(not_believed, {.advertised_gpus = 8}, {}), "");
  EXPECT_EQ(jobs::why_unproven(table_with({{"gpu-memory", "off"}}), {.gpus = 8}, {}), "");
}

}  // namespace
}  // namespace whichrank::op
