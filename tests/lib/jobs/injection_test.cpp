#include "lib/jobs/injection.h"

#include <gmock/gmock.h>

#include <random>

#include "lib/base/file.h"
#include "lib/jobs/container.h"
#include "lib/jobs/evidence.h"
#include "lib/jobs/resources.h"
#include "tests/support/paths.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

const InjectionSettings kSettings = {.image = "whichrank:1",
                                     .rocm_image = "whichrank:1-rocm",
                                     .operator_address = "operator@192.0.2.1:443",
                                     .agent_address = "agent@192.0.2.2:443",
                                     .ca_pem = "ROOTS",
                                     .preflight_config = "{}"};

InjectionSettings with_recorder() {
  InjectionSettings settings = kSettings;
  settings.evidence = EvidencePolicy::all_pods;
  return settings;
}

Json gpu_pod(const std::string& container = "{}", const std::string& rest = "{}") {
  Json pod = yaml(
      "{metadata: {name: p}, spec: {restartPolicy: Never,"
      " containers: [{name: main, resources: {limits: {nvidia.com/gpu: '1'}}}]}}");
  pod["spec"]["containers"][0].merge_patch(yaml(container));
  pod.merge_patch(yaml(rest));
  return pod;
}

constexpr const char* kWithEmptyDir = "{spec: {volumes: [{name: scratch, emptyDir: {}}]}}";

Json injected(const Json& pod, const InjectionSettings& settings = kSettings) {
  return pod.patch(injection_patch(pod, settings));
}

Json recorded(const Json& pod) { return injected(pod, with_recorder()); }

std::string note_of(const Json& pod) { return json_string(pod, {"metadata", "annotations", "whichrank.dev/note"}); }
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
  EXPECT_TRUE(
      injection_patch(gpu_pod("{}", "{metadata: {annotations: {kubernetes.io/config.mirror: a}}}"), kSettings).empty());
  EXPECT_TRUE(injection_patch(yaml("{spec: {containers: 7}}"), kSettings).empty());
}

std::string mounts_of(const Json& container) {
  std::string paths;
  for (const Json& mount : json_array(container, {"volumeMounts"})) paths += json_string(mount, {"mountPath"}) + " ";
  return paths;
}

TEST(Injection, TheNcclPluginIsMountedUnderItsDefaultNameAndNoVariableNamesIt) {
  const Json pod = injected(gpu_pod("{}", kWithEmptyDir));
  EXPECT_THAT(mounts_of(pod["spec"]["containers"][0]),
              HasSubstr("/var/run/whichrank-nccl /lib/libnccl-profiler.so /lib64/libnccl-profiler.so "
                        "/lib/librccl-profiler.so /lib64/librccl-profiler.so "));
  EXPECT_EQ(setting(pod, "NCCL_PROFILER_PLUGIN"), "unset");
  EXPECT_EQ(setting(pod, "WHICHRANK_KERNEL_EVENTS"), "unset");
  EXPECT_THAT(preflight_of(pod)["args"], Contains("--plugin-folder=/var/run/whichrank-nccl"));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--counters=/var/run/whichrank-nccl"));
  Json asking = gpu_pod("{}", kWithEmptyDir);
  asking["metadata"]["annotations"]["whichrank.dev/nccl-plugin"] = "kernels";
  EXPECT_EQ(setting(injected(asking), "WHICHRANK_KERNEL_EVENTS"), "1");
}

TEST(Injection, WithoutOurEmptyDirsThePluginsVolumeIsOneThatTheAgentFills) {
  const Json guaranteed = gpu_pod("{resources: {limits: {cpu: 8, memory: 8Gi}}}",
                                  "{spec: {schedulerName: kai-scheduler, volumes: [{name: a, emptyDir: {}}]}}");
  for (Json pod : {injected(gpu_pod()), injected(guaranteed)}) {
    EXPECT_THAT(pod["spec"]["volumes"], Contains(yaml("{name: whichrank-nccl, projected: {sources: []}}")));
    EXPECT_THAT(pod["spec"]["initContainers"][0]["args"], Contains("--await-plugin=/var/run/whichrank-nccl"));
    EXPECT_THAT(dump_json(pod["spec"]["containers"][0]["volumeMounts"]), HasSubstr("/lib/libnccl-profiler.so"));
  }
}

