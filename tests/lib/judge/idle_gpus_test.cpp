#include <gmock/gmock.h>

#include <random>

#include "lib/judge/waste.h"
#include "tests/lib/judge/watched_job.h"

namespace whichrank::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Doing = WatchedJob::Doing;

constexpr Seconds kSoonAfterAlarm = WatchedJob::kAlarm + 40s;

void crash(WatchedJob& job, int pod) {
  job.print(pod, "Traceback (most recent call last):");
  job.print(pod, "  File \"/workspace/train.py\", line 30, in load_batch");
  job.print(pod, "ValueError: expected 3 channels, got 4");
}

// Returns when the training ended.
WallTime train_then_sleep(WatchedJob& job) {
  job.set(Doing::training, WatchedJob::finite);
  job.run(60s);
  job.set(Doing::sleeping);
  return job.now.wall;
}

TEST(IdleGpus, ATrainerThatCrashedBeforeASleepIsNamedWithItsError) {
  WatchedJob job;
  const WallTime ended = train_then_sleep(job);
  crash(job, 0);
  job.run(WatchedJob::kAlarm);
  EXPECT_THAT(job.verdicts, IsEmpty());
  job.run(40s);
  ASSERT_EQ(job.reason(), "GpusIdle");
  const Verdict& verdict = *job.status().verdict();
  EXPECT_EQ(verdict.summary, "Pod llm-0 holds 8 GPUs that no process has used since " + format_time(ended) +
                                 " (over 0.7 GPU-hours so far). Its program died of this error: ValueError: expected 3 "
                                 "channels, got 4.");
  EXPECT_THAT(verdict.next, HasSubstr("kubectl -n research logs llm-0"));
  EXPECT_EQ(verdict.kind, VerdictKind::stall);
  EXPECT_EQ(job.status().memory.standing->began, ended);
  EXPECT_FALSE(job.status().may_be_ended);
  EXPECT_FALSE(job.status().directive.alarm || job.status().directive.stalled);
}

TEST(IdleGpus, AnErrorThatTrainingWentOnFromIsNotWhatItDiedOf) {
  WatchedJob job(2);
  crash(job, 0);
  train_then_sleep(job);
  job.run(kSoonAfterAlarm);
  ASSERT_EQ(job.reason(), "GpusIdle");
  EXPECT_THAT(job.status().verdict()->summary, HasSubstr("Pods llm-0 and llm-1 hold 16 GPUs"));
  EXPECT_THAT(job.status().verdict()->summary, HasSubstr("ended after step 60, and the log shows no error."));
}

TEST(IdleGpus, ItSaysThatTheLossWasNan) {
  WatchedJob job;
  job.set(Doing::training, WatchedJob::nan);
  job.run(kSoonAfterAlarm);
  ASSERT_EQ(job.reason(), "LossNaN");
  job.set(Doing::sleeping);
  job.change_leader();
  job.run(kSoonAfterAlarm);
  ASSERT_EQ(job.reason(), "GpusIdle");
  const Verdict& verdict = *job.status().verdict();
  EXPECT_THAT(verdict.summary, HasSubstr("after step 340. The loss had been NaN or infinite since step 1."));
  EXPECT_THAT(verdict.evidence.at(0).text, HasSubstr("loss nan"));
}

TEST(IdleGpus, AServiceWithoutRanksIsIdleOnlyWhileItIsSeenToWait) {
  using Word = judge::JobState::Word;
  for (const bool may_idle : {false, true}) {
    for (const Doing doing : {Doing::waiting, Doing::preparing}) {
      WatchedJob job;
      job[0].object.job.workload.may_idle = may_idle;
      job.set(doing);
      job.run(2min);
      EXPECT_EQ(job.status().state.word(), may_idle && doing == Doing::waiting ? Word::idle : Word::unknown);
      job[0].reports = false;
      job.run(2min);
      EXPECT_EQ(job.status().state.word(), Word::unknown);
    }
  }
}

TEST(HangOlderThanItsWatcher, BeganAtItsLastStepOrElseWhenItWasFirstSeen) {
  for (const bool prints : {true, false}) {
    WatchedJob job(2);
    job[0].reports = job[1].reports = false;
    job.set(Doing::training);
    if (prints) job[0].line = WatchedJob::finite;
    job.run(60s);
    const WallTime hung = job.now.wall;
    job.set(Doing::hanging);
    ++job[0].calls;
    job.run(1h);
    const WallTime watched = job.now.wall;
    for (const int pod : {0, 1}) {
      job.restart_watcher(pod);
      job[pod].reports = true;
    }
    job.run(WatchedJob::kAlarm + 2min);
    ASSERT_EQ(job.status().phase, judge::Phase::stalled);
    EXPECT_LT(std::chrono::abs(job.status().memory.standing->began - (prints ? hung : watched)), 30s) << prints;
  }
}

