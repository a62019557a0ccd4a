#include <gmock/gmock.h>

#include <random>

#include "lib/evidence/log/loss_line.h"
#include "tests/lib/judge/watched_job.h"

namespace whichrank::test {
namespace {

using diagnosis::PrintedLoss;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr auto kTraining = WatchedJob::Doing::training;

// {0} is the step, and {1} the loss.
constexpr const char* kLossForms[] = {
    "step {0} loss {1}",
    "Epoch 0 | iter {0} step {0} | loss train: {1}, val: n/a | iter time: 9.0 ms (step)",
    "iter {0}: loss {1}, time 9.1ms, mfu 30.00%",
    "Train Epoch: 1 [{0}/60000 (1%)]\tLoss: {1}",
    "step {0} loss tensor({1}, device='cuda:0', grad_fn=<NllLossBackward0>)",
    "2025-01-01 10:00:00,1 - root - INFO - Step: {0} | Loss (Avg): {1} | Tokens per second: 9.0",
    "{{'loss': {1}, 'grad_norm': 1.0, 'learning_rate': 1e-05, 'epoch': 0.{0}}}",
    "{{'loss': '{1}', 'grad_norm': '1.0', 'learning_rate': '1e-05', 'epoch': '0.{0}'}}",
    "Epoch 0:  10%|#   | {0}/9000 [00:01<00:09,  9.50it/s, v_num=0, val_loss=1.0, train_loss_step={1}]",
    " 10%|#   | {0}/9000 [00:01<00:09,  1.5s/batch, loss={1}]",
    " iteration {0:8}/  9000 | lm loss: {1} | loss scale: 1.0 | number of nan iterations:   0 |",
    "[titan] 2025-01-01 10:00:00,1 - root - INFO - \x1b[31mstep: {0:2}  \x1b[32mloss: {1:>7}  grad_norm:  1.0\x1b[39m",
    "step={0} train/CrossEntropyLoss={1}",
    "steps: {0} loss: {1} iter time (s): 0.5 samples/sec: 9.0",
    "{0}/9000 [==>...] - ETA: 9s - loss: {1} - accuracy: 0.1000",
    R"({{"step": {0}, "train/loss": {1}, "eval/loss": 1.0}})",
};

// Returns when the first NaN was printed.
WallTime train_into_nan(WatchedJob& job) {
  job.set(kTraining, WatchedJob::finite);
  job.run(60s);
  job.set(kTraining, WatchedJob::nan);
  const WallTime began = job.now.wall + 1s;
  job.run(WatchedJob::kAlarm + 10s);
  return began;
}

TEST(NanLoss, EveryFormIsNamedAndWithdrawn) {
  for (const char* form : kLossForms) {
    for (const char* bad : {"nan", "NaN", "inf", "-Infinity"}) {
      SCOPED_TRACE(fmt::format(fmt::runtime(form), 1, bad));
      WatchedJob job;
      const auto print = [&](const char* loss, Seconds time) {
        job.set(kTraining, [=](int step) { return fmt::format(fmt::runtime(form), step, loss); });
        job.run(time);
      };
      print("2.5", 20s);
      print(bad, WatchedJob::kAlarm);
      EXPECT_THAT(job.verdicts, IsEmpty());
      print(bad, 10s);
      EXPECT_EQ(job.reason(), "LossNaN");
      print("1.5E+00", 15s);
      EXPECT_EQ(job.reason(), "");
    }
  }
}

TEST(NanLoss, TrainersThatHideANanAreUnderstood) {
  for (const char* line :
       {"{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 1e-05, 'epoch': 0.5}", "5/9 [00:01<00:09, 9it/s, loss=nan.0]",
        " iteration 9/ 90 | loss scale: 1.0 | number of skipped iterations:  10 | number of nan iterations:  10 |"})
    EXPECT_EQ(diagnosis::loss_in(line), PrintedLoss::not_finite) << line;
}

TEST(NanLoss, OtherNansAreNotTheLoss) {
  for (const char* line :
       {"{'loss': 2.5, 'grad_norm': nan, 'epoch': 0.5}",
        "{'loss': 0.0, 'grad_norm': 0.0}",
        "{'eval_loss': nan}",
        "step 5 val loss nan",
        "validate step: 5  loss:     nan",
        "Validation: 5/9 [00:01<00:09, 9it/s, loss=nan]",
        "step 5 aux_loss nan",
        "step 5 aux loss nan, loss 2.5",
        "step 5 loss 2.5 accuracy nan",
        "loss: 2.5 - val_loss: nan",
        "best loss: inf",
        "loss info: none",
        "loss nanoGPT",
        "gloss: nan",
        "step=5 eval/CrossEntropyLoss=nan",
        "step=5 eval/c4/CrossEntropyLoss=nan",
        "step=5 train/ZLoss=nan",
        "loss_scale: inf",
        "loss scale: inf",
        " iteration 9/ 90 | loss scale: 8.0 | number of skipped iterations:  10 | number of nan iterations:   0 |",
        " iteration 9/ 90 | lm loss: 2.5E+00 | loss scale: 8.0 | number of nan iterations:   1 |",
        " validation loss at iteration 9 | lm loss value: NAN | lm loss PPL: NAN |",
        "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768",
        "loss",
        "loss="})
    EXPECT_NE(diagnosis::loss_in(line), PrintedLoss::not_finite) << line;
}

TEST(NanLoss, ItSaysSinceWhenAndOutlastsProgress) {
  WatchedJob job(2);
  const WallTime began = train_into_nan(job);
  ASSERT_EQ(job.reason(), "LossNaN");
  EXPECT_EQ(job.status().verdict()->summary,
            "The loss of the job has been NaN or infinite since " + format_time(began) +
                " (step 61), while it trains on with 16 GPUs (over 1 GPU-hour so far).");
  EXPECT_EQ(job.status().memory.standing->began, began);
  EXPECT_FALSE(job.status().may_be_ended);
  job[0].object.on_idle = job[1].object.on_idle = "end";
  job.run(1h);
  EXPECT_TRUE(job.status().may_be_ended);
  EXPECT_EQ(job.status().recoveries, 0);
  EXPECT_LE(job.verdicts.size(), 7);
  const SamplingDirective& directive = job.status().directive;
  EXPECT_FALSE(directive.alarm || directive.stalled || directive.sample.value_or(false));

  job.set(kTraining);
  job.print(0, "{'train_runtime': 9.0, 'train_loss': 0.5, 'epoch': 1.0}");
  job.run(10s);
  job.exit(0, 0);
  job.exit(1, 0);
  job.run(10s);
  EXPECT_EQ(job.reason(), "LossNaN") << "neither its closing mean nor its exit code makes the model good";
  EXPECT_EQ(job.status().phase, judge::Phase::ended);
}

TEST(NanLoss, AFewSlowStepsAreNotManyHoweverManyRanksPrintThem) {
  WatchedJob job;
  job.set(kTraining, [](int second) { return WatchedJob::nan(second / 60); });
  job.run(35min);
  EXPECT_THAT(job.verdicts, IsEmpty());
  job.run(6min);
  EXPECT_EQ(job.reason(), "LossNaN");
}

TEST(NanLoss, OneTrialOfASweepIsNamedAloneAndEndsNothing) {
  WatchedJob job(2);
  job[0].object.on_idle = job[1].object.on_idle = "end";
  job[1].line = WatchedJob::finite;
  train_into_nan(job);
  job.run(1min);
  ASSERT_EQ(job.reason(), "LossNaN");
  EXPECT_THAT(job.status().verdict()->summary, HasSubstr("The loss of pod llm-0"));
  EXPECT_FALSE(job.status().may_be_ended);
}

TEST(NanLoss, ItIsNotGivenOnceTheStepsHaveStopped) {
  WatchedJob job;
  job[0].reports = false;
  train_into_nan(job);
  job.set(WatchedJob::Doing::computing);
  job.run(2min);
  job[0].reports = true;
  job.run(1min);
  EXPECT_THAT(job.verdicts, IsEmpty());
}

// A notebook is named only in a cell that prints NaN for the alarm time, and its incident ends with that cell.
TEST(NanLoss, GeneratedNotebooksAreNamedOnlyForTheirLongCells) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 chance(seed);
    WatchedJob job;
    job[0].object.job.workload.may_idle = true;
    for (int cell = 0; cell < 4; ++cell) {
      const bool is_long = chance() % 2 == 0;
      const std::size_t verdicts = job.verdicts.size();
      const WallTime began = job.now.wall;
      job.set(WatchedJob::Doing::computing, WatchedJob::nan);
      job.run(is_long ? WatchedJob::kAlarm + 100s : Seconds(50 + chance() % 200));
      ASSERT_EQ(job.verdicts.size(), verdicts + (is_long ? 1 : 0));
      if (is_long) {
        EXPECT_GE(job.status().memory.standing->began, began);
      }
      const WallTime ended = job.now.wall;
      job.set(WatchedJob::Doing::computing);
      job.run(10s);
      if (chance() % 3 == 0) job.change_leader();
      if (chance() % 3 == 0) job.restart_watcher(0, chance() % 2 * 4000);
      job.run(WatchedJob::kAlarm + 1min);
      ASSERT_EQ(job.reason(), "");
      if (is_long) {
        EXPECT_LT(std::chrono::abs(job.status().memory.epoch.value() - ended), 20s);
      }
    }
  }
}