TEST(Injection, APodThatGetsNoNcclPluginIsToldWhy) {
  Json opted_out = gpu_pod("{}", kWithEmptyDir);
  opted_out["metadata"]["annotations"]["whichrank.dev/nccl-plugin"] = "disabled";
  for (const auto& [before, why] :
       {std::pair{opted_out, "is disabled"},
        {gpu_pod("{}", "{spec: {runtimeClassName: kata-qemu-nvidia-gpu}}"), "hides its processes"},
        {gpu_pod("{env: [{name: NCCL_PROFILER_PLUGIN, value: comma}]}", kWithEmptyDir), "sets NCCL_PROFILER_PLUGIN"},
        {gpu_pod("{volumeMounts: [{name: scratch, mountPath: /usr/lib}]}", kWithEmptyDir), "holds /usr/lib/"}}) {
    const Json pod = injected(before);
    EXPECT_THAT(dump_json(pod), Not(HasSubstr("/whichrank-nccl")));
    EXPECT_THAT(dump_json(sidecar_of(pod)["args"]), HasSubstr(why));
    EXPECT_THAT(sidecar_of(pod)["args"], Contains("--watch-ranks"));
  }
}

TEST(Injection, RaysLogsAndAJobsOwnDumpsAreFollowed) {
  Json pod = gpu_pod("{volumeMounts: [{name: scratch, mountPath: /out}]}", kWithEmptyDir);
  pod["metadata"]["labels"]["ray.io/node-type"] = "worker";
  pod["metadata"]["annotations"]["whichrank.dev/dumps"] = "/out/comm_traces/rank_*";
  pod = injected(pod);
  EXPECT_THAT(mounts_of(pod["spec"]["containers"][0]), HasSubstr("/tmp/ray "));
  EXPECT_THAT(mounts_of(sidecar_of(pod)), HasSubstr("/tmp/ray /out "));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--log=/tmp/ray/session_latest/logs/worker-*.err"));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--dumps=/out/comm_traces/rank_*"));
}

TEST(Injection, ALauncherIsCheckedOnlyForItsName) {
  const Json pod = injected(
      gpu_pod("{resources: null}",
              "{metadata: {labels: {training.kubeflow.org/job-name: j, training.kubeflow.org/job-role: launcher}}}"));
  EXPECT_THAT(preflight_of(pod)["args"], Contains("--only=hostname"));
  EXPECT_THAT(sidecar_of(pod)["args"], Contains("--container=main"));
}

TEST(Injection, ThePreflightAsksForNoMoreThanOneContainerDoesAndTheSidecarForNoDevice) {
  Json pod = gpu_pod("{resources: {claims: [{name: nic}]}}");
  pod["spec"]["containers"].push_back(
      yaml("{name: b, resources: {limits: {nvidia.com/gpu: '2', rdma/ib: '1'}, claims: [{name: nic}]}}"));
  pod = injected(pod);
  EXPECT_EQ(preflight_of(pod)["resources"]["limits"], yaml("{nvidia.com/gpu: '2', rdma/ib: '1'}"));
  EXPECT_THAT(note_of(pod), HasSubstr("as many GPUs as container b"));
  EXPECT_EQ(preflight_of(pod)["resources"]["claims"], yaml("[{name: nic}]"));
  EXPECT_EQ(sidecar_of(pod)["resources"], Json::object());
}

