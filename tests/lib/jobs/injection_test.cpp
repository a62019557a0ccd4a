#include "lib/jobs/injection.h"

#include <gmock/gmock.h>

#include "lib/base/file.h"
#include "lib/jobs/container.h"
#include "lib/jobs/resources.h"
#include "tests/support/paths.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;
using ::testing::Contains;
using ::testing::HasSubstr;

const InjectionSettings kSettings = {.image = "whichrank:1",
                                     .rocm_image = "whichrank:1-rocm",
                                     .operator_address = "operator@192.0.2.1:443",
                                     .agent_address = "agent@192.0.2.2:443",
                                     .ca_pem = "ROOTS",
                                     .preflight_config = "{}"};

Json gpu_pod(const std::string& container = "{}", const std::string& rest = "{}") {
  Json pod =
      yaml("{metadata: {name: p}, spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: '1'}}}]}}");
  pod["spec"]["containers"][0].merge_patch(yaml(container));
  pod.merge_patch(yaml(rest));
  return pod;
}

Json injected(const Json& pod, const Json& limits = {}) { return pod.patch(injection_patch(pod, kSettings, limits)); }
Json preflight_of(const Json& pod) { return *(pod["spec"]["initContainers"].end() - 2); }
Json sidecar_of(const Json& pod) { return pod["spec"]["initContainers"].back(); }

std::string setting(const Json& pod, const char* name) {
  return json_string(variable_of(pod["spec"]["containers"][0], name), {"value"}, "unset");
}

class Shape : public ::testing::TestWithParam<const char*> {};

// After a change that is meant, run this with UPDATE_GOLDEN=1 and read the difference.
TEST_P(Shape, GetsItsGoldenPatchOnce) {
  const std::string stem = test::source_path("tests/lib/jobs/shapes/") + GetParam();
  const Json pod = yaml(*read_file(stem + ".yaml"));
  const std::string patch = dump_json(injection_patch(pod, kSettings), 1) + "\n";
  if (!environment("UPDATE_GOLDEN").empty()) {
    ASSERT_TRUE(write_file(stem + ".patch.json", patch));
  }
  EXPECT_EQ(patch, *read_file(stem + ".patch.json"));
  EXPECT_EQ(injection_patch(injected(pod), kSettings), Json::array());
}

INSTANTIATE_TEST_SUITE_P(Injection, Shape, ::testing::Values("gke", "efa", "sr-iov", "mi300x"));

TEST(Injection, LeavesAlonePodsWithoutGpusAndThoseThatOptOut) {
  EXPECT_TRUE(injection_patch(gpu_pod("{resources: null}"), kSettings).empty());
  EXPECT_TRUE(
      injection_patch(gpu_pod("{}", "{metadata: {labels: {whichrank.dev/inject: disabled}}}"), kSettings).empty());
  EXPECT_TRUE(injection_patch(yaml("{spec: {containers: 7}}"), kSettings).empty());
}

TEST(Injection, ALauncherIsCheckedOnlyForItsName) {
  const Json pod = injected(
      gpu_pod("{resources: null}",
              "{metadata: {labels: {training.kubeflow.org/job-name: j, training.kubeflow.org/job-role: launcher}}}"));
  EXPECT_THAT(preflight_of(pod)["args"], Contains("--only=hostname"));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--container=main"));
}

TEST(Injection, ThePreflightGetsEveryDeviceAndTheSidecarNone) {
  Json pod = gpu_pod("{resources: {claims: [{name: nic}]}}");
  pod["spec"]["containers"].push_back(
      yaml("{name: b, resources: {limits: {nvidia.com/gpu: '2', rdma/ib: '1'}, claims: [{name: nic}]}}"));
  pod = injected(pod);
  EXPECT_EQ(preflight_of(pod)["resources"]["limits"], yaml("{nvidia.com/gpu: '3', rdma/ib: '1'}"));
  EXPECT_EQ(preflight_of(pod)["resources"]["claims"], yaml("[{name: nic}]"));
  EXPECT_EQ(sidecar_of(pod)["resources"], Json::object());
}

TEST(Injection, ATimeSlicedGpuIsNotSwept) {
  const Json pod = injected(gpu_pod("{resources: {limits: {nvidia.com/gpu: null, nvidia.com/gpu.shared: '1'}}}"));
  EXPECT_EQ(variable_of(preflight_of(pod), "WHICHRANK_SKIP")["value"], "gpu-memory");
}

TEST(Injection, TheSidecarStaysWithinALimitRange) {
  const Json pod = gpu_pod("{resources: {requests: {cpu: '1', memory: 64Mi}, limits: {memory: 64Mi}}}");
  const Json limits = yaml("[{type: Container, min: {cpu: 500m}, max: {memory: 100Mi}}, {type: Pod, min: {cpu: '1'}}]");
  EXPECT_EQ(sidecar_of(injected(pod, limits))["resources"],
            yaml("{requests: {cpu: 500m, memory: 100Mi}, limits: {memory: 100Mi}}"));
}

