#include "lib/judge/incident.h"

#include <gmock/gmock.h>

namespace whichrank::judge {
namespace {

class Lifecycle : public testing::Test {
 protected:
  Phase after(Seconds time) {
    now += time;
    return incident.advance(facts, now);
  }
  Phase step_after(Seconds time) {
    facts.moved_at = now + time;
    return after(time);
  }
  void crash() {
    facts.failing = true;
    facts.died_at = now;
    ASSERT_EQ(after(0s), Phase::collecting);
    incident.on_failure_verdict();
  }

  Incident incident;
  JobFacts facts;
  SteadyTime now{100s};
};

TEST_F(Lifecycle, ARestartedJobRecoversOnceItsProgressSpansThreeSeconds) {
  crash();
  EXPECT_EQ(after(1h), Phase::failed);
  EXPECT_EQ(step_after(1s), Phase::failed);
  const SteadyTime first_step = now;
  EXPECT_EQ(step_after(3s), Phase::recovered);
  EXPECT_EQ(incident.next_epoch(), first_step);
}

TEST_F(Lifecycle, OutputThatIsFlushedAtExitIsNoRecovery) {
  crash();
  EXPECT_EQ(step_after(1s), Phase::failed);
  EXPECT_EQ(after(1h), Phase::failed);
}

TEST_F(Lifecycle, ACrashLoopIsOneIncident) {
  crash();
  for (int run = 0; run < 5; ++run) {
    EXPECT_EQ(step_after(20s), Phase::failed);
    facts.died_at = now + 1s;
    EXPECT_EQ(after(1s), Phase::failed);
  }
}

TEST_F(Lifecycle, AJobThatGoesOnWithoutADeadPodNeedsLonger) {
  crash();
  facts.all_up = false;
  step_after(5s);
  EXPECT_EQ(step_after(20s), Phase::failed);
  EXPECT_EQ(step_after(10s), Phase::recovered);
}

TEST_F(Lifecycle, ADeathGetsItsVerdictHoweverSoonTheJobIsBack) {
  facts = {.failing = true, .died_at = now, .moving = true};
  for (int step = 0; step < 10; ++step) EXPECT_EQ(step_after(1s), Phase::collecting);
  EXPECT_TRUE(incident.wants_verdict(facts, now));
}

TEST_F(Lifecycle, ATransportErrorInAJobThatStepsOnGetsNone) {
  facts = {.failing = true, .moving = true};
  EXPECT_EQ(step_after(1s), Phase::collecting);
  EXPECT_FALSE(incident.wants_verdict(facts, now));
  EXPECT_TRUE(incident.wants_verdict({.failing = true}, now));
  step_after(2s);
  EXPECT_EQ(step_after(3s), Phase::recovered);
  EXPECT_FALSE(incident.has_verdict());
}

TEST_F(Lifecycle, AServiceRecoversAfterAMinuteOfBeingReady) {
  crash();
  facts.ready_since = now + 10s;
  EXPECT_EQ(after(69s), Phase::failed);
  EXPECT_EQ(after(1s), Phase::recovered);
}

TEST_F(Lifecycle, AJobThatPrintsNoStepsRecoversAfterTenMinutes) {
  crash();
  facts.restarted_at = now;
  EXPECT_EQ(after(9min), Phase::failed);
  EXPECT_EQ(after(1min), Phase::recovered);
}

TEST_F(Lifecycle, AHungJobDoesNotRecoverByStayingUpAndReady) {
  facts.ready_since = facts.restarted_at = now - 1min;
  incident.on_stall_verdict(now);
  EXPECT_EQ(after(1h), Phase::stalled);
  facts.ready_since = now;
  EXPECT_EQ(after(1min), Phase::recovered);
}

TEST_F(Lifecycle, StoppingAHungJobKeepsItsVerdictThroughALastStep) {
  incident.on_stall_verdict(now);
  EXPECT_EQ(step_after(10s), Phase::stalled);
  facts.stopped = true;
  EXPECT_EQ(after(1s), Phase::ended);
  EXPECT_EQ(after(1h), Phase::ended);
  EXPECT_TRUE(incident.has_verdict());
}

TEST_F(Lifecycle, ASnapshotIsFailedUntilItsLastProgressIsWellAfterTheFailure) {
  facts = {.failing = true, .died_at = now, .moved_at = now + 1s};
  EXPECT_EQ(phase_of_snapshot(facts, now, now + 1h), Phase::failed);
  facts.moved_at = now + 10s;
  EXPECT_EQ(phase_of_snapshot(facts, now, now + 10s), Phase::recovered);
}

}  // namespace
}  // namespace whichrank::judge