TEST(Injection, ThePreflightIsToldWhatThePodAsksForAndWhetherItHasOtherNodes) {
  const auto told = [](const Json& pod) {
    const Json preflight = preflight_of(injected(pod));
    std::string values;
    for (const char* name : {"WHICHRANK_REQUESTED_GPUS", "WHICHRANK_REQUESTED_RDMA", "WHICHRANK_SPANS_NODES"}) {
      values += json_string(variable_of(preflight, name), {"value"}, "-");
    }
    return values;
  };
  Json pod = gpu_pod("{resources: {limits: {nvidia.com/gpu: '4'}}}");
  EXPECT_EQ(told(pod), "4-0");
  pod["metadata"]["annotations"]["whichrank.dev/workload"] = "gang";
  EXPECT_EQ(told(pod), "4--");
  EXPECT_EQ(told(gpu_pod("{env: [{name: PET_NNODES, value: '2'}], resources: {limits: {rdma/ib: '1'}}}")), "111");
  EXPECT_EQ(told(gpu_pod("{resources: {limits: {nvidia.com/gpumem: '3000'}}}")), "--0") << "HAMi";
}

TEST(Injection, ATimeSlicedGpuIsNotSwept) {
  const Json pod = injected(gpu_pod("{resources: {limits: {nvidia.com/gpu: null, nvidia.com/gpu.shared: '1'}}}"));
  EXPECT_EQ(variable_of(preflight_of(pod), "WHICHRANK_SKIP")["value"], "gpu-memory");
}

TEST(Injection, ThePreflightTakesNoShareOfAGpuThatHamiDivides) {
  for (const Json& pod : {injected(gpu_pod("{resources: {limits: {nvidia.com/gpumem: '3000'}}}")),
                          injected(gpu_pod("{}", "{spec: {schedulerName: hami-scheduler}}"))}) {
    EXPECT_EQ(gpus_of(preflight_of(pod)), 0);
    EXPECT_THAT(preflight_of(pod)["args"], Contains("--only=hostname"));
    EXPECT_THAT(note_of(pod), HasSubstr("HAMi"));
  }
}

TEST(Injection, APodWithoutTheSidecarSaysWhyAndGetsNothingThatOnlyTheSidecarReads) {
  const Json pod = injected(gpu_pod("{resources: {limits: {cpu: '8', memory: 8Gi}}}",
                                    "{spec: {schedulerName: kai-scheduler, volumes: [{name: a, emptyDir: {}}]}}"));
  ASSERT_EQ(pod["spec"]["initContainers"].size(), 1);
  EXPECT_EQ(pod["spec"]["initContainers"][0]["name"], "whichrank-preflight");
  EXPECT_EQ(pod["metadata"]["labels"]["whichrank.dev/left-out"], "sidecar");
  EXPECT_THAT(note_of(pod), HasSubstr("kai-scheduler"));
  EXPECT_THAT(dump_json(pod), Not(AnyOf(HasSubstr("TORCH_"), HasSubstr("whichrank-evidence"))));
}

TEST(Injection, NeedsThePullSecretWhereKubeletsCheckIt) {
  InjectionSettings settings = kSettings;
  settings.pull_secrets = {"registry"};
  const Json refused = injected(gpu_pod(), settings);
  EXPECT_EQ(refused["spec"], gpu_pod()["spec"]);
  EXPECT_EQ(refused["metadata"]["labels"], yaml("{whichrank.dev/left-out: both}"));
  EXPECT_THAT(note_of(refused), HasSubstr("imagePullSecret registry"));

  Json with_secret = refused;
  with_secret["spec"]["imagePullSecrets"] = yaml("[{name: registry}]");
  EXPECT_EQ(injected(with_secret, settings)["metadata"]["labels"], yaml("{whichrank.dev/injected: 'true'}"));

  settings.kubelets_check_pull_secrets = false;
  const Json amd = gpu_pod("{resources: {limits: {amd.com/gpu: '1'}}}");
  EXPECT_EQ(preflight_of(injected(amd, settings))["image"], "whichrank:1");
  EXPECT_EQ(preflight_of(injected(amd))["image"], "whichrank:1-rocm");
}

