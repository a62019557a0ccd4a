#include "lib/jobs/workload.h"

#include <gmock/gmock.h>

#include "lib/jobs/pending.h"
#include "lib/jobs/pod.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;
using ::testing::HasSubstr;

Json with(Json base, const std::string& change) {
  base.merge_patch(yaml(change));
  return base;
}

Workload kind(const Json& pod, const std::string& change = "{}") { return job_ref_of(with(pod, change)).workload; }

TEST(Workloads, AreInferredFromTheSpec) {
  const Json queue = yaml("metadata: {labels: {batch.kubernetes.io/job-name: a}}");
  const Json indexed = with(queue, "metadata: {annotations: {batch.kubernetes.io/job-completion-index: '0'}}");
  const Json sweep = with(indexed, "metadata: {annotations: {batch.kubernetes.io/job-index-failure-count: '0'}}");
  const Json stateful = yaml("metadata: {ownerReferences: [{controller: true, kind: StatefulSet, name: a}]}");
  EXPECT_EQ(kind(queue), kIndependent);
  EXPECT_EQ(kind(indexed), kGang);
  EXPECT_EQ(kind(sweep), kIndependent);
  EXPECT_EQ(kind(sweep, "spec: {subdomain: a}"), kGang);
  EXPECT_EQ(kind(sweep, "spec: {containers: [{args: [torchrun --nnodes=16 a.py]}]}"), kGang);
  EXPECT_EQ(kind(sweep, "spec: {containers: [{args: [torchrun, --nnodes, '1', a.py]}]}"), kIndependent);
  EXPECT_EQ(kind(stateful, "spec: {subdomain: a}"), kService);
  EXPECT_EQ(kind(stateful, "spec: {containers: [{env: [{name: PET_NNODES, value: '4'}]}]}"), kGang);
  EXPECT_EQ(kind(yaml("spec: {restartPolicy: Always}")), kService);
  EXPECT_EQ(kind(yaml("spec: {restartPolicy: Never}")), kIndependent);
  EXPECT_EQ(kind(indexed, "metadata: {annotations: {whichrank.dev/workload: independent}}"), kIndependent);
}

TEST(Workloads, SpanPodsIfTheirOutputShowsMoreRanksThanGpus) {
  EXPECT_TRUE(shows_ranks_in_other_pods({.ranks = RankSet({9})}, 8));
  EXPECT_TRUE(shows_ranks_in_other_pods({.world_size = 2}, 1));
  EXPECT_FALSE(shows_ranks_in_other_pods({.world_size = 8, .ranks = RankSet({3})}, 8));
  EXPECT_FALSE(shows_ranks_in_other_pods({.world_size = 2, .ranks = RankSet({0, 1})}, 1));
}

const Json& trainer_and_shipper() {
  static const Json pod = yaml(R"(
    metadata: {name: a, creationTimestamp: "2026-01-01T00:00:00Z"}
    spec:
      restartPolicy: OnFailure
      nodeName: gpu-1
      containers: [{name: shipper}, {name: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
    status: {phase: Running})");
  return pod;
}

TEST(Helpers, FailAJobOnlyIfTheyFailThePod) {
  const auto outcome = [](const std::string& phase, const std::string& container) {
    return pod_of(with(trainer_and_shipper(), "status: {phase: " + phase + ", containerStatuses: [{name: " + container +
                                                  ", lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}"))
        .state.outcome;
  };
  EXPECT_EQ(outcome("Running", "shipper"), PodOutcome::running);
  EXPECT_EQ(outcome("Running", "trainer"), PodOutcome::oom_killed);
  EXPECT_EQ(outcome("Failed", "shipper"), PodOutcome::oom_killed);
}

TEST(Deletion, ThatTheKubeletHasFinishedStillExplainsTheExitCode) {
  const Json pod = with(trainer_and_shipper(), R"(
    metadata: {deletionTimestamp: "2026-01-01T01:00:05Z", deletionGracePeriodSeconds: 0}
    status:
      phase: Failed
      containerStatuses: [{name: trainer, state: {terminated: {exitCode: 143, finishedAt: "2026-01-01T01:00:00Z"}}}])");
  EXPECT_EQ(pod_of(pod).state.outcome, PodOutcome::deleted);
  EXPECT_EQ(pod_of(with(pod, "metadata: {deletionTimestamp: '2026-01-01T02:00:00Z'}")).state.outcome,
            PodOutcome::failed);
}

TEST(PendingPeer, IsNamedOnceItsGangHasHeldGpusForAMinute) {
  const Pod holder = pod_of(trainer_and_shipper());
  const Pod unscheduled = pod_of(with(trainer_and_shipper(), R"(
    metadata: {name: b}
    spec: {nodeName: null}
    status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", message: 0/2 nodes are available}]})"));
  const Pod unpulled = pod_of(with(trainer_and_shipper(), R"(
    metadata: {name: c}
    status: {phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff, message: not found}}}]})"));
  const auto summary = [&](const Pod& one, const Pod& other, Seconds age) {
    const std::array gang{&one, &other};
    return pending_verdict(gang, {.spans_pods = true}, holder.created + age).value_or(Verdict()).summary;
  };
  EXPECT_THAT(summary(holder, unscheduled, 60s),
              testing::ContainsRegex("Pod b cannot be scheduled.*8 GPUs.*0/2 nodes"));
  EXPECT_THAT(summary(holder, unpulled, 60s), HasSubstr("Pod c cannot pull an image"));
  EXPECT_EQ(summary(holder, unscheduled, 59s), "");
  EXPECT_EQ(summary(unscheduled, unscheduled, 1h), "");  // a queued gang holds nothing
  EXPECT_EQ(summary(holder, holder, 1h), "");
}

}  // namespace
}  // namespace whichrank::jobs
