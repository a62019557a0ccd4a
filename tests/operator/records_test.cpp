// Every stall beyond a routine pause leaves one record, whose hours are true and never fall, whoever leads.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/operator/simulated_cluster.h"

namespace whichrank::op {
namespace {

constexpr int kRecordedGpus = SimulatedCluster::kPods;
constexpr int kRecordedHistories = 60;

class RecordedJob {
 public:
  explicit RecordedJob(unsigned seed, bool is_lossy = false, const JobPolicy& policy = {})
      : cluster(seed, false, losses(is_lossy), policy) {
    cluster.on_write = [this](const Write& write) {
      if (write.key.starts_with("diagnosis/")) ++diagnosis_writes;
      messages += write.notify ? 1 : 0;
      if (write.event) events.push_back(write.event->reason);
    };
    cluster.set_alarm(300);
    cluster.train(20);
  }

  // As `report` adds them up.
  double gpu_seconds() const {
    double sum = 0;
    for (const auto& [name, diagnosis] : cluster.diagnoses())
      sum += jobs::stored_incident(diagnosis)->counted_gpu_seconds();
    return sum;
  }
  void pass(int seconds) {
    for (int second = 0; second < seconds; ++second) {
      cluster.pass(1);
      const double before = std::exchange(last_sum_, gpu_seconds());
      ASSERT_GE(last_sum_, before);
    }
  }
  void hang(int culprit, int seconds) {
    cluster.hold_up(culprit, SimulatedRank::Doing::loading);
    pass(seconds);
  }
  void each_pod(void (SimulatedCluster::*action)(int)) {
    for (int index = 0; index < kRecordedGpus; ++index) (cluster.*action)(index);
  }
  void end_containers(int exit_code) {
    for (int index = 0; index < kRecordedGpus; ++index) cluster.end_container(index, exit_code);
  }
  void settle() {
    cluster.calm();
    pass(150);
  }
  const Json& only_status() const {
    EXPECT_EQ(cluster.diagnoses().size(), 1);
    static const Json none;
    return cluster.diagnoses().empty() ? none : cluster.diagnoses().begin()->second.at("status");
  }
  std::string incident(std::string_view field) const { return json_string(only_status(), {"incident", field}); }

  SimulatedCluster cluster;
  int diagnosis_writes = 0;
  int messages = 0;
  std::vector<std::string> events;

 private:
  static SimulatedCluster::Losses losses(bool is_lossy) {
    SimulatedCluster::Losses losses{.seconds_per_leader_change = is_lossy ? 60 : 0, .reports_per_loss = 0};
    losses.pods.fill({.counters = false, .stacks = false, .longest_report_delay = 0, .longest_watch_delay = is_lossy});
    return losses;
  }

