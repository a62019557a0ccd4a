#include "lib/jobs/sidecar_resources.h"

#include <gmock/gmock.h>

#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;
using ::testing::HasSubstr;

constexpr const char* kGuaranteed = "{cpu: '8', memory: 64Gi, nvidia.com/gpu: '1'}";

class SidecarResources : public ::testing::Test {
 protected:
  void job_has(const std::string& requests, const std::string& limits) {
    pod_["spec"]["containers"][0]["resources"] = yaml("{requests: " + requests + ", limits: " + limits + "}");
  }

  void quota(const std::string& rest) { limits_.quotas.push_back(yaml("{metadata: {name: team}, " + rest + "}")); }

  // The resources, or the reason why there are none.
  Json outcome() const {
    const Result<Json> resources = sidecar_resources(pod_, pod_["spec"]["containers"][0], size_, limits_);
    return resources ? *resources : Json(resources.error().message);
  }
  std::string refusal() const { return json_string(outcome(), {}); }

  Json pod_;
  SidecarSize size_;
  NamespaceLimits limits_;
};

TEST_F(SidecarResources, AreNoneInABestEffortPod) {
  job_has("{}", "{nvidia.com/gpu: '1'}");
  EXPECT_EQ(outcome(), Json::object());
}

TEST_F(SidecarResources, AddNoRequestToABurstablePodAndNoLimitThatAQuotaCounts) {
  job_has("{cpu: '1', memory: 1Gi}", "{memory: 2Gi}");
  EXPECT_EQ(outcome(), yaml("{requests: {cpu: '0', memory: '0'}, limits: {memory: 128Mi}}"));
  quota("spec: {hard: {limits.memory: 1Ti}}");
  EXPECT_EQ(outcome(), yaml("{requests: {cpu: '0', memory: '0'}, limits: {memory: '0'}}"));
}

TEST_F(SidecarResources, AreNamedLikeTheJobsOwnAndNoLargerWhereAPolicyLooks) {
  limits_.policed.resources = true;
  job_has("{cpu: 100m, memory: 1Gi}", "{memory: 2Gi}");
  EXPECT_EQ(outcome(), yaml("{requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 128Mi}}"));
  quota("spec: {hard: {limits.memory: 8Gi}}");
  EXPECT_THAT(refusal(), HasSubstr("quota team"));
  job_has("{}", "{nvidia.com/gpu: '1'}");
  EXPECT_EQ(outcome(), Json::object());
}

TEST_F(SidecarResources, KeepALimitRangeFromGivingItGpus) {
  job_has("{}", "{nvidia.com/gpu: '1'}");
  limits_.ranges = yaml("[{type: Container, max: {nvidia.com/gpu: '8'}, default: {nvidia.com/gpu: '8'}}]");
  EXPECT_EQ(outcome(), yaml("{requests: {nvidia.com/gpu: '0'}, limits: {nvidia.com/gpu: '0'}}"));
  limits_.ranges[0]["min"]["nvidia.com/gpu"] = "1";
  EXPECT_THAT(refusal(), HasSubstr("nvidia.com/gpu"));
}

TEST_F(SidecarResources, StayWithinALimitRange) {
  job_has("{cpu: '1', memory: 64Mi}", "{memory: 64Mi}");
  limits_.ranges = yaml("[{type: Container, min: {cpu: 500m}, max: {memory: 100Mi}}]");
  EXPECT_EQ(outcome(), yaml("{requests: {cpu: 500m, memory: '0'}, limits: {memory: 100Mi}}"));
}

TEST_F(SidecarResources, KeepAPodGuaranteedWithoutTakingAWholeCpu) {
  job_has(kGuaranteed, kGuaranteed);
  EXPECT_EQ(outcome(), yaml("{requests: {cpu: 200m, memory: 128Mi}, limits: {cpu: 200m, memory: 128Mi}}"));
  limits_.ranges = yaml("[{type: Container, min: {cpu: '1'}}]");
  EXPECT_EQ(outcome()["limits"]["cpu"], "1001m");
}

TEST_F(SidecarResources, LeaveAQuotaRoomForAsManyPods) {
  job_has(kGuaranteed, kGuaranteed);
  quota("spec: {hard: {requests.cpu: '64'}}");
  EXPECT_THAT(refusal(), HasSubstr("quota team"));
  quota("spec: {hard: {requests.nvidia.com/gpu: '4'}, scopes: [Terminating]}");
  EXPECT_THAT(refusal(), HasSubstr("quota team"));
  quota("spec: {hard: {requests.nvidia.com/gpu: '4'}}");
  EXPECT_EQ(refusal(), "");
  limits_.quotas[0]["status"]["used"]["requests.cpu"] = "32";
  EXPECT_THAT(refusal(), HasSubstr("quota team"));
}

TEST_F(SidecarResources, FollowTheAdministratorsChoice) {
  job_has(kGuaranteed, kGuaranteed);
  size_.add_requests = AddRequests::never;
  EXPECT_THAT(refusal(), HasSubstr("requests"));
  pod_["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "team";
  size_.add_requests = AddRequests::where_safe;
  EXPECT_THAT(refusal(), HasSubstr("Kueue"));
  size_.add_requests = AddRequests::always;
  quota("spec: {hard: {cpu: '16'}}");
  EXPECT_EQ(refusal(), "");
  limits_.quotas[0]["status"]["used"]["cpu"] = "8";
  EXPECT_THAT(refusal(), HasSubstr("quota team"));
}

}  // namespace
}  // namespace whichrank::jobs