TEST(IdleGpus, APodThatNeverUsedItsGpusGetsSixTimesAsLong) {
  for (const Doing doing : {Doing::sleeping, Doing::waiting}) {
    WatchedJob job;
    job.set(doing);
    job.run(6 * WatchedJob::kAlarm);
    EXPECT_THAT(job.verdicts, IsEmpty());
    job.run(40s);
    ASSERT_EQ(job.reason(), "GpusIdle");
    EXPECT_THAT(job.status().verdict()->summary, HasSubstr("No process was ever seen to use a GPU"));
  }
}

TEST(IdleGpus, HealthyTwinsStayQuiet) {
  const std::map<std::string, std::function<void(WatchedJob&)>> twins = {
      {"control", [](WatchedJob&) {}},
      {"notebook", [](WatchedJob& job) { job[0].object.job.workload.may_idle = true; }},
      {"server", [](WatchedJob& job) { job[0].doing = Doing::serving; }},
      {"uncounted work", [](WatchedJob& job) { job.set(Doing::computing); }},
      {"preprocessing", [](WatchedJob& job) { job.set(Doing::preparing); }},
      {"download", [](WatchedJob& job) { job.set(Doing::downloading); }},
      {"steps without a device", [](WatchedJob& job) { job[0].line = WatchedJob::finite; }},
      {"no agent", [](WatchedJob& job) { job[1].agent_answers = false; }},
      {"no reports", [](WatchedJob& job) { job[1].reports = false; }},
      {"no GPUs", [](WatchedJob& job) { job[0].object.gpus = job[1].object.gpus = 0; }},
      {"outside a cluster",
       [](WatchedJob& job) { job[0].object.state.is_local = job[1].object.state.is_local = true; }},
      {"a peer that starts", [](WatchedJob& job) { job[1].object.up_since.reset(); }},
      {"a launcher at work",
       [](WatchedJob& job) {
         job[0].object.gpus = 0;
         job[0].doing = Doing::downloading;
       }},
  };
  for (const auto& [name, change] : twins) {
    WatchedJob job(2);
    job.run(30s);
    change(job);
    job.run(40min);
    EXPECT_EQ(job.reason(), name == "control" ? "GpusIdle" : "") << name;
  }
}

TEST(IdleGpus, APauseBetweenStagesIsNoIncident) {
  WatchedJob job;
  for (const Doing between : {Doing::preparing, Doing::waiting, Doing::downloading}) {
    train_then_sleep(job);
    job.run(4min);
    job.set(between);
    job.run(20min);
    job.set(Doing::sleeping);
    job.run(4min);
  }
  EXPECT_THAT(job.verdicts, IsEmpty());
}

TEST(IdleGpus, AHangKeepsItsVerdictWhenItsRanksAreKilled) {
  WatchedJob job(2);
  job.set(Doing::training);
  job.run(60s);
  job.set(Doing::hanging);
  ++job[0].calls;
  job.run(kSoonAfterAlarm);
  ASSERT_EQ(job.reason(), "CollectiveStalled");
  job.set(Doing::sleeping);
  job.run(20min);
  EXPECT_EQ(job.reason(), "CollectiveStalled");
}

TEST(IdleGpus, ARankThatListensForDumpsIsNotIdleEvenIfTheAlarmIsLoweredLate) {
  for (const bool has_listener : {true, false}) {
    WatchedJob job;
    job[0].has_listener = has_listener;
    job.set(Doing::sleeping, WatchedJob::finite);
    job.run(1min);
    job.set(Doing::sleeping);
    job.run(1min);
    job[0].object.alarm_seconds = 1s;
    job.run(1min);
    EXPECT_EQ(job.verdicts.size(), has_listener ? 0 : 1);
  }
}

TEST(IdleGpus, OneIdlePodBesideWorkingOnesIsNamedAloneAndEndsNothing) {
  WatchedJob job(3);
  for (int pod = 0; pod < 3; ++pod) job[pod].object.on_idle = "end";
  job.set(Doing::computing, WatchedJob::finite);
  job.run(60s);
  job[2].doing = Doing::sleeping;
  job.run(3 * kSoonAfterAlarm);
  ASSERT_EQ(job.reason(), "GpusIdle");
  EXPECT_THAT(job.status().verdict()->summary, HasSubstr("Pod llm-2 holds 8 GPUs"));
  EXPECT_EQ(job.status().verdict()->culprits.size(), 1);
  EXPECT_FALSE(job.status().may_be_ended);
  EXPECT_EQ(job.status().recoveries, 0) << "the others' progress withdraws nothing";
  job[2].doing = Doing::computing;
  job.run(30s);
  EXPECT_EQ(job.reason(), "");
}

