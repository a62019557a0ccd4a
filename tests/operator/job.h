#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"
#include "lib/model/names.h"
#include "operator/jobs/job_tracker.h"
#include "tests/support/paths.h"

namespace whichrank::op {

inline const diagnosis::Catalogue& catalogue() {
  static const diagnosis::Catalogue loaded = *diagnosis::Catalogue::load();
  return loaded;
}

inline std::string name_of(int index) { return "trainer-" + std::to_string(index); }

// What the sidecar of one pod of the recorded stall sends; `whole` is false before anything goes wrong.
inline SidecarReport recorded(int index, bool whole = true) {
  std::string log = *read_file(test::source_path("tests/recordings/jobs/stall/input/" + name_of(index) + ".log"));
  if (!whole) log.resize(log.find('\n', log.find("step 2")) + 1);
  diagnosis::Digester digester(catalogue(), "whatever it says");
  digester.set_environment({{"JOB_COMPLETION_INDEX", std::to_string(index)}});
  digester.feed(digester.open("trainer/0.log"), log);
  const Digest digest = digester.digest();
  return {.digest = digest, .hash = stable_hash(log)};
}

// A job of four pods, a clock that the test moves, and an API server whose watches show each write at once.
class Job : public ::testing::Test {
 protected:
  void SetUp() override {
    start_replica();
    now.steady += 30s;
  }

  void start_replica() {
    tracker.emplace(catalogue(), policy, nodes, counters);
    for (int i = 0; i < 4; ++i) tracker->pod_changed(pod(i), now);
    if (!diagnosis.is_null()) tracker->diagnosis_changed(diagnosis);
    tracker->open(now);
    tracker->start_leading(now);
  }

  jobs::Pod pod(int index, PodOutcome outcome = PodOutcome::running) const {
    const std::string name = name_of(index);
    return with_writes(
        {.uid = name,
         .created = WallTime(100s),
         .job = {"batch/v1", "Job", "trainer", "job-uid", "key", "", "", std::to_string(index), index, false, workload},
         .peer = {.pod = name, .uid = name, .hostname = name, .finished = outcome != PodOutcome::running},
         .state = {.pod = name,
                   .kube_namespace = "research",
                   .node = "gpu-" + std::to_string(index),
                   .index = index,
                   .outcome = outcome},
         .work_ended = outcome != PodOutcome::running,
         .gpus = 1,
         .up_since = outcome == PodOutcome::running ? std::optional(WallTime(100s)) : std::nullopt,
         .sidecar_running_since = outcome == PodOutcome::running ? std::optional(WallTime(100s)) : std::nullopt});
  }

  jobs::Pod with_writes(jobs::Pod pod) const {
    const jobs::Pod shown = jobs::pod_of(written.contains(pod.uid) ? written.at(pod.uid) : Json::object());
    const auto ours = [](auto& of) {
      return std::tie(of.verdict_label, of.reason_label, of.diagnosis_hash, of.preflight_hash, of.fault_condition,
                      of.unreported_label, of.unwatched_hash, of.straggler_hash, of.ranks_hash);
    };
    ours(pod) = ours(shown);
    pod.past_deadline |= shown.past_deadline;
    return pod;
  }

  void patch_pod(const std::string& uid, const Json& patch) {
    written[uid].merge_patch(patch);
    if (const TrackedPod* tracked = tracker->find(uid)) tracker->pod_changed(with_writes(*tracked->pod), now);
  }

  void accept(const Write& write) {
    if (write.key.starts_with("diagnosis/")) {
      if (write.verb == Write::Verb::remove) {
        if (json_string(diagnosis, {"metadata", "uid"}) == write.key) diagnosis = {};
        diagnoses.erase(write.key);
        return tracker->diagnosis_deleted(write.key);
      }
      Json& stored = diagnoses[write.key];
      if (write.verb == Write::Verb::apply) stored = {{"metadata", {{"uid", write.key}}}};
      stored.merge_patch(write.body);
      diagnosis = stored;
      tracker->diagnosis_changed(diagnosis);
    } else if (write.verb == Write::Verb::strategic_patch) {
      patch_pod(json_string(write.body, {"metadata", "uid"}), write.body);
    }
  }

  // The writes of that time, but for the rank maps, recordings and counts of hours, which go to `routine`.
  Writes after(double seconds) {
    Writes all;
    for (int tick = 0; tick < seconds * 5; ++tick) {
      now = {now.steady + 0.2s, now.wall + 0.2s};
      Writes writes;
      tracker->reconcile(now, writes);
      for (Write& write : writes) {
        const bool is_refused =
            std::ranges::any_of(refused, [&](const auto& key) { return write.key.starts_with(key); });
        write.report(is_refused ? 403 : 200);
        if (!is_refused) accept(write);
        const bool is_count = write.key.starts_with("diagnosis/") && write.verb == Write::Verb::merge_patch &&
                              !write.body.contains("metadata");
        (write.key.starts_with("ranks/") || write.key.starts_with("recording/") || is_count ? routine : all)
            .push_back(std::move(write));
      }
    }
    return all;
  }

  static Writes only(Writes writes, const std::string& topic) {
    std::erase_if(writes, [&](const Write& write) { return !write.key.starts_with(topic); });
    return writes;
  }

  SidecarAdvice on_report(int index, bool whole = true) {
    return tracker->on_report(name_of(index), recorded(index, whole), now);
  }

  // It fails while nobody leads, and leaves only its termination message.
  void end_unheard(int index) {
    jobs::Pod ended = pod(index, PodOutcome::failed);
    ended.state.exit_code = 134;
    ended.sidecar_message = "In this pod: a timeout.\n" + encode_digest(recorded(index).digest, 1700);
    tracker->pod_changed(ended, now);
  }

  Writes stall() {
    for (const int victim : {0, 1, 3}) on_report(victim);
    after(3);
    on_report(2);
    return after(1);
  }

  // The first pod prints a step each second.
  Writes train(int seconds) {
    Writes writes;
    for (int second = 0; second < seconds; ++second) {
      SidecarReport report = recorded(0, false);
      printed_at = now.steady;
      report.progress = {.moves = ++steps, .printed_at = printed_at};
      tracker->on_report(name_of(0), report, now);
      for (Write& write : after(1)) writes.push_back(std::move(write));
    }
    return writes;
  }

  std::string culprit() const { return json_string(diagnosis, {"status", "culprit"}); }

  Now now{SteadyTime(10s), WallTime(110s)};
  JobPolicy policy{.diagnosis_lifetime = 1000s};
  NodeTracker nodes{{}, {}};
  std::optional<JobTracker> tracker;
  jobs::Workload workload = jobs::kGang;
  JobCounters counters{.error = [](const std::string& why) { ADD_FAILURE() << why; }};
  Json diagnosis;                         // the last that was written
  std::map<std::string, Json> diagnoses;  // all, by the key of their writes
  std::map<std::string, Json> written;    // on each pod, by UID
  std::vector<std::string> refused;       // the starts of the keys of the writes that are refused
  Writes routine;
  int steps = 0;
  SteadyTime printed_at;
};

}  // namespace whichrank::op
