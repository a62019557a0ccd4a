// Each pass of order_failures(), on observations that no log had to spell.

#include "lib/diagnosis/timeline/ordering.h"

#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using diagnosis::Event;
using Relevance = Event::Relevance;

WallTime at(int seconds) { return from_unix_seconds(1'735'725'600 + seconds); }

class Ordering : public testing::Test {
 protected:
  // Each is one line after the last, unless it says otherwise.
  void prints(const std::string& pod, std::vector<Observation> observations) {
    Digest& digest = digests_.emplace_back(Digest{.pod = pod, .source = pod + ".log", .is_pod = true});
    for (Observation& seen : observations) {
      seen.order = std::max<std::int64_t>(seen.order, digest.lines);
      seen.source = digest.source;
      seen.line = seen.order + 1;
      digest.lines = seen.order + 1;
    }
    digest.observations = std::move(observations);
  }

  // The rule of the failure that began the chain.
  std::string first() {
    std::vector<const Digest*> digests;
    digests.reserve(digests_.size());
    for (const Digest& digest : digests_) digests.push_back(&digest);
    job_.emplace(catalogue(), digests, states_);
    const Event* const event = diagnosis::order_failures(*job_);
    return event == nullptr ? "none" : event->seen->rule;
  }

  Relevance relevance_of(const std::string& rule) const {
    return std::find_if(job_->events.begin(), job_->events.end(), [&](const Event& e) { return e.seen->rule == rule; })
        ->relevance;
  }

  std::vector<Digest> digests_;
  std::vector<PodState> states_;
  std::optional<diagnosis::Job> job_;
};

TEST_F(Ordering, TwoStepsPassAnErrorButOneDoesNot) {
  prints("a", {{.rule = "cuda-out-of-memory", .steps_after = 2}, {.rule = "exception", .steps_after = 1}});
  EXPECT_EQ(first(), "exception");
  EXPECT_EQ(relevance_of("cuda-out-of-memory"), Relevance::passed);
}

TEST_F(Ordering, StepsDoNotPassAnUncaughtException) {
  prints("a", {{.rule = "exception", .steps_after = 2, .uncaught = true}});
  EXPECT_EQ(first(), "exception");
}

TEST_F(Ordering, AnExitRestoresTheErrorJustBeforeIt) {
  prints("a", {{.rule = "exception", .steps_after = 2}, {.rule = "worker-failed", .order = 50}});
  EXPECT_EQ(first(), "exception");
}

TEST_F(Ordering, AnExitRestoresNoOldErrorAndNoHandledOne) {
  prints("a", {{.rule = "exception", .steps_after = 2},
               {.rule = "cuda-out-of-memory", .order = 4990, .handled = true},
               {.rule = "worker-failed", .order = 5000}});
  EXPECT_EQ(first(), "worker-failed");
}

TEST_F(Ordering, ALaterAttemptDoesNotLeadHoweverHeavy) {
  prints("a", {{.rule = "watchdog-timeout"}, {.rule = "gpu-ecc", .attempt = 1}});
  EXPECT_EQ(first(), "watchdog-timeout");
  EXPECT_EQ(relevance_of("gpu-ecc"), Relevance::later_attempt);
}

TEST_F(Ordering, AnotherPodsLaterProgressPassesAnError) {
  prints("a", {{.rule = "exception", .time = at(0)}});
  prints("b", {});
  digests_[1].last_progress_at = at(30);
  EXPECT_EQ(first(), "exception");
  digests_[1].last_progress_at = at(300);
  EXPECT_EQ(first(), "none");
}

TEST_F(Ordering, AnExceptionOfARankThatWaitedIsTeardown) {
  prints("a", {{.rule = "watchdog-timeout", .rank = 0}, {.rule = "exception", .rank = 0}});
  EXPECT_EQ(first(), "watchdog-timeout");
  digests_[0].observations[1].rank = 1;
  EXPECT_EQ(first(), "exception");
}

TEST_F(Ordering, EachPassRecordsItsNameOnWhatItSetsAside) {
  prints("a", {{.rule = "cuda-out-of-memory", .steps_after = 2},
               {.rule = "watchdog-timeout", .rank = 0},
               {.rule = "exception", .count = 3, .rank = 0},
               {.rule = "gpu-ecc", .attempt = 1}});
  Verdict verdict = diagnosis::judge(catalogue(), digests_);
  verdict.notes.clear();
  note_demotions(verdict);
  EXPECT_THAT(verdict.notes,
              ElementsAre(HasSubstr("as survived (a.log:1)"), HasSubstr("as teardown (a.log:3, 3 times)"),
                          HasSubstr("as later-attempt (a.log:4)")));
}

TEST_F(Ordering, OnlyAVagueExceptionYieldsToATransportError) {
  prints("a", {{.rule = "rdma-flushed"}, {.rule = "exception"}});
  EXPECT_EQ(first(), "rdma-flushed");
  digests_[0].observations[1].rule = "programming-exception";
  EXPECT_EQ(first(), "programming-exception");
}

TEST_F(Ordering, WhatComesWellAfterTheFirstWaitIsAftermathUnlessItIsARootCause) {
  prints("a", {{.rule = "watchdog-timeout", .time = at(0)}});
  prints("b", {{.rule = "exception", .time = at(4)}});
  EXPECT_EQ(first(), "exception");
  digests_[1].observations[0].time = at(20);
  EXPECT_EQ(first(), "watchdog-timeout");
  digests_[1].observations[0].rule = "gpu-ecc";
  EXPECT_EQ(first(), "gpu-ecc");
}

TEST_F(Ordering, ARemovalCountsOnlyIfItCameFirst) {
  prints("a", {{.rule = "watchdog-timeout", .time = at(100)}});
  states_ = {{.pod = "b", .outcome = PodOutcome::deleted, .ended_at = at(0)}};
  EXPECT_EQ(first(), "pod-deleted");
  EXPECT_EQ(job_->events.back().source, Event::Source::pod_status);
  states_[0].ended_at = at(101);
  EXPECT_EQ(first(), "watchdog-timeout");
  EXPECT_EQ(relevance_of("pod-deleted"), Relevance::aftermath);
}

TEST_F(Ordering, AKernelsKillOnAWaitingPodsNodeMayBeAnotherPods) {
  prints("a", {{.rule = "watchdog-timeout"}});
  states_ = {{.pod = "a", .kernel_log = {"Out of memory: Killed process 9 (python)"}}};
  EXPECT_EQ(first(), "watchdog-timeout");
  states_[0].kernel_log = {"NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."};
  EXPECT_EQ(first(), "xid-hardware");
}

TEST_F(Ordering, TheEarlierOfEqualsLeadsAndTheCatalogueBreaksATie) {
  prints("a", {{.rule = "exception", .time = at(0)}});
  prints("b", {{.rule = "programming-exception", .time = at(60)}});
  EXPECT_EQ(first(), "exception");
  digests_[1].observations[0].time = at(2);
  EXPECT_EQ(first(), "programming-exception");
}

}  // namespace
}  // namespace whichrank::test