TEST(Injection, OverridesNoSettingUnderEitherName) {
  const Json pod =
      injected(gpu_pod("{env: [{name: NCCL_DEBUG, value: INFO}, {name: TORCH_NCCL_TRACE_BUFFER_SIZE, value: '0'}]}",
                       "{metadata: {annotations: {whichrank.dev/environment: 'A=1;TORCH_NCCL_DUMP_ON_TIMEOUT=0'}}}"));
  EXPECT_EQ(setting(pod, "NCCL_DEBUG"), "INFO");
  EXPECT_EQ(setting(pod, "TORCH_FR_BUFFER_SIZE"), "unset");
  EXPECT_EQ(setting(pod, "TORCH_NCCL_DUMP_ON_TIMEOUT"), "unset");
  EXPECT_EQ(setting(pod, "TORCH_FR_DUMP_TEMP_FILE"), "/var/run/whichrank/trace_");
}

TEST(Injection, ThePipesFolderExistsWhateverThePreflightDoes) {
  const Json pod = injected(gpu_pod());
  EXPECT_EQ(setting(pod, "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"), "/var/run/whichrank/pipes/rank_");
  EXPECT_THAT(pod["spec"]["containers"][0]["volumeMounts"],
              Contains(yaml(
                  "{name: whichrank-evidence, mountPath: /var/run/whichrank/pipes, subPath: pipes, readOnly: false}")));
  EXPECT_THAT(preflight_of(pod)["args"], Contains("--pipe-folder=/var/run/whichrank/pipes"));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--pipes=/var/run/whichrank/pipes/rank_"));
}

TEST(Injection, AsksNothingOfARunningJobUnlessAllowed) {
  const auto sidecar_args = [](const InjectionSettings& settings, const Json& pod) {
    return dump_json(sidecar_of(pod.patch(injection_patch(pod, settings)))["args"]);
  };
  InjectionSettings settings = kSettings;
  EXPECT_THAT(sidecar_args(settings, gpu_pod()), testing::Not(HasSubstr("--ras")));
  settings.ras = "after-silence";
  EXPECT_THAT(sidecar_args(settings, gpu_pod()), HasSubstr("--ras=after-silence"));
  EXPECT_THAT(sidecar_args(settings, gpu_pod("{}", "{spec: {hostNetwork: true}}")), HasSubstr("--ras-address=off"));
  settings.detect_stalls = false;
  EXPECT_THAT(sidecar_args(settings, gpu_pod()),
              testing::AllOf(HasSubstr("--pipes=off"), testing::Not(HasSubstr("--ras"))));
  EXPECT_THAT(dump_json(injection_patch(gpu_pod(), settings)), testing::Not(HasSubstr("PIPE_FILE")));
}

TEST(Injection, EnvFromHoldsSettingsBackUntilTheUserChooses) {
  const std::string from = "{envFrom: [{secretRef: {name: s}}]}";
  const Json cautious = injected(gpu_pod(from));
  EXPECT_EQ(setting(cautious, "NCCL_DEBUG"), "unset");
  EXPECT_THAT(json_string(cautious, {"metadata", "annotations", "whichrank.dev/note"}), HasSubstr("envFrom"));
  EXPECT_EQ(
      setting(injected(gpu_pod(from, "{metadata: {annotations: {whichrank.dev/evidence: enabled}}}")), "NCCL_DEBUG"),
      "WARN");
  EXPECT_EQ(
      setting(injected(gpu_pod("{}", "{metadata: {annotations: {whichrank.dev/evidence: disabled}}}")), "NCCL_DEBUG"),
      "unset");
}

TEST(Injection, AnnotationsNameLogsAndSkipChecksAsText) {
  const Json pod = injected(gpu_pod(
      "{volumeMounts: [{name: logs, mountPath: /logs}]}",
      "{metadata: {annotations: {whichrank.dev/logs: '/logs/*.txt, /tmp/lost', whichrank.dev/skip: 'acs,$(X)'}}}"));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--log=/logs/*.txt"));
  EXPECT_THAT(sidecar_of(pod)["volumeMounts"], Contains(yaml("{name: logs, mountPath: /logs, readOnly: true}")));
  EXPECT_THAT(json_string(pod, {"metadata", "annotations", "whichrank.dev/note"}), HasSubstr("/tmp/lost"));
  EXPECT_EQ(variable_of(preflight_of(pod), "WHICHRANK_SKIP")["value"], "acs,$$(X)");
}

TEST(Injection, TheSidecarGetsNoSecretAndIsNeverRoot) {
  const Json pod =
      injected(gpu_pod("{env: [{name: KEY, value: secret}], securityContext: {runAsUser: 0, privileged: true}}"));
  EXPECT_TRUE(variable_of(sidecar_of(pod), "KEY").is_null());
  EXPECT_EQ(sidecar_of(pod)["securityContext"]["runAsUser"], 65532);
  EXPECT_FALSE(sidecar_of(pod)["securityContext"].contains("privileged"));
}

TEST(Quantity, ReadsKubernetesUnits) {
  EXPECT_EQ(parse_quantity("250m"), 0.25);
  EXPECT_EQ(parse_quantity("2Ki"), 2048);
  EXPECT_EQ(parse_quantity("1k"), 1000);
  EXPECT_EQ(parse_quantity("1e3"), 1000);
  EXPECT_EQ(parse_quantity("many"), std::nullopt);
}

}  // namespace
}  // namespace whichrank::jobs
