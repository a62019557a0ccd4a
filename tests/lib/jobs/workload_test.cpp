#include "lib/jobs/workload.h"

#include <gmock/gmock.h>

#include "lib/jobs/pod.h"
#include "tests/lib/jobs/generated_pods.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;

Workload kind(const Json& pod, const std::string& change = "{}") { return job_ref_of(patched(pod, change)).workload; }

TEST(Workloads, AreInferredFromTheSpec) {
  const Json queue = yaml("metadata: {labels: {batch.kubernetes.io/job-name: a}}");
  const Json indexed = patched(queue, "metadata: {annotations: {batch.kubernetes.io/job-completion-index: '0'}}");
  const Json sweep = patched(indexed, "metadata: {annotations: {batch.kubernetes.io/job-index-failure-count: '0'}}");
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

TEST(Workloads, MayIdleAndSpanPodsSeparatelyWhateverTheCommand) {
  const std::string stateful = "metadata: {ownerReferences: [{controller: true, kind: StatefulSet, name: a}]}";
  const std::vector<std::tuple<std::string, Workload, Workload>> inferred_and_as_service = {
      {kLwsLeader, kDistributedService, kDistributedService},
      {"metadata: {labels: {ray.io/cluster: a, ray.io/serve: 'false'}}", kDistributedService, kDistributedService},
      {kRayWorker, kGang, kDistributedService},
      {kStatefulGang, kGang, kDistributedService},
      {kJobSetWorker, kGang, kDistributedService},
      {kIndexedJob, kGang, kService},
      {stateful, kService, kService},
      {"metadata: {labels: {component: singleuser-server}}", kService, kService},
      {"{}", kIndependent, kService}};
  for_each_pod_seed([&](PodMaker& make) {
    const auto& [metadata, inferred, as_service] = inferred_and_as_service[make.between(0, 8)];
    const Json pod = make.running(metadata);
    const auto declared = [&](const std::string& value) {
      return kind(pod, "metadata: {annotations: {whichrank.dev/workload: " + value + "}}");
    };
    EXPECT_EQ(kind(pod), inferred) << metadata;
    EXPECT_EQ(declared("service"), as_service) << metadata;
    EXPECT_EQ(declared("gang"), kGang);
    EXPECT_EQ(declared("independent"), kIndependent);
    EXPECT_EQ(declared("distributed-service"), kDistributedService);
  });
  Json server = PodMaker(1).running(kStatefulGang);
  server["spec"]["containers"].back()["readinessProbe"]["tcpSocket"]["port"] = 8000;
  EXPECT_EQ(kind(server), kDistributedService);
}

TEST(Workloads, NeedAllTheirPodsUnlessTheyAreElastic) {
  const auto needs_all = [](const std::string& arguments) {
    return job_ref_of(patched(yaml(kIndexedJob), "spec: {containers: [{args: ['" + arguments + "']}]}")).needs_all_pods;
  };
  EXPECT_TRUE(needs_all("torchrun --nnodes=4 a.py"));
  EXPECT_TRUE(needs_all("torchrun --nnodes ${N:-2} a.py"));
  EXPECT_FALSE(needs_all("torchrun --nnodes=2:8 a.py"));
  EXPECT_FALSE(needs_all("a.py --num_nodes_per_graph=500"));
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
    return pod_of(
               patched(trainer_and_shipper(), "status: {phase: " + phase + ", containerStatuses: [{name: " + container +
                                                  ", lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}"))
        .state.outcome;
  };
  EXPECT_EQ(outcome("Running", "shipper"), PodOutcome::running);
  EXPECT_EQ(outcome("Running", "trainer"), PodOutcome::oom_killed);
  EXPECT_EQ(outcome("Failed", "shipper"), PodOutcome::oom_killed);
}

TEST(Deletion, ThatTheKubeletHasFinishedStillExplainsTheExitCode) {
  const Json pod = patched(trainer_and_shipper(), R"(
    metadata: {deletionTimestamp: "2026-01-01T01:00:05Z", deletionGracePeriodSeconds: 0}
    status:
      phase: Failed
      containerStatuses: [{name: trainer, state: {terminated: {exitCode: 143, finishedAt: "2026-01-01T01:00:00Z"}}}])");
  EXPECT_EQ(pod_of(pod).state.outcome, PodOutcome::deleted);
  EXPECT_EQ(pod_of(patched(pod, "metadata: {deletionTimestamp: '2026-01-01T02:00:00Z'}")).state.outcome,
            PodOutcome::failed);
}

}  // namespace
}  // namespace whichrank::jobs