TEST(NanLoss, ItOutlastsItsStepsUnlessThePodMayIdleAndIsHeard) {
  for (const bool may_idle : {false, true}) {
    WatchedJob job;
    job[0].object.job.workload.may_idle = may_idle;
    train_into_nan(job);
    job.set(WatchedJob::Doing::computing);
    job[0].reports = !may_idle;
    job.run(3 * WatchedJob::kAlarm);
    EXPECT_NE(job.reason(), "");
    EXPECT_EQ(job.status().recoveries, 0);
  }
}

TEST(NanLoss, TheRecoveryIsDatedByTheFirstFiniteLoss) {
  WatchedJob job;
  train_into_nan(job);
  job.run(5min);
  const WallTime ended = job.now.wall;
  job.set(kTraining, WatchedJob::finite);
  job.run(1min);
  EXPECT_LT(std::chrono::abs(job.status().memory.epoch.value() - ended), 10s);
}

TEST(NanLoss, ALaterHangGetsItsOwnVerdict) {
  WatchedJob job(2);
  train_into_nan(job);
  job.set(WatchedJob::Doing::hanging);
  ++job[0].calls;
  job.run(WatchedJob::kAlarm + 1min);
  ASSERT_EQ(job.reason(), "CollectiveStalled");
  EXPECT_EQ(job.status().verdict()->culprits.at(0).rank, 1);
  EXPECT_EQ(job.status().recoveries, 0);
  EXPECT_TRUE(job.status().directive.alarm);
}

