#include <gmock/gmock.h>

#include "lib/host/ranks/frames.h"
#include "lib/stall/activity_tracker.h"

namespace whichrank {
namespace {

using host::KernelState;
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

TEST(Frames, TheUsersOwnLineLeadsAndQuotingCanBeOff) {
  const host::PythonThread thread{
      .frames = {{"barrier", "/venv/site-packages/torch/distributed/distributed_c10d.py", 4000},
                 {"main", "/work/train\x1b[2J.py", 9}}};
  Activity activity{.ranks = {{.stack = host::describe_stack(&thread, {KernelState::Kind::blocked, ""})}}};
  const Stack& stack = *activity.ranks[0].stack;
  EXPECT_EQ(stack.place, "main (train.py:9)");
  EXPECT_EQ(stack.call, "barrier");
  EXPECT_EQ(stack.state, Stack::State::waiting);
  EXPECT_THAT(dump_json(to_json(activity)), ::testing::HasSubstr("train.py"));
  remove_quotes(activity);
  EXPECT_THAT(dump_json(to_json(activity)), ::testing::Not(::testing::HasSubstr("train.py")));
}

TEST(Frames, AWaitInsideTheKernelIsKept) {
  EXPECT_TRUE(host::describe_stack(nullptr, {KernelState::Kind::busy, "", true}).is_uninterruptible);
  EXPECT_FALSE(host::describe_stack(nullptr, {KernelState::Kind::busy, "reading a file"}).is_uninterruptible);
}

TEST(Processes, APodCannotNameItsCgroupAfterAnother) {
  const std::string own = "0a1b2c3d-0000-4000-8000-00000000000a";
  EXPECT_EQ(host::pod_uid_in("0::/kubepods/burstable/pod" + own + "/abc/pod11111111-1111-4111-8111-111111111111\n"),
            own);
  EXPECT_EQ(host::pod_uid_in("0::/kubepods.slice/kubepods-pod0a1b2c3d_0000_4000_8000_00000000000a.slice/cri.scope\n"),
            own);
  EXPECT_EQ(host::pod_uid_in("0::/system.slice/kubelet.service\n"), "");
}

}  // namespace
}  // namespace whichrank