TEST(IdleGpus, ItMayBeEndedOnlyIfItsPodsSaySoAndAreIdleNow) {
  WatchedJob job(2);
  job[0].object.on_idle = "end";
  job[1].object.on_stall = "end";
  train_then_sleep(job);
  job.run(kSoonAfterAlarm);
  EXPECT_FALSE(job.status().may_be_ended);
  job[1].object.on_idle = "end";
  job.run(1s);
  EXPECT_TRUE(job.status().may_be_ended);
  job[1].doing = Doing::preparing;
  job.run(30s);
  EXPECT_EQ(job.reason(), "GpusIdle");
  EXPECT_FALSE(job.status().may_be_ended);
  job[0].object.past_deadline = true;
  job.run(1s);
  EXPECT_TRUE(job.status().may_be_ended) << "an ending that has begun is completed";
}

TEST(IdleGpus, TheVerdictStaysWhenTheSleepRunsOut) {
  WatchedJob job;
  train_then_sleep(job);
  job.run(kSoonAfterAlarm);
  job.exit(0, 0);
  job.run(1min);
  EXPECT_EQ(job.reason(), "GpusIdle");
  EXPECT_EQ(job.status().phase, judge::Phase::ended);
}

TEST(IdleGpus, AFailureThatItsLauncherReportedSaysThatTheGpusAreStillHeld) {
  WatchedJob job;
  train_then_sleep(job);
  crash(job, 0);
  job.print(0,
            "E0101 10:00:00.000000 7 torch/distributed/elastic/multiprocessing/api.py:874] failed (exitcode: 1) "
            "local_rank: 0 (pid: 9) of binary: /usr/bin/python");
  job.run(1min);
  ASSERT_EQ(job.reason(), "ApplicationError");
  EXPECT_THAT(job.status().verdict()->summary, Not(HasSubstr("still holds")));
  job.run(kSoonAfterAlarm);
  EXPECT_EQ(job.reason(), "ApplicationError");
  EXPECT_THAT(job.status().verdict()->summary,
              HasSubstr("The job still holds 8 GPUs, which no process has used since"));
  EXPECT_FALSE(job.status().may_be_ended);
  job[0].object.on_idle = "end";
  job.run(1s);
  EXPECT_TRUE(job.status().may_be_ended);
}

TEST(IdleGpus, APodThatSleptBeforeItWasWatchedIsDatedByItsSleep) {
  WatchedJob job;
  job[0].reports = false;
  const WallTime ended = train_then_sleep(job);
  job.run(2h);
  job.restart_watcher(0);
  job[0].reports = true;
  job.run(kSoonAfterAlarm);
  ASSERT_EQ(job.reason(), "GpusIdle");
  EXPECT_EQ(job.status().memory.standing->began, ended);
  EXPECT_THAT(job.status().verdict()->summary, HasSubstr("over 10 GPU-hours"));
}

// However evidence is lost, one sleep is one incident with one start, which only the GPUs' use ends.
TEST(IdleGpus, GeneratedHistoriesHaveOneIncident) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 chance(seed);
    const int size = 1 + static_cast<int>(chance() % 3);
    WatchedJob job(size);
    const WallTime ended = train_then_sleep(job);
    job.run(kSoonAfterAlarm);
    for (int event = 0; event < 12; ++event) {
      const int pod = static_cast<int>(chance() % size);
      const unsigned kind = chance() % 5;
      if (kind == 0) job.restart_watcher(pod, chance() % 2000);
      if (kind == 1) job.change_leader();
      job[pod].agent_answers = kind != 2;
      job[pod].reports = kind != 3;
      job.run(Seconds(1 + chance() % 400));
      job[pod].agent_answers = job[pod].reports = true;
      ASSERT_EQ(job.reason(), "GpusIdle");
      ASSERT_EQ(job.status().memory.standing->began, ended);
    }
    EXPECT_LE(job.verdicts.size(), 1 + (job.now.wall - ended) / 10min);
    for (const Verdict& verdict : job.verdicts) EXPECT_THAT(verdict.summary, HasSubstr(format_time(ended)));
    job.set(Doing::computing);
    job.run(30s);
    EXPECT_EQ(job.reason(), "");
  }
}

TEST(IdleGpus, GpuHoursHaveOneDigitAndAreNeverOverstated) {
  EXPECT_EQ(judge::gpu_hours_text(1, 5min), "under 0.1 GPU-hours");
  EXPECT_EQ(judge::gpu_hours_text(0.5, 1h), "over 0.5 GPU-hours");
  EXPECT_EQ(judge::gpu_hours_text(1, 119min), "over 1 GPU-hour");
  EXPECT_EQ(judge::gpu_hours_text(64, 62h), "over 3000 GPU-hours");
}

}  // namespace
}  // namespace whichrank::test
