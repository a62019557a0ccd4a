#include <gmock/gmock.h>

#include "operator/admission/dry_runs.h"
#include "operator/admission/policies.h"
#include "operator/settings.h"
#include "tests/support/yaml.h"

namespace whichrank::op {
namespace {

using jobs::PolicySubjects;
using test::yaml;

constexpr const char* kNewPods = "[{apiGroups: [''], resources: [pods], operations: [CREATE]}]";

Json policy_object(const std::string& expression, const std::string& rules = kNewPods) {
  return yaml("{metadata: {uid: p, name: p}, spec: {matchConstraints: {resourceRules: " + rules +
              "}, validations: [{expression: '" + expression + "'}]}}");
}

Json binding_object(const std::string& action, const std::string& selector) {
  return yaml("{metadata: {uid: b}, spec: {policyName: p, validationActions: [" + action +
              "], matchResources: {namespaceSelector: " + selector + "}}}");
}

TEST(AdmissionPolicies, CountOnlyWhileBoundToDenyNewPodsOfTheNamespace) {
  constexpr const char* kOnResources = "object.spec.initContainers.all(c, has(c.resources.requests))";
  AdmissionPolicies policies;
  policies.changed(policy_object(kOnResources));
  EXPECT_EQ(policies.subjects_in("team"), PolicySubjects{});
  policies.changed(binding_object("Deny", "{matchLabels: {kubernetes.io/metadata.name: team}}"));
  EXPECT_EQ(policies.subjects_in("team"), PolicySubjects{.resources = true});
  EXPECT_EQ(policies.subjects_in("other"), PolicySubjects{});
  policies.changed(binding_object("Warn", "{}"));
  EXPECT_EQ(policies.subjects_in("team"), PolicySubjects{});

  policies.changed(binding_object("Deny", "{matchLabels: {tier: strict}}"));
  EXPECT_TRUE(policies.subjects_in("other").resources) << "its labels are not known";
  policies.changed(policy_object("object.spec.containers.all(c, has(c.resources.requests))"));
  EXPECT_EQ(policies.subjects_in("team"), PolicySubjects{});
  policies.changed(policy_object(kOnResources, "[{apiGroups: [''], resources: [pods], operations: [UPDATE]}]"));
  EXPECT_EQ(policies.subjects_in("team"), PolicySubjects{});
  policies.changed(policy_object(kOnResources));
  policies.deleted("b");
  EXPECT_EQ(policies.subjects_in("team"), PolicySubjects{});
}

TEST(AdmissionPolicies, AWebhookMayJudgeResourcesUnlessItIsAControllers) {
  const auto is_policed = [](const std::string& webhook, const std::string& kube_namespace) {
    AdmissionPolicies policies;
    policies.changed(yaml("{metadata: {uid: w}, webhooks: [{name: " + webhook + ", rules: " + kNewPods +
                          ", namespaceSelector: {matchExpressions: "
                          "[{key: kubernetes.io/metadata.name, operator: NotIn, values: [exempt]}]}}]}"));
    return policies.subjects_in(kube_namespace).resources;
  };
  EXPECT_TRUE(is_policed("validation.gatekeeper.sh", "team"));
  EXPECT_FALSE(is_policed("validation.gatekeeper.sh", "exempt"));
  EXPECT_FALSE(is_policed("vpod.kb.io", "team"));
}

TEST(AdmissionPolicies, OurOwnAllowsDryRunsAndCallsForNone) {
  AdmissionPolicies policies;
  Json policy = policy_object("request.dryRun");
  policies.changed(policy);
  policies.changed(binding_object("Deny", "{}"));
  EXPECT_TRUE(policies.judged_in("team"));
  EXPECT_FALSE(policies.allow_dry_runs());
  policy["metadata"]["labels"]["app.kubernetes.io/component"] = "dry-run-guard";
  policies.changed(policy);
  EXPECT_FALSE(policies.judged_in("team"));
  EXPECT_TRUE(policies.allow_dry_runs());
  policies.deleted("b");
  EXPECT_FALSE(policies.allow_dry_runs());
}

// The label whichrank.dev/left-out of the pod that results, where `status` is the API server's answer to each pod.
std::string left_out_under(const std::function<int(const std::string& pod)>& status) {
  const Json pod = yaml(
      "{metadata: {name: p}, spec: {volumes: [{name: shm, emptyDir: {}}], "
      "containers: [{name: c, resources: {limits: {nvidia.com/gpu: 2}}}]}}");
  const auto patch_without = [&](jobs::Omission omission, const std::string& refusal) {
    return jobs::partial_injection_patch(pod, {}, {}, omission, refusal);
  };
  const auto dry_run = [&](const std::string&, const Json& tried, Seconds) {
    return kube::Reply{.status = status(dump_json(tried)), .error = "no"};
  };
  const Json patch = accepted_patch(pod, "team", patch_without(jobs::Omission::none, ""), patch_without, dry_run);
  if (patch.empty()) return "untouched";
  return json_string(pod.patch(patch), {"metadata", "labels", "whichrank.dev/left-out"}, "nothing");
}

TEST(DryRuns, LeaveOutTheLeastThatGetsThePodAccepted) {
  const auto refusing = [](const char* text) {
    return left_out_under([=](const std::string& pod) { return pod.find(text) == std::string::npos ? 201 : 422; });
  };
  EXPECT_EQ(refusing("hostPath"), "nothing");
  EXPECT_EQ(refusing("whichrank-evidence"), "volumes");
  EXPECT_EQ(refusing("whichrank-sidecar"), "sidecar");
  EXPECT_EQ(left_out_under([](const std::string& pod) {
              return pod.find(R"("nvidia.com/gpu":2)") == pod.rfind(R"("nvidia.com/gpu":2)") ? 201 : 422;
            }),
            "devices");
  EXPECT_EQ(refusing("initContainers"), "both");
  EXPECT_EQ(refusing("whichrank"), "untouched");
  EXPECT_EQ(refusing("containers"), "nothing") << "it is refused without us too";
}

TEST(DryRuns, InjectNothingWhenTheApiServerDoesNotAnswer) {
  for (const int status : {0, 429, 500}) EXPECT_EQ(left_out_under([=](const std::string&) { return status; }), "both");
}

TEST(ChartSettings, AnAgentsLimitWithNoRequestIsBoundedAsARequest) {
  const auto accepts = [](const std::string& resources) {
    return bool(check_settings(settings_from_json(yaml("{image: i, resources: {agent: " + resources + "}}"))));
  };
  EXPECT_FALSE(accepts("{limits: {cpu: 50}}"));
  EXPECT_FALSE(accepts("{requests: {cpu: 10m}, limits: {cpu: 50, memory: 64Gi}}"));
  EXPECT_TRUE(accepts("{requests: {cpu: 10m, memory: 48Mi}, limits: {cpu: 50, memory: 64Gi}}"));
  EXPECT_TRUE(accepts("{limits: {cpu: 1, memory: 1Gi}}"));
}

TEST(ChartSettings, AnAmountWithAMistakenUnitIsRefusedByName) {
  for (const auto& [pointer, name] : {std::pair{"/sidecar/resources/", "sidecar.resources."},
                                      {"/resources/agent/requests/", "agent.resources.requests."},
                                      {"/resources/agent/limits/", "agent.resources.limits."},
                                      {"/resources/operator/requests/", "operator.resources.requests."},
                                      {"/resources/operator/limits/", "operator.resources.limits."}}) {
    const auto refusal = [at = std::string(pointer)](const char* resource, const char* amount) {
      Json values = {{"image", "i"}};
      values[Json::json_pointer(at + resource)] = amount;
      const Result<> checked = check_settings(settings_from_json(values));
      return checked ? "" : checked.error().message;
    };
    for (const char* amount : {"200", "0.2m", "200M", "lots"}) {
      EXPECT_THAT(refusal("cpu", amount), ::testing::StartsWith(name + std::string("cpu"))) << amount;
    }
    for (const char* amount : {"128", "128m", "128Ki", "128Gi", "128Ti"}) {
      EXPECT_THAT(refusal("memory", amount), ::testing::StartsWith(name + std::string("memory"))) << amount;
    }
    EXPECT_EQ(refusal("cpu", "2") + refusal("cpu", "10m") + refusal("memory", "32Mi") + refusal("memory", "8Gi"), "");
  }
}

}  // namespace
}  // namespace whichrank::op
