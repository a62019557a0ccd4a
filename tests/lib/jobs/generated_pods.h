#pragma once

#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/jobs/pod.h"
#include "tests/support/yaml.h"

// Pod objects as the kubelet and the controllers write them, with all that should not matter chosen by a seed.

namespace whichrank::jobs {

inline constexpr unsigned kPodSeeds = 300;
inline constexpr const char* kUsersSecret = "hunter2";

inline WallTime at_second(int second) { return *parse_time("2026-01-01T00:00:00Z") + Seconds(second); }
inline std::string stamp_of(int second) { return format_time(at_second(second)); }

// Lays `change`, in YAML, over `object`.
inline Json patched(Json object, const std::string& change) {
  object.merge_patch(test::yaml(change));
  return object;
}

inline constexpr const char* kIndexedJob = R"(metadata: {
  labels: {batch.kubernetes.io/job-name: a, batch.kubernetes.io/job-completion-index: '0'},
  ownerReferences: [{controller: true, kind: Job, name: a}]})";
inline constexpr const char* kStatefulGang = R"({
  metadata: {labels: {scheduling.x-k8s.io/pod-group: a}, ownerReferences: [{controller: true, kind: StatefulSet, name: a}]},
  spec: {restartPolicy: Always}})";
inline constexpr const char* kLwsLeader = R"({
  metadata: {labels: {leaderworkerset.sigs.k8s.io/name: a, leaderworkerset.sigs.k8s.io/group-index: '1',
                      leaderworkerset.sigs.k8s.io/worker-index: '0'},
             ownerReferences: [{controller: true, kind: StatefulSet, name: a}]},
  spec: {restartPolicy: Always}})";
inline constexpr const char* kJobSetWorker = R"(metadata: {
  labels: {jobset.sigs.k8s.io/jobset-name: a, jobset.sigs.k8s.io/replicatedjob-name: workers,
           jobset.sigs.k8s.io/job-index: '0', jobset.sigs.k8s.io/restart-attempt: '0'},
  ownerReferences: [{controller: true, kind: Job, name: a-workers-0}]})";
inline constexpr const char* kRayWorker = "metadata: {labels: {ray.io/cluster: a, ray.io/node-type: worker}}";

class PodMaker {
 public:
  explicit PodMaker(unsigned seed) : random_(seed) {}

  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  bool maybe() { return between(0, 1) == 1; }
  std::string one_of(const std::vector<std::string>& choices) { return choices[random_() % choices.size()]; }

  // Created and scheduled at second 0, and running since second 5. It may have a helper, which may once have failed.
  Json running(const std::string& kind, const std::string& name = "p") {
    Json pod = {
        {"metadata", {{"name", name}, {"uid", name}, {"namespace", "team"}, {"creationTimestamp", stamp_of(0)}}},
        {"spec", {{"nodeName", "node-" + name}, {"restartPolicy", one_of({"Never", "OnFailure"})}}},
        {"status", {{"phase", "Running"}, {"startTime", stamp_of(0)}}}};
    const Json up = {{"running", {{"startedAt", stamp_of(5)}}}};
    if (maybe()) {
      pod["spec"]["containers"].push_back({{"name", "helper"}});
      Json helper = {{"name", "helper"}, {"state", up}};
      if (maybe()) helper["lastState"]["terminated"] = end(1, "Error", 2);
      pod["status"]["containerStatuses"].push_back(helper);
    }
    Json main = {{"name", "main"}, {"command", {one_of({"python", "vllm", "sglang", "serve", "jupyter", "torchrun"})}}};
    main["resources"]["limits"]["nvidia.com/gpu"] = between(1, 8);
    pod["spec"]["containers"].push_back(main);
    pod["status"]["containerStatuses"].push_back({{"name", "main"}, {"state", up}});
    set_condition(pod, "PodScheduled", true, 0);
    pod.merge_patch(test::yaml(kind));
    return pod;
  }

  // Ends the job's container, which then stays down, waits to be restarted, or runs again.
  void end_main(Json& pod, const Json& how, int second) {
    Json& status = main_of(pod);
    set_condition(pod, "Ready", false, second);
    if (pod["spec"]["restartPolicy"] == "Never" || maybe()) {
      status["state"] = {{"terminated", how}};
      if (pod["spec"]["restartPolicy"] == "Never" && maybe()) pod["status"]["phase"] = "Failed";
      return;
    }
    status["lastState"]["terminated"] = how;
    status["state"] = maybe() ? Json{{"waiting", {{"reason", "CrashLoopBackOff"}}}}
                              : Json{{"running", {{"startedAt", stamp_of(second + 1)}}}};
    status["restartCount"] = between(1, 9);
  }

  static Json end(int code, const std::string& reason, std::optional<int> second, const std::string& message = "") {
    Json how = {{"exitCode", code}, {"reason", reason}};
    if (second) how["finishedAt"] = stamp_of(*second);
    if (!message.empty()) how["message"] = message;
    return how;
  }

  static Json& main_of(Json& pod) { return pod["status"]["containerStatuses"].back(); }

  static void set_condition(Json& pod, const std::string& type, bool is_true, int second,
                            const std::string& reason = "", const std::string& message = "") {
    Json condition = {{"type", type}, {"status", is_true ? "True" : "False"}, {"lastTransitionTime", stamp_of(second)}};
    if (!reason.empty()) condition["reason"] = reason;
    if (!message.empty()) condition["message"] = message;
    Json& conditions = pod["status"]["conditions"];
    for (Json& present : conditions) {
      if (present["type"] != type) continue;
      present = condition;
      return;
    }
    conditions.push_back(condition);
  }

  static void remove(Json& pod, int second, bool by_drain) {
    pod["metadata"]["deletionTimestamp"] = stamp_of(second + 30);
    pod["metadata"]["deletionGracePeriodSeconds"] = 30;
    if (by_drain) set_condition(pod, "DisruptionTarget", true, second, "EvictionByEvictionAPI");
  }

 private:
  std::mt19937 random_;
};

// Runs `check` once for each seed, and stops at the first that fails.
template <typename Check>
void for_each_pod_seed(const Check& check) {
  for (unsigned seed = 1; seed <= kPodSeeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    PodMaker make(seed);
    check(make);
  }
}

}  // namespace whichrank::jobs