TEST(Injection, AddsAnEmptyDirOnlyWhereADrainMeetsOneAlready) {
  const auto has_ours = [](const Json& pod) { return dump_json(pod).find("whichrank-evidence") != std::string::npos; };
  EXPECT_FALSE(has_ours(injected(gpu_pod())));
  EXPECT_TRUE(has_ours(injected(gpu_pod("{}", kWithEmptyDir))));
  EXPECT_TRUE(has_ours(injected(gpu_pod("{}", "{metadata: {annotations: {whichrank.dev/evidence: enabled}}}"))));
  InjectionSettings always = kSettings;
  always.always_add_volume = true;
  EXPECT_TRUE(has_ours(injected(gpu_pod(), always)));
}

TEST(Injection, WithoutAnEmptyDirFilesPassThroughThePodsOwnSharedMemory) {
  const Json user = recorded(gpu_pod("{securityContext: {runAsUser: 1000}}"));
  EXPECT_EQ(setting(user, "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"), "/dev/shm/whichrank_rank_");
  EXPECT_THAT(sidecar_of(user)["args"], Contains("--dumps=/dev/shm/whichrank_trace_*"));
  EXPECT_EQ(note_of(user), "");

  const Json root = recorded(gpu_pod());
  EXPECT_EQ(setting(root, "TORCH_FR_DUMP_TEMP_FILE"), "/dev/shm/whichrank_trace_");
  EXPECT_EQ(setting(root, "TORCH_NCCL_DEBUG_INFO_PIPE_FILE"), "unset");
  EXPECT_THAT(note_of(root), HasSubstr("emptyDir"));

  for (const Json& pod : {recorded(gpu_pod("{}", "{spec: {hostIPC: true}}")),
                          recorded(gpu_pod("{volumeMounts: [{name: host, mountPath: /dev}]}"))}) {
    EXPECT_THAT(dump_json(pod), Not(HasSubstr("/dev/shm")));
  }
}

TEST(Injection, TheRecorderIsLeftOutWhereItIsKnownToHarm) {
  const auto with = [](const char* container) { return recorded(gpu_pod(container, kWithEmptyDir)); };
  EXPECT_NE(setting(with("{}"), kPipeSetting), "unset");
  EXPECT_EQ(setting(with("{}"), "TORCH_NCCL_DUMP_ON_TIMEOUT"), "unset");
  EXPECT_EQ(setting(with("{command: [vllm, serve]}"), kPipeSetting), "unset");
  EXPECT_EQ(
      setting(recorded(gpu_pod("{}", "{spec: {restartPolicy: Always, volumes: [{emptyDir: {}}]}}")), kPipeSetting),
      "unset");
  const Json megatron = with("{args: ['pretrain.py --flight-recorder-dump-path /data/fr']}");
  EXPECT_EQ(setting(megatron, "TORCH_FR_DUMP_TEMP_FILE"), "unset");
  EXPECT_EQ(setting(megatron, "NCCL_DEBUG"), "WARN");
}

TEST(Injection, TheSidecarLeavesItsPortToAJobThatWantsIt) {
  for (const char* container : {"{ports: [{containerPort: 19750}]}", "{args: ['--master-port=19750']}",
                                "{env: [{name: MASTER_PORT, value: '19750'}]}"}) {
    EXPECT_THAT(sidecar_of(injected(gpu_pod(container)))["args"], Contains("--metrics-address=off")) << container;
  }
  EXPECT_THAT(sidecar_of(injected(gpu_pod()))["args"], Contains("--metrics-address=:19750"));
}

