// The cluster comes to show what the judge says, whatever is refused or removed, and whoever leads.

#include <random>
#include <thread>

#include "lib/recording/packed.h"
#include "operator/jobs/job_metrics.h"
#include "tests/lib/stall/simulated_job.h"
#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using test::SimulatedJob;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

class Publishing : public Job {
 protected:
  // Each pod reports its one rank every two seconds. Rank 2 stays behind if `hangs`.
  Writes run(int seconds, bool hangs = false) {
    Writes writes;
    for (int second = 0; second < seconds; second += 2) {
      still_for = hangs ? still_for + 2s : 0s;
      SimulatedJob job(4, still_for);
      if (hangs) {
        --job.world(2).queued;
        job.rank(2).stack = SimulatedJob::stack(Stack::State::busy, "load (data.py:41)");
      }
      for (int index = 0; index < 4; ++index) {
        Activity activity = job.pods().front();
        activity.ranks = {job.rank(index)};
        activity.at = activity.sent_at = now.wall;
        const Json sent = to_json(SidecarReport{.activity = activity}, now.steady);
        tracker->on_report(name_of(index), *protocol::sidecar_report_from_json(sent, now.steady), now);
      }
      std::ranges::move(after(2), std::back_inserter(writes));
    }
    return writes;
  }
  void hang_until_alarm() {
    policy.alarm_seconds = 20s;
    start_replica();
    run(20);
    run(40, true);
  }

  std::string label(int index, const char* name) {
    return json_string(written[name_of(index)], {"metadata", "labels", name});
  }
  std::string annotation(int index, const char* name) {
    return json_string(written[name_of(index)], {"metadata", "annotations", name});
  }
  TimedMap map_on(int index) {
    return timed_map_from_json(parse_json(annotation(index, names::kRanksAnnotation)).value_or({}));
  }
  std::string diagnosis_name() const { return json_string(diagnosis, {"metadata", "name"}); }

  Seconds still_for{};
};

TEST_F(Publishing, PodsAreLabelledWithADiagnosisOnlyOnceItExists) {
  refused = {"diagnosis"};
  stall();
  const Writes tries = only(after(60), "diagnosis");
  EXPECT_THAT(tries, SizeIs(5)) << "after 1, 2, 4, 8 and 16 s";
  EXPECT_TRUE(std::ranges::none_of(tries, &Write::notify));
  EXPECT_THAT(annotation(2, names::kDiagnosisAnnotation), HasSubstr("look at this pod"));
  EXPECT_EQ(label(2, names::kVerdictLabel), "");

  refused.clear();
  after(10);
  ASSERT_NE(diagnosis_name(), "");
  EXPECT_EQ(label(2, names::kVerdictLabel), diagnosis_name());
}

TEST_F(Publishing, WhatSomeoneRemovesComesBack) {
  stall();
  const Json marked = written[name_of(1)];
  for (const auto& [part, name] : {std::pair{"annotations", names::kDiagnosisAnnotation},
                                   {"labels", names::kReasonLabel},
                                   {"labels", names::kVerdictLabel}}) {
    patch_pod(name_of(1), {{"metadata", {{part, {{name, nullptr}}}}}});
    EXPECT_THAT(after(10), SizeIs(1));
    EXPECT_EQ(written[name_of(1)], marked) << name;
  }
  Json status = diagnosis["status"];
  tracker->diagnosis_deleted(json_string(std::exchange(diagnosis, {}), {"metadata", "uid"}));
  EXPECT_THAT(after(10), SizeIs(1));
  EXPECT_GE(diagnosis["status"]["incident"]["gpu_seconds"], status["incident"]["gpu_seconds"]);
  status["incident"] = diagnosis["status"]["incident"];
  EXPECT_EQ(diagnosis["status"], status);
}

