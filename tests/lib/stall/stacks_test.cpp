#include <gmock/gmock.h>

#include "lib/stall/activity_tracker.h"

namespace whichrank {
namespace {

using Need = stall::ActivityTracker::Need;

TEST(ActivityTracker, ReadsNoStackOfAJobThatMovesAndLearnsLongSteps) {
  stall::ActivityTracker tracker(1s);
  SteadyTime now(100s);
  for (int step = 0; step < 20; ++step) {
    tracker.on_counters(true, true, now += 0.2s);
    EXPECT_EQ(tracker.need(now + 1s), Need::nothing);
  }
  EXPECT_EQ(tracker.need(now + 2s), Need::stacks);
  tracker.on_counters(true, true, now += 60s);
  EXPECT_EQ(tracker.need(now + 2s), Need::stacks) << "one checkpoint is no habit";
  for (int step = 0; step < 4; ++step) tracker.on_counters(true, true, now += 10s);
  EXPECT_EQ(tracker.need(now + 12s), Need::nothing);
  EXPECT_EQ(tracker.need(now + 16s), Need::stacks);
}

}  // namespace
}  // namespace whichrank
