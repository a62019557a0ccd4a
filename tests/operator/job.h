#pragma once

#include <gmock/gmock.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"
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

// A job of four pods, and a clock that the test moves.
class Job : public ::testing::Test {
 protected:
  void SetUp() override {
    start_replica();
    now.steady += 30s;
  }

  void start_replica() {
    tracker.emplace(catalogue(), policy, nodes, JobCounters{});
    for (int i = 0; i < 4; ++i) tracker->pod_changed(pod(i), now);
    if (!diagnosis.is_null()) tracker->diagnosis_changed(diagnosis);
    tracker->open(now);
    tracker->start_leading(now);
  }

  jobs::Pod pod(int index, PodOutcome outcome = PodOutcome::running) const {
    const std::string name = name_of(index);
    return {
        .uid = name,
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
        .sidecar_running_since = outcome == PodOutcome::running ? std::optional(WallTime(100s)) : std::nullopt,
        .diagnosis_hash = stable_hash(""),
        .unwatched_hash = stable_hash("")};
  }

  Writes after(double seconds) {
    Writes writes;
    for (int tick = 0; tick < seconds * 5; ++tick) {
      now = {now.steady + 0.2s, now.wall + 0.2s};
      tracker->reconcile(now, writes);
    }
    for (const Write& write : writes) {
      if (write.verb == Write::Verb::apply) diagnosis = write.body;
    }
    return writes;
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
  Json diagnosis;
  int steps = 0;
  SteadyTime printed_at;
};

}  // namespace whichrank::op