TEST_F(Publishing, TheDiagnosisOfAJobThatHasEndedMayBeDeleted) {
  stall();
  for (int index = 0; index < 4; ++index) end_unheard(index);
  after(30);
  tracker->diagnosis_deleted(json_string(diagnosis, {"metadata", "uid"}));
  EXPECT_THAT(after(30), IsEmpty());
}

TEST_F(Publishing, EverythingArrivesOnceRefusalsAndChangesOfLeaderEnd) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    diagnosis = {};
    written.clear();
    policy.alarm_seconds = 20s;
    start_replica();
    run(20);
    for (const bool hangs : {true, false}) {
      for (int round = 0; round < 6; ++round) {
        refused.clear();
        for (const char* key : {"diagnosis", "notice/trainer-1", "notice/trainer-2", "event"}) {
          if (random() % 2 == 0) refused.emplace_back(key);
        }
        if (random() % 4 == 0) start_replica();
        run(10, hangs);
        for (int index = 0; index < 4; ++index) {
          ASSERT_THAT(label(index, names::kVerdictLabel), testing::AnyOf("", diagnosis_name())) << "seed " << seed;
        }
      }
      refused.clear();
      run(70, hangs);
      ASSERT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)") << "seed " << seed;
      ASSERT_EQ(json_bool(diagnosis, {"status", "withdrawn"}), !hangs) << "seed " << seed;
      for (int index = 0; index < 4; ++index) {
        ASSERT_EQ(label(index, names::kVerdictLabel), hangs ? diagnosis_name() : "") << "seed " << seed;
        ASSERT_EQ(annotation(index, names::kDiagnosisAnnotation).empty(), !hangs) << "seed " << seed;
      }
      ASSERT_THAT(run(20, hangs), IsEmpty()) << "seed " << seed;
    }
  }
}

TEST_F(Publishing, AJobCountsAsEndedOnlyOnceAPodShowsTheDeadline) {
  int ended = 0;
  counters.ending = [&] { ++ended; };
  policy.ending = JobPolicy::Ending::always;
  refused = {"end"};
  hang_until_alarm();
  EXPECT_THAT(only(run(20, true), "end"), Not(IsEmpty()));
  EXPECT_EQ(ended, 0);

  refused = {"end/trainer-3"};
  run(70, true);
  EXPECT_EQ(ended, 1);
  refused.clear();
  run(130, true);
  EXPECT_TRUE(pod(3).past_deadline);
  EXPECT_EQ(ended, 1);
}

TEST_F(Publishing, ANamespacesAlarmAndActionReachAJobThatAlreadyHangs) {
  policy.teams.on_stall = {"end"};
  start_replica();
  const auto choose = [&](const char* kube_namespace, const Json& annotations) {
    tracker->teams().changed({{"metadata", {{"name", kube_namespace}, {"annotations", annotations}}}});
  };
  choose("vision", {{names::kAlarmAnnotation, "60"}, {names::kOnStallAnnotation, "end"}});
  run(20);
  run(100, true);
  EXPECT_EQ(diagnosis["status"]["kind"], "pause");
  choose("research", {{names::kAlarmAnnotation, "60"}});
  EXPECT_THAT(only(run(10, true), "end"), IsEmpty());
  EXPECT_EQ(diagnosis["status"]["kind"], "stall");
  choose("research", {{names::kAlarmAnnotation, "60"}, {names::kOnStallAnnotation, "end"}});
  EXPECT_THAT(only(run(10, true), "end"), SizeIs(4));
  EXPECT_THAT(diagnoses, SizeIs(1));
}

TEST_F(Publishing, AJobThatRecoversIsNotEndedByADeadlineThatWasRefused) {
  policy.ending = JobPolicy::Ending::always;
  refused = {"end"};
  hang_until_alarm();
  run(4);
  refused.clear();
  EXPECT_THAT(only(run(130), "end"), IsEmpty());
}

