#include "operator/jobs/pod_intake.h"

#include <random>

#include "operator/cluster_state.h"
#include "tests/operator/job.h"
#include "tests/support/yaml.h"

namespace whichrank::op {
namespace {

class Intake : public ::testing::Test {
 protected:
  void SetUp() override {
    state.jobs.open(both_clocks());
    state.jobs.start_leading(both_clocks());
  }

  static Json gpu_pod(const std::string& kube_namespace, const std::string& name, const std::string& rest = "{}") {
    Json pod = test::yaml("{spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}");
    pod["metadata"] = {{"namespace", kube_namespace}, {"name", name}, {"uid", name}};
    pod.merge_patch(test::yaml(rest));
    return pod;
  }

  void see(const Json& pod) { state.intake.pod_changed(jobs::pod_of(pod), jobs::opt_in_of(pod), both_clocks()); }

  void label_namespace(const std::string& name, const std::string& value) {
    const Json metadata = {{"name", name}, {"uid", name}, {"labels", {{names::kInjectLabel, value}}}};
    state.intake.namespace_changed({{"metadata", metadata}}, both_clocks());
  }

  const Settings settings{.kube_namespace = "whichrank"};
  ClusterState state{settings, catalogue(), {}, {}};
};

TEST_F(Intake, APodIsTrackedExactlyWhileItOrItsNamespaceHasOptedIn) {
  const std::array<std::string, 4> namespaces = {"a", "b", "kube-system", "whichrank"};
  const std::array<std::string, 3> values = {"", "enabled", "disabled"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::map<std::string, std::string> of_namespace;
  std::map<std::size_t, std::string> of_pod;
  for (int step = 0; step < 2000; ++step) {
    const std::size_t number = random() % 12;
    const std::string& kube_namespace = namespaces.at(number % namespaces.size());
    const std::string& value = values.at(random() % values.size());
    if (random() % 4 == 0) {
      label_namespace(kube_namespace, of_namespace[kube_namespace] = value);
    } else {
      Json pod = gpu_pod(kube_namespace, std::to_string(number), "metadata: {labels: {whichrank.dev/job: llm}}");
      pod["metadata"]["labels"][names::kInjectLabel] = of_pod[number] = value;
      see(pod);
    }
    Writes writes;
    state.jobs.reconcile(both_clocks(), writes);
    for (const auto& [each, own] : of_pod) {
      const std::size_t place = each % namespaces.size();
      const bool has_opted_in = own == "enabled" || (own.empty() && of_namespace[namespaces.at(place)] == "enabled");
      ASSERT_EQ(state.jobs.knows(std::to_string(each)), has_opted_in && place < 2) << "step " << step;
    }
  }
}

TEST_F(Intake, APodThatHadEndedBeforeAnythingWatchedItIsNotTracked) {
  label_namespace("a", "enabled");
  see(gpu_pod("a", "old", "status: {phase: Failed}"));
  see(gpu_pod("a", "watched", "{metadata: {labels: {whichrank.dev/watched-by: agent}}, status: {phase: Failed}}"));
  see(gpu_pod("a", "cpu", "spec: {containers: [{name: main}]}"));
  see(gpu_pod("a", "standalone", "spec: {initContainers: [{name: whichrank-sidecar}]}"));
  for (const char* name : {"old", "cpu", "standalone"}) EXPECT_FALSE(state.jobs.knows(name)) << name;
  EXPECT_TRUE(state.jobs.knows("watched"));
}

TEST_F(Intake, APodThatOptsOutLosesOurMarks) {
  label_namespace("a", "enabled");
  Json pod = gpu_pod("a", "p", "metadata: {labels: {whichrank.dev/watched-by: agent, whichrank.dev/reason: GpusIdle}}");
  see(pod);
  Writes writes;
  state.intake.reconcile(both_clocks(), writes);
  EXPECT_TRUE(writes.empty());
  label_namespace("a", "");
  state.intake.reconcile(both_clocks(), writes);
  ASSERT_EQ(writes.size(), 1);
  pod.merge_patch(writes.front().body);
  EXPECT_EQ(pod["metadata"]["labels"], Json::object());
  see(pod);
  EXPECT_FALSE(writes.front().is_wanted());
}

TEST_F(Intake, APodKeepsTheGpusOfItsClaimOnceThatIsDeleted) {
  label_namespace("a", "enabled");
  const Json pod = gpu_pod("a", "dra", R"(spec: {containers: [{name: main, resources: {claims: [{name: gpus}]}}],
                                                resourceClaims: [{name: gpus, resourceClaimName: eight}]})");
  see(pod);
  Json claim = test::yaml("metadata: {namespace: a, name: eight, uid: claim}");
  claim["status"]["allocation"]["devices"]["results"] = std::vector<Json>(8, {{"driver", "gpu.nvidia.com"}});
  state.intake.claim_changed(claim, both_clocks());
  EXPECT_EQ(state.jobs.find("dra")->pod->gpus, 8);
  state.intake.claim_deleted("claim");
  see(pod);
  EXPECT_EQ(state.jobs.find("dra")->pod->gpus, 8);
}

}  // namespace
}  // namespace whichrank::op
