#include "lib/stall/activity_tracker.h"

#include <gmock/gmock.h>

namespace whichrank::stall {
namespace {

using Need = ActivityTracker::Need;

TEST(ActivityTracker, ReadsNoStackOfAJobThatMovesAndLearnsLongSteps) {
  ActivityTracker tracker(1s);
  const std::map<int, bool> moved{{7, true}};
  SteadyTime now(100s);
  for (int step = 0; step < 20; ++step) {
    tracker.on_counters(true, moved, now += 0.2s);
    EXPECT_EQ(tracker.need(now + 1s), Need::nothing);
  }
  EXPECT_EQ(tracker.need(now + 2s), Need::stacks);
  tracker.on_counters(true, moved, now += 60s);
  EXPECT_EQ(tracker.need(now + 2s), Need::stacks) << "one checkpoint is no habit";
  for (int step = 0; step < 4; ++step) tracker.on_counters(true, moved, now += 10s);
  EXPECT_EQ(tracker.need(now + 12s), Need::nothing);
  EXPECT_EQ(tracker.need(now + 16s), Need::stacks);
}

TEST(ActivityTracker, ReadsOnlyTheRankThatOthersLeftBehindAndItsNativeFramesOnlyOnceItWasSeenStuck) {
  ActivityTracker tracker(1s);
  SteadyTime now(100s);
  for (int step = 0; step < 20; ++step) tracker.on_counters(true, {{7, true}, {8, true}}, now += 0.2s);
  for (int step = 0; step < 10; ++step) tracker.on_counters(true, {{7, false}, {8, true}}, now += 0.2s);
  ASSERT_EQ(tracker.need(now), Need::stacks);
  const auto query = [&] { return tracker.query({{7, {}}, {8, {}}}, Need::stacks, now).ranks; };
  EXPECT_NEAR(query().at(7).still_for.value().count(), 2, 0.01);
  EXPECT_FALSE(query().at(7).is_skipped);
  EXPECT_TRUE(query().at(8).is_skipped);
  EXPECT_FALSE(query().at(7).stuck_key);

  tracker.on_stacks({.ranks = {{.pid = 7, .stack = Stack{.key = "read"}}}}, now, now + 0.1s);
  EXPECT_EQ(query().at(7).stuck_key, "read");
  EXPECT_FALSE(query().at(8).stuck_key);
  tracker.on_counters(true, {{7, true}, {8, true}}, now + 0.2s);
  EXPECT_FALSE(query().at(7).stuck_key) << "it has gone on";
}

}  // namespace
}  // namespace whichrank::stall