TEST_F(Publishing, WithdrawingLeavesTheActionUnderAnyLeader) {
  for (const bool leader_changes : {false, true}) {
    hang_until_alarm();
    const Json before = diagnosis["status"];
    EXPECT_EQ(before["kind"], "stall");
    EXPECT_EQ(before["live"], true);
    if (leader_changes) start_replica();
    run(40);
    EXPECT_EQ(diagnosis["status"]["withdrawn"], true);
    EXPECT_EQ(diagnosis["status"]["action"], before["action"]);
  }
}

TEST_F(Publishing, ANewLeaderKnowsTheStandingVerdictAndKeepsAProvenOne) {
  jobs::Pod killed = pod(2, PodOutcome::oom_killed);
  killed.state.exit_code = 137;
  killed.state.ended_at = now.wall;
  tracker->pod_changed(killed, now);
  after(15);
  const Verdict given = verdict_from_json(diagnosis["status"]);
  ASSERT_TRUE(given.certainty.is_proven());

  start_replica();  // whose pods no longer show the kill
  const Verdict known = *tracker->inventory().running.at(0)->status().verdict();
  EXPECT_EQ(std::tie(known.kind, known.owner, known.certainty, known.culprits),
            std::tie(given.kind, given.owner, given.certainty, given.culprits));
  for (int index = 0; index < 4; ++index) on_report(index);
  EXPECT_THAT(only(after(60), "diagnosis"), IsEmpty());
}

TEST_F(Publishing, AReportThatComesDuringAJudgementCountsInTheNext) {
  for (const int victim : {0, 1, 3}) on_report(victim);
  after(3);
  Writes writes;
  tracker->gather(now);
  std::jthread judging([&] { tracker->judge(); });
  on_report(2);
  judging.join();
  tracker->publish(now, writes);
  EXPECT_THAT(only(writes, "diagnosis"), IsEmpty());
  after(1);
  EXPECT_EQ(culprit(), "rank 2 (pod trainer-2, node gpu-2)");
}

TEST_F(Publishing, AMapIsRefreshedBeforeItExpiresAndSaysWhenNothingIsKnown) {
  run(10);
  routine.clear();
  for (int second = 0; second < 300; second += 10) {
    run(10);
    ASSERT_EQ(as_of(map_on(0), now.wall + 1min).state, "moving");
  }
  EXPECT_THAT(only(routine, "ranks"), SizeIs(testing::Le(5)));
  EXPECT_NE(as_of(map_on(0), now.wall + 4min).state, "moving") << "as if the operator had stopped";
  after(60);
  EXPECT_EQ(map_on(0).state, "unknown");
}

TEST_F(Publishing, AMapIsOnOnePodAndHasTheJobsLastState) {
  run(10);
  tracker->pod_changed(pod(0, PodOutcome::succeeded), now);
  after(1);
  EXPECT_EQ(annotation(0, names::kRanksAnnotation), "");
  EXPECT_NE(annotation(1, names::kRanksAnnotation), "");
  tracker->pod_changed(pod(2, PodOutcome::oom_killed), now);
  after(20);
  EXPECT_EQ(map_on(1).state, "failed");
  EXPECT_FALSE(map_on(1).has_ended);
  for (const int index : {1, 3}) end_unheard(index);
  after(5);
  EXPECT_TRUE(map_on(1).has_ended);
  routine.clear();
  after(300);
  EXPECT_THAT(only(routine, "ranks"), IsEmpty());
}

TEST_F(Publishing, ADiagnosisOwnsARecordingOfWhatLedToIt) {
  run(20);
  EXPECT_THAT(only(routine, "recording"), IsEmpty());
  refused = {"recording"};
  hang_until_alarm();
  refused.clear();
  routine.clear();
  run(60, true);
  const Json stored = only(routine, "recording").at(0).body;
  EXPECT_EQ(stored["metadata"]["name"], diagnosis["metadata"]["name"]);
  EXPECT_EQ(stored["metadata"]["ownerReferences"][0]["uid"], diagnosis["metadata"]["uid"]);
  EXPECT_THAT(recording::unpack(json_string(stored, {"spec", "data"})).value_or(""), HasSubstr("load (data.py:41)"));
  EXPECT_THAT(only(routine, "recording"), SizeIs(1));
}