TEST(Injection, ByDefaultSetsNoVariableInAnyContainerOfTheJob) {
  constexpr std::array kContainerParts = {"{securityContext: {runAsUser: 1000}}",
                                          "{env: [{name: TORCH_FR_BUFFER_SIZE, value: '20'}]}",
                                          "{envFrom: [{secretRef: {name: s}}]}",
                                          "{command: [vllm, serve]}",
                                          "{volumeMounts: [{name: scratch, mountPath: /tmp}]}",
                                          "{resources: {limits: {cpu: '1', memory: 1Gi}}}"};
  constexpr std::array kPodParts = {kWithEmptyDir, "{spec: {hostIPC: true}}", "{spec: {restartPolicy: Always}}",
                                    "{metadata: {labels: {ray.io/node-type: worker}}}",
                                    "{metadata: {annotations: {whichrank.dev/evidence: volume}}}"};
  int changed_by_recorder = 0;
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::mt19937 random(seed);
    Json pod = gpu_pod();
    for (const char* part : kContainerParts) {
      if (random() % 3 == 0) pod["spec"]["containers"][0].merge_patch(yaml(part));
    }
    for (const char* part : kPodParts) {
      if (random() % 3 == 0) pod.merge_patch(yaml(part));
    }
    const auto variables = [](const Json& of) { return json_at(of["spec"]["containers"][0], {"env"}); };
    EXPECT_EQ(variables(injected(pod)), variables(pod)) << pod;
    EXPECT_THAT(dump_json(injected(pod)), Not(HasSubstr("--pipe"))) << pod;
    changed_by_recorder += variables(recorded(pod)) != variables(pod) ? 1 : 0;
  }
  EXPECT_GT(changed_by_recorder, 50);
}

TEST(Injection, APodCanAskForTheRecorderOrOnlyForThePluginsVolume) {
  const auto asking = [](const std::string& choice) {
    return gpu_pod("{}", "{metadata: {annotations: {whichrank.dev/evidence: " + choice + "}}}");
  };
  EXPECT_EQ(setting(injected(asking("enabled")), "TORCH_FR_BUFFER_SIZE"), "2000");
  InjectionSettings forbidding = kSettings;
  forbidding.evidence = EvidencePolicy::no_pod;
  for (const Json& pod :
       {injected(asking("volume")), recorded(asking("volume")), injected(asking("enabled"), forbidding)}) {
    EXPECT_EQ(setting(pod, "TORCH_FR_BUFFER_SIZE"), "unset");
    EXPECT_THAT(mounts_of(pod["spec"]["containers"][0]), HasSubstr("libnccl-profiler.so"));
  }
}

TEST(Injection, PyTorchsDefaultDumpsAreReadWhereOnlyThisPodWritesThem) {
  const auto globs = [](const std::string& volume, const std::string& path, const std::string& variables = "[]") {
    const Json sidecar =
        sidecar_of(injected(gpu_pod("{env: " + variables + ", volumeMounts: [{name: v, mountPath: " + path + "}]}",
                                    "{spec: {volumes: [{name: v, " + volume + ": {}}]}}")));
    std::string found;
    for (const Json& argument : sidecar["args"]) {
      if (json_string(argument, {}).starts_with("--dumps=")) found += json_string(argument, {}).substr(8);
    }
    EXPECT_EQ(mounts_of(sidecar).starts_with(path + " "), !found.empty());
    return found;
  };
  EXPECT_EQ(globs("emptyDir", "/tmp"), "/tmp/nccl_trace_rank_[0-9]*");
  EXPECT_EQ(globs("emptyDir", "/root/.cache"), "/root/.cache/torch/*_trace_rank_[0-9]*");
  EXPECT_EQ(globs("emptyDir", "/home/ray"), "/home/ray/.cache/torch/*_trace_rank_[0-9]*");
  EXPECT_EQ(globs("emptyDir", "/w", "[{name: HOME, value: /w}]"), "/w/.cache/torch/*_trace_rank_[0-9]*");
  EXPECT_EQ(globs("emptyDir", "/w", "[{name: XDG_CACHE_HOME, value: /w}]"), "/w/torch/*_trace_rank_[0-9]*");
  EXPECT_EQ(globs("emptyDir", "/w"), "");
  EXPECT_EQ(globs("persistentVolumeClaim", "/root/.cache"), "");
}