  double last_sum_ = 0;
};

TEST(Records, AHangThatIsDeletedLeavesItsRankLineNodeAndHoursUnderAnyLeader) {
  for (unsigned seed = 0; seed < kRecordedHistories; ++seed) {
    RecordedJob job(seed, seed % 2 == 1);
    const int culprit = job.cluster.random(kRecordedGpus);
    const int seconds = (seed % 2 == 1 ? 80 : 40) + job.cluster.random(400);
    SCOPED_TRACE(fmt::format("seed {}: rank {} for {} s", seed, culprit, seconds));
    job.hang(culprit, seconds);
    job.each_pod(&SimulatedCluster::begin_deletion);
    if (seed % 3 == 0) job.cluster.depose(5);
    job.pass(25);
    job.end_containers(137);
    job.each_pod(&SimulatedCluster::remove);
    job.cluster.depose(3);
    job.settle();

    const Json& status = job.only_status();
    EXPECT_EQ(json_string(status, {"culprit"}),
              fmt::format("rank {0} (pod {1}, node gpu-{0})", culprit, job.cluster.name(culprit)));
    EXPECT_THAT(json_string(status, {"summary"}), testing::HasSubstr("load_batch (data.py:41)"));
    EXPECT_EQ(job.incident("state") + " " + job.incident("how") + " " + job.incident("by"), "over deleted ");
    EXPECT_NEAR(job.gpu_seconds(), kRecordedGpus * seconds, kRecordedGpus * 4);
    EXPECT_TRUE(seconds > 290 || job.messages == 0) << "only an alarm is posted";
    if (HasFailure()) return;
  }
}

TEST(Records, AHangThatVanishesWhileNobodyLeadsIsClosedAtItsLastCount) {
  for (unsigned seed = 0; seed < kRecordedHistories; ++seed) {
    RecordedJob job(seed);
    const int seconds = 40 + job.cluster.random(600);
    SCOPED_TRACE(fmt::format("seed {}: {} s", seed, seconds));
    job.hang(1, seconds);
    EXPECT_EQ(job.only_status()["incident"]["gpus_held"], kRecordedGpus);
    job.cluster.depose(100);
    job.each_pod(&SimulatedCluster::remove);
    job.settle();
    EXPECT_EQ(job.incident("state") + " " + job.incident("how"), "over unknown");
    EXPECT_EQ(job.only_status()["incident"]["lower_bound"], true);
    EXPECT_LE(job.gpu_seconds(), kRecordedGpus * (seconds + 2));
    EXPECT_GE(job.gpu_seconds(), kRecordedGpus * std::max(seconds - 62, 28));
    if (HasFailure()) return;
  }
}

TEST(Records, CheckpointsLeaveNothingAndTellNobody) {
  for (unsigned seed = 0; seed < kRecordedHistories; ++seed) {
    const bool is_lossy = seed % 2 == 1;
    RecordedJob job(seed, is_lossy);
    const int seconds = 5 + job.cluster.random(200);
    SCOPED_TRACE(fmt::format("seed {}: {} s", seed, seconds));
    int writes_for_first = 0;
    for (int checkpoint = 0; checkpoint < 3; ++checkpoint) {
      job.cluster.hold_up(0, SimulatedRank::Doing::saving);
      job.pass(seconds);
      EXPECT_EQ(job.gpu_seconds(), 0);
      job.cluster.train(30);
      if (checkpoint == 0) writes_for_first = job.diagnosis_writes;
    }
    job.cluster.calm();
    job.cluster.train(30);
    EXPECT_THAT(job.cluster.diagnoses(), testing::IsEmpty());
    EXPECT_THAT(job.events, testing::IsEmpty());
    EXPECT_EQ(job.messages, 0);
    if (!is_lossy) {
      EXPECT_LE(writes_for_first, seconds < 28 ? 0 : 2 + seconds / 60);
      EXPECT_EQ(job.diagnosis_writes, writes_for_first) << "a pause that it has come back from is routine";
    }
    if (HasFailure()) return;
  }
}

TEST(Records, ALastCheckpointLeavesNothingOnceTheJobHasSucceeded) {
  RecordedJob job(1);
  job.cluster.hold_up(0, SimulatedRank::Doing::saving);
  job.pass(60);
  EXPECT_EQ(job.incident("state"), "paused");
  job.end_containers(0);
  job.settle();
  EXPECT_THAT(job.cluster.diagnoses(), testing::IsEmpty());
}

TEST(Records, AJobThatIsDeletedInAShortPauseLeavesNothing) {
  RecordedJob job(1);
  job.hang(1, 20);
  job.each_pod(&SimulatedCluster::begin_deletion);
  job.settle();
  EXPECT_EQ(job.diagnosis_writes, 0);
}

TEST(Records, AHangThatIsKilledKeepsItsLineBesideTheFailure) {
  RecordedJob job(1);
  job.hang(2, 56);
  job.end_containers(137);
  job.pass(3);
  job.each_pod(&SimulatedCluster::fail);
  job.settle();
  EXPECT_THAT(dump_json(job.only_status()["notes"]) + json_string(job.only_status(), {"summary"}),
              testing::ContainsRegex("Rank 2 .*node gpu-2.*load_batch .data.py:41"));
  EXPECT_EQ(job.incident("state") + " " + job.incident("how"), "over failed");
  EXPECT_NEAR(job.gpu_seconds(), kRecordedGpus * 59, kRecordedGpus * 3);
}

TEST(Records, AnAlarmThatTheJobRecoversFromKeepsItsHours) {
  RecordedJob job(1);
  job.hang(2, 400);
  EXPECT_EQ(job.incident("state"), "open");
  EXPECT_LE(job.diagnosis_writes, 9);
  job.cluster.train(200);
  EXPECT_EQ(job.incident("state") + " " + job.incident("how"), "over recovered");
  EXPECT_NEAR(job.gpu_seconds(), kRecordedGpus * 400, kRecordedGpus * 4);
  EXPECT_EQ(job.messages, 2) << "the alarm and its withdrawal";
}

TEST(Records, SayThatWhichrankEndedAJob) {
  RecordedJob job(1, false, {.ending = JobPolicy::Ending::always});
  job.hang(2, 310);
  EXPECT_THAT(job.events, testing::Contains(kEndedReason));
  job.cluster.depose(5);
  job.end_containers(143);
  job.each_pod(&SimulatedCluster::fail);
  job.settle();
  EXPECT_EQ(job.incident("state") + " " + job.incident("how") + " " + job.incident("by"), "over ended whichrank");
}

TEST(StopNotices, ExplainOnlyTheDeletionsOfTheirOwnJobAndTime) {
  const WallTime at(1.8e9s);
  jobs::Pod pod{.state = {.pod = "llm-0", .kube_namespace = "research"}};
  pod.job.kind = "Job";
  pod.job.name = "llm";
  StopNotices notices;
  int uid = 0;
  const auto post = [&](const char* kube_namespace, const char* name, const char* reason, const char* source,
                        const char* message) {
    notices.changed({{"metadata", {{"namespace", kube_namespace}, {"uid", std::to_string(++uid)}}},
                     {"involvedObject", {{"kind", "Job"}, {"name", name}}},
                     {"reason", reason},
                     {"message", message},
                     {"reportingComponent", source},
                     {"eventTime", format_time(at, true)}});
    const Ending ending = notices.of(pod, at + 1s).value_or(Ending());
    return ending.how + "/" + ending.by;
  };
  EXPECT_EQ(post("other", "llm", "Suspended", "job-controller", ""), "/");
  EXPECT_EQ(post("research", "llm-2", "Suspended", "job-controller", ""), "/");
  EXPECT_EQ(post("research", "llm", "Stopped", "something-else", ""), "/");
  EXPECT_EQ(post("research", "llm", "Suspended", "job-controller", "Job suspended"), "suspended/");
  EXPECT_EQ(post("research", "llm", "Stopped", "batch/job-kueue-controller", "Preempted to make room"),
            "preempted/kueue");
  EXPECT_EQ(notices.of(pod, at + 1h), std::nullopt);
}

}  // namespace
}  // namespace whichrank::op