TEST(Recordings, OfHealthyJobsLeaveMemoryForThoseInTrouble) {
  RecordingBudget budget;
  {
    std::list<AttemptRecording> all;
    for (const judge::Phase phase : {judge::Phase::running, judge::Phase::collecting}) {
      for (int job = 0; job < 200; ++job) all.emplace_back(budget).prepare("job", {}, {.phase = phase}, true, 4, {});
      EXPECT_EQ(budget.taken,
                phase == judge::Phase::running ? RecordingBudget::kBeforeTrouble : RecordingBudget::kInAll);
    }
  }
  EXPECT_EQ(budget.taken, 0);
}

TEST(MapRefreshPeriod, LeavesFourFifthsOfAnyBudget) {
  for (const std::size_t jobs : {1, 500, 601, 20000}) {
    for (const double budget : {1.0, 50.0, 400.0}) {
      EXPECT_LE(static_cast<double>(jobs) / map_refresh_period(jobs, budget).count(), budget / 5 + 1e-9);
    }
  }
}

TEST_F(Publishing, TheMetricsSayMovingOnlyOnFreshEvidence) {
  http::Metrics metrics;
  JobMetrics shown(metrics);
  const auto state = [&] {
    shown.show(tracker->inventory(), now);
    std::vector<std::string> lines = split(metrics.text(), '\n');
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("whichrank_job_state{"); });
    return lines;
  };
  after(1);
  EXPECT_THAT(state(), testing::ElementsAre(HasSubstr(R"(state="unknown")")));
  run(10);
  EXPECT_THAT(state(), testing::ElementsAre(HasSubstr(R"(state="moving")")));
  after(60);
  EXPECT_THAT(state(), testing::ElementsAre(HasSubstr(R"(state="unknown")")));
}

TEST_F(Publishing, GpusHeldForNothingAreCountedAndRaiseNoAlarm) {
  hang_until_alarm();
  for (const std::string reason : {reasons::kCollectiveStalled, reasons::kGpusIdle, reasons::kLossNaN}) {
    diagnosis["status"]["reason"] = reason;
    start_replica();
    after(1);
    http::Metrics metrics;
    JobMetrics shown(metrics);
    shown.show(tracker->inventory(), now);
    const bool is_alarm = testing::Value(metrics.text(), testing::ContainsRegex("job_stall_alarm.job[^\n]* 1\n"));
    EXPECT_EQ(is_alarm, reason == reasons::kCollectiveStalled) << reason;
    EXPECT_EQ(diagnosis["status"]["incident"]["gpus_held"], 4);
  }
}

TEST(DesiredState, TellsFewOfALargeJobsPodsOfAPauseAndAllOfAnAlarm) {
  std::vector<judge::PodEvidence> pods(100);
  for (int index = 0; index < std::ssize(pods); ++index) {
    pods[index].see({.uid = name_of(index), .state = {.pod = name_of(index), .index = index}});
  }
  for (const auto& [kind, told] : {std::pair{VerdictKind::pause, 2}, {VerdictKind::stall, 100}}) {
    const jobs::VerdictSummary summary =
        jobs::summary_of({.reason = reasons::kCollectiveStalled, .kind = kind, .culprits = {{.pod = name_of(7)}}});
    const DesiredState state = desired({}, pods, {.summary = &summary}, {});
    EXPECT_EQ(std::ranges::count_if(state.pods, [](const DesiredPod& pod) { return !pod.marks->annotation.empty(); }),
              told);
    EXPECT_TRUE(state.pods[7].marks->is_culprit);
  }
}

}  // namespace
}  // namespace whichrank::op