TEST(Injection, TheSidecarHasASeccompProfileOnlyIfTheJobsContainerDoes) {
  EXPECT_FALSE(sidecar_of(injected(gpu_pod()))["securityContext"].contains("seccompProfile"));
  const Json pod = injected(gpu_pod("{securityContext: {seccompProfile: {type: RuntimeDefault}}}"));
  EXPECT_EQ(sidecar_of(pod)["securityContext"]["seccompProfile"]["type"], "RuntimeDefault");
}

TEST(Injection, NotesAnUnknownWorkload) {
  const auto note_for = [](const std::string& value) {
    return note_of(injected(gpu_pod("{securityContext: {runAsUser: 1000}}",
                                    "{metadata: {annotations: {whichrank.dev/workload: " + value + "}}}")));
  };
  EXPECT_EQ(note_for("gang"), "");
  EXPECT_THAT(note_for("Sweep"), HasSubstr("'Sweep' is not gang, independent, service or"));
}

TEST(Injection, TheSidecarEndsWithinTheGracePeriod) {
  const auto args = [](const std::string& grace) {
    return sidecar_of(injected(gpu_pod("{}", "{spec: {terminationGracePeriodSeconds: " + grace + "}}")))["args"];
  };
  EXPECT_THAT(args("0"), Contains("--stop-within=1"));
  EXPECT_THAT(args("10"), Contains("--stop-within=8"));
}

TEST(Injection, OverridesNoSettingUnderEitherName) {
  const Json pod = recorded(
      gpu_pod("{env: [{name: NCCL_DEBUG, value: INFO}, {name: TORCH_NCCL_TRACE_BUFFER_SIZE, value: '0'}]}",
              "{metadata: {annotations: {whichrank.dev/environment: 'A=1;TORCH_NCCL_DEBUG_INFO_TEMP_FILE=/x'}}}"));
  EXPECT_EQ(setting(pod, "NCCL_DEBUG"), "INFO");
  EXPECT_EQ(setting(pod, "TORCH_FR_BUFFER_SIZE"), "unset");
  EXPECT_EQ(setting(pod, "TORCH_FR_DUMP_TEMP_FILE"), "unset");
}

TEST(Injection, ThePipesFolderExistsWhateverThePreflightDoes) {
  const Json pod = recorded(gpu_pod("{}", kWithEmptyDir));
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
  InjectionSettings settings = with_recorder();
  EXPECT_THAT(sidecar_args(settings, gpu_pod()), testing::Not(HasSubstr("--ras")));
  settings.ras = "after-silence";
  EXPECT_THAT(sidecar_args(settings, gpu_pod()), HasSubstr("--ras=after-silence"));
  EXPECT_THAT(sidecar_args(settings, gpu_pod("{}", "{spec: {hostNetwork: true}}")), HasSubstr("--ras-address=off"));
  settings.detect_stalls = false;
  EXPECT_THAT(sidecar_args(settings, gpu_pod()),
              testing::AllOf(HasSubstr("--pipes=off"), testing::Not(HasSubstr("--ras"))));
  EXPECT_THAT(dump_json(injection_patch(gpu_pod("{}", kWithEmptyDir), settings)), testing::Not(HasSubstr("PIPE_FILE")));
}

TEST(Injection, EnvFromHoldsSettingsBackUntilTheUserChooses) {
  const std::string from = "{envFrom: [{secretRef: {name: s}}]}";
  const Json cautious = recorded(gpu_pod(from));
  EXPECT_EQ(setting(cautious, "NCCL_DEBUG"), "unset");
  EXPECT_THAT(json_string(cautious, {"metadata", "annotations", "whichrank.dev/note"}), HasSubstr("envFrom"));
  EXPECT_EQ(
      setting(injected(gpu_pod(from, "{metadata: {annotations: {whichrank.dev/evidence: enabled}}}")), "NCCL_DEBUG"),
      "WARN");
  EXPECT_EQ(
      setting(recorded(gpu_pod("{}", "{metadata: {annotations: {whichrank.dev/evidence: disabled}}}")), "NCCL_DEBUG"),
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
