#include "lib/stall/pace.h"

#include <gmock/gmock.h>

#include <random>

namespace whichrank::stall {
namespace {

class PacedJob {
 public:
  explicit PacedJob(const PaceThresholds& thresholds) : pace_(thresholds) {}

  void steps(int count, double seconds, Pace::Gap gap = Pace::Gap::usual) {
    for (int i = 0; i < count; ++i) pace_.see(now_ += Seconds(seconds), gap);
  }
  double patience() const { return (pace_.deadline().value() - now_).count(); }

 private:
  Pace pace_;
  SteadyTime now_;
};

TEST(PrintedSteps, SetThePatience) {
  EXPECT_FALSE(Pace(Pace::kPrintedSteps).deadline());
  PacedJob job(Pace::kPrintedSteps);
  job.steps(2, 1);
  EXPECT_EQ(job.patience(), 10);
  job.steps(1, 1);
  EXPECT_EQ(job.patience(), 2.5);
  job.steps(2, 40);
  EXPECT_EQ(job.patience(), 80.25);
  job.steps(32, 1);
  EXPECT_EQ(job.patience(), 2.5);
}

TEST(PrintedSteps, OfABacklogTeachNothing) {
  PacedJob job(Pace::kPrintedSteps);
  job.steps(50, 0.25, Pace::Gap::unknown);
  EXPECT_EQ(job.patience(), 10);
}

TEST(PrintedSteps, AreSlowedByStallsOnlyWhenThoseAreFrequent) {
  PacedJob job(Pace::kPrintedSteps);
  const auto stall = [&](int times) {
    for (int i = 0; i < times; ++i) {
      job.steps(5, 1);
      job.steps(1, 8, Pace::Gap::stall);
    }
  };
  stall(3);
  EXPECT_EQ(job.patience(), 2.5);
  stall(2);
  EXPECT_GT(job.patience(), 8);
}

TEST(Pace, NeverFindsASteadyJobOverdueAndIsNotSlowedByOneCheckpoint) {
  for (const PaceThresholds& thresholds : {Pace::kNcclCalls, Pace::kStacks, Pace::kPrintedSteps}) {
    for (int seed = 0; seed < 500; ++seed) {
      std::mt19937 random(seed);
      const double step = std::exp(std::uniform_real_distribution(-2.0, 5.0)(random));
      std::uniform_real_distribution length(0.85 * step, 1.15 * step);
      PacedJob job(thresholds);
      job.steps(1, 0);
      for (int i = 0; i < 60; ++i) {
        const double next = length(random);
        ASSERT_TRUE(i < 8 || next < job.patience()) << step;
        job.steps(1, next);
      }
      job.steps(1, 100 * step + 60);
      job.steps(1, step);
      const double usual = thresholds.margin * length.max() + thresholds.jitter.count();
      ASSERT_LE(job.patience(), std::max(usual, thresholds.least.count()) + 1e-6) << step;
    }
  }
}

}  // namespace
}  // namespace whichrank::stall
