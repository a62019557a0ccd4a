// Attempts of one job that meet one fault share a Diagnosis, and nothing else does.

#include <fmt/core.h>

#include <random>

#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using ::testing::SizeIs;

class Repeats : public Job {
 protected:
  struct Trial {
    std::string job = "sweep";
    std::string slot;
    int line = 31;
    std::string error = "KeyError: 'text'";
    std::string node = "gpu-0";
  };

  void SetUp() override {
    workload = jobs::kIndependent;
    policy.diagnosis_lifetime = 24h;
    change_leader();
  }

  void change_leader() {
    tracker.emplace(catalogue(), policy, nodes, counters);
    for (const auto& [uid, each] : pods) tracker->pod_changed(with_writes(each), now);
    for (const auto& [key, each] : diagnoses) tracker->diagnosis_changed(each);
    tracker->open(now);
    tracker->start_leading(now);
  }

  void pass(double seconds) {
    for (const Write& write : after(seconds)) messages += write.notify ? 1 : 0;
  }

  // Its container dies, and its pod holds one GPU for kHeld more.
  std::string crash(const Trial& trial) {
    const std::string name = fmt::format("{}-{:x}q", trial.job, 0xa0 + pods.size());
    jobs::Pod failed = pod(0, PodOutcome::failed);
    failed.uid = failed.state.pod = name;
    failed.job.name = failed.job.uid = failed.job.key = trial.job;
    failed.job.slot = trial.slot;
    failed.created = whole_seconds(now.wall);
    failed.state.node = trial.node;
    failed.state.exit_code = 1;
    failed.state.ended_at = failed.created;
    failed.peer.finished = false;
    diagnosis::Digester digester(catalogue(), "");
    digester.feed(digester.open("trainer/0.log"),
                  fmt::format("{0} stderr F Traceback (most recent call last):\n"
                              "{0} stderr F   File \"a.py\", line {1}, in main\n{0} stderr F {2}\n",
                              format_time(now.wall, true), trial.line, trial.error));
    if (!trial.error.empty()) failed.sidecar_message = "\n" + encode_digest(digester.digest(), 1700);
    tracker->pod_changed(failed, now);
    pass(kHeld);
    failed.peer.finished = true;
    tracker->pod_changed(with_writes(pods[name] = failed), now);
    pass(2);
    return name;
  }

  std::multiset<std::int64_t> counts() const {
    std::multiset<std::int64_t> all;
    for (const auto& [key, each] : diagnoses) all.insert(jobs::stored_incident(each)->count);
    return all;
  }
  double gpu_seconds() const {
    double sum = 0;
    for (const auto& [key, each] : diagnoses) sum += jobs::stored_incident(each)->gpu_seconds;
    return sum;
  }

  static constexpr int kHeld = 10;
  std::map<std::string, jobs::Pod> pods;
  int messages = 0;
};

TEST_F(Repeats, AreCountedOnceEachInAnyKindOfJobUnderAnyLeader) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    pods.clear(), diagnoses.clear(), written.clear();
    messages = 0;
    workload = seed % 3 == 0 ? jobs::kGang : jobs::kIndependent;
    change_leader();
    std::map<std::string, std::int64_t> expected;
    std::map<std::string, std::string> fault_of_pod;
    constexpr int kCrashes = 8;
    for (int index = 0; index < kCrashes; ++index) {
      // A gang's pod is replaced in its slot, an Indexed sweep has many, and any other Job has none.
      const std::array<std::string, 3> slots{"0", std::to_string(index), ""};
      const Trial trial{.job = random() % 4 == 0 ? "other" : "sweep",
                        .slot = slots.at(seed % 3),
                        .line = random() % 4 == 0 ? 32 : 31,
                        .error = fmt::format("ValueError: {} at 0.{}", random() % 4 == 0 ? "bad" : "odd", random()),
                        .node = fmt::format("gpu-{}", random() % 3)};
      const std::string fault = fmt::format("{} {} {}", trial.job, trial.line, trial.error.substr(0, 16));
      ++expected[fault_of_pod[crash(trial)] = fault];
      if (random() % 3 == 0) change_leader();
    }
    change_leader();
    pass(40);

    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::multiset<std::int64_t> expected_counts;
    for (const auto& [fault, count] : expected) expected_counts.insert(count);
    ASSERT_EQ(counts(), expected_counts);
    ASSERT_EQ(messages, expected.size());
    ASSERT_NEAR(gpu_seconds(), kCrashes * kHeld, kCrashes);
    std::map<std::string, std::string> fault_of_label;
    for (const auto& [name, fault] : fault_of_pod) {
      const Json& metadata = written[name]["metadata"];
      const std::string label = json_string(metadata, {"labels", names::kVerdictLabel});
      ASSERT_EQ(fault_of_label.try_emplace(label, fault).first->second, fault);
      ASSERT_THAT(json_string(metadata, {"annotations", names::kDiagnosisAnnotation}), testing::HasSubstr(name));
    }
  }
}

TEST_F(Repeats, BeyondThoseThatAreListedAreStillCountedOnce) {
  for (int index = 0; index < 70; ++index) crash({});
  change_leader();
  pass(40);
  EXPECT_THAT(counts(), testing::ElementsAre(70));
  EXPECT_THAT(diagnosis["status"]["incident"]["occurrences"], SizeIs(64));
  EXPECT_NEAR(gpu_seconds(), 70 * kHeld, 70);
}

TEST_F(Repeats, OneWhoseVerdictIsRevisedMovesToTheRightDiagnosisAndNoHourIsLostOrDoubled) {
  const std::array unexplained{crash({.error = ""}), crash({.error = ""})};
  pass(30);
  ASSERT_THAT(counts(), testing::ElementsAre(2));
  const double before = gpu_seconds();
  const auto explain = [&](const std::string& name) {
    diagnosis::Digester digester(catalogue(), "");
    digester.feed(digester.open("log"),
                  "Traceback (most recent call last):\n  File \"b.py\", line 7, in main\nOSError: x\n");
    tracker->on_report(name, {.digest = digester.digest(), .hash = 1, .is_last = true}, now);
    pass(10);
    EXPECT_EQ(gpu_seconds(), before);
  };
  explain(unexplained[0]);
  EXPECT_THAT(counts(), testing::ElementsAre(1, 1));
  for (const auto& [key, each] : diagnoses) {
    const bool is_explained = each["status"]["reason"] == "ApplicationError";
    EXPECT_THAT(json_string(each, {"status", "summary"}), testing::HasSubstr(unexplained[is_explained ? 0 : 1]));
  }
  explain(unexplained[1]);
  EXPECT_THAT(counts(), testing::ElementsAre(2));
  EXPECT_EQ(messages, 2);
}

TEST_F(Repeats, ADiagnosisOfAnEarlierReleaseIsTakenUpAndCounted) {
  workload = jobs::kGang;
  start_replica();
  now.steady += 30s;
  stall();
  diagnosis["status"].erase("incident");
  diagnoses.begin()->second = diagnosis;
  now.wall += 300s;
  start_replica();
  after(1);
  ASSERT_THAT(diagnoses, SizeIs(1));
  EXPECT_EQ(diagnosis["status"]["incident"]["state"], "open");
  EXPECT_NEAR(gpu_seconds(), 4 * 301, 4 * 5);
}

}  // namespace
}  // namespace whichrank::op