TEST(NanLoss, ALaterFailureGetsItsOwnVerdictUnlessTheJobWasStopped) {
  for (const bool is_stopped : {false, true}) {
    WatchedJob job;
    train_into_nan(job);
    job.set(WatchedJob::Doing::sleeping);
    job.exit(0, 137);
    job[0].object.past_deadline = is_stopped;
    job.run(1min);
    ASSERT_EQ(job.reason(), is_stopped ? "LossNaN" : "ProcessKilled");
    if (!is_stopped) {
      EXPECT_THAT(job.status().verdict()->notes, testing::Contains(HasSubstr("Before that, LossNaN")));
    }
  }
}

// A job is named only in a run of NaNs that has outlasted the alarm, and is so until that ends, whatever restarts.
TEST(NanLoss, GeneratedHistoriesAreNamedExactlyInTheirLongRuns) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 chance(seed);
    WatchedJob job;
    for (int run = 0; run < 4; ++run) {
      const bool is_long = chance() % 2 == 0;
      const std::size_t verdicts = job.verdicts.size();
      job.set(kTraining, WatchedJob::nan);
      job.run(is_long ? WatchedJob::kAlarm + 10s : Seconds(1 + chance() % 300));
      ASSERT_EQ(job.verdicts.size(), verdicts + (is_long ? 1 : 0));
      for (int event = 0; is_long && event < 3; ++event) {
        chance() % 2 == 0 ? job.change_leader() : job.restart_watcher(0, chance() % 40000);
        job.run(Seconds(1 + chance() % 100));
        ASSERT_EQ(job.reason(), "LossNaN");
      }
      job.set(kTraining, WatchedJob::finite);
      job.run(Seconds(15 + chance() % 100));
      ASSERT_EQ(job.reason(), "");
    }
  }
}

TEST(StepTime, ComesFromTheCountersOrElseFromPrintedSteps) {
  WatchedJob job;
  job.set(kTraining);
  job.run(30s);
  EXPECT_FALSE(job.status().step_time);
  job.set(kTraining, [](int second) { return WatchedJob::finite(second * 10); });
  job.run(30s);
  EXPECT_NEAR(job.status().step_time.value().count(), 0.1, 0.001);
  job[0].counted_step = 0.25s;
  job.run(5s);
  EXPECT_EQ(job.status().step_time, 0.25s);
}

}  // namespace
}  // namespace whichrank::test
