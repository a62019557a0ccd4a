// A live log has no end: it must forget what its job recovered from, and always have room for the next failure.

#include <fmt/core.h>

#include "lib/base/clock.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

std::string timeout(int sequence) {
  return fmt::format(
      "[rank0]:[E101 10:00:00.000000000 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation "
      "timeout: WorkNCCL(SeqNum={}, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600001 "
      "milliseconds before timing out.",
      sequence);
}

WallTime at(int second) { return from_unix_seconds(1.7e9 + second); }

class LiveLog : public testing::Test {
 protected:
  void print(int second, const std::string& line) {
    digester.feed(stream, format_time(at(second)) + " stdout F " + line + "\n");
  }
  void start_alone() {
    digester = diagnosis::Digester(catalogue(), "pod", {.forget_when_passed = true});
    stream = digester.open("log");
  }
  // As the operator gets it.
  Verdict verdict() const {
    const Digest digest = *digest_from_json(*parse_json(encode_digest(digester.digest())));
    return diagnosis::judge(catalogue(), {&digest, 1});
  }

  diagnosis::Digester digester{catalogue(), "pod"};
  std::size_t stream = digester.open("log");
};

TEST_F(LiveLog, ForgetsAFailureOfAnEarlierEpochAndNamesTheNext) {
  print(0, timeout(4));
  digester.forget_before(at(10));
  EXPECT_FALSE(verdict().failed());
  EXPECT_TRUE(digester.digest().waiting.empty());
  print(20, timeout(900));
  EXPECT_THAT(verdict().summary, HasSubstr("#900"));
}

TEST_F(LiveLog, KeepsAFailureThatCameBeforeItHeardOfTheEpoch) {
  print(0, timeout(4));
  digester.on_container_restart();
  print(20, timeout(900));
  digester.forget_before(at(10));
  EXPECT_THAT(verdict().summary, HasSubstr("#900"));
  EXPECT_EQ(digester.digest().observations.at(0).attempt, 0);
}

TEST_F(LiveLog, SkipsAnEarlierEpochThatItReadsLate) {
  digester.forget_before(at(10));
  print(0, timeout(4));
  EXPECT_THAT(digester.digest().observations, IsEmpty());
}

TEST_F(LiveLog, AloneReportsAFailureWhoseStampIsFromASlowClock) {
  start_alone();
  digester.forget_before(at(1000));
  digester.set_time(at(1010));
  print(0, timeout(4));
  EXPECT_TRUE(verdict().failed());
}

TEST_F(LiveLog, AloneFindsTheLastEpochInABacklog) {
  for (const bool trained_on : {true, false}) {
    start_alone();
    print(0, timeout(4));
    digester.on_container_restart();
    for (int step = 1; trained_on && step < 4; ++step) print(10 * step, fmt::format("step {} loss 0.5", step));
    print(50, timeout(900));
    EXPECT_THAT(verdict().summary, HasSubstr(trained_on ? "#900" : "#4"));
  }
}

TEST_F(LiveLog, DoesNotTakeANewContainersStepsForTheOldOnesProgress) {
  print(0, "ValueError: expected 3 channels, got 4");
  digester.on_container_restart();
  for (int step = 1; step < 4; ++step) print(step, fmt::format("step {} loss 0.5", step));
  EXPECT_THAT(verdict().summary, HasSubstr("ValueError"));
}

TEST_F(LiveLog, QuotesTheLastOfTwoExceptionsThatAreHoursApart) {
  print(0, "KeyError: 'text'");
  print(7200, "KeyError: 'labels'");
  EXPECT_THAT(verdict().summary, HasSubstr("labels"));
}

TEST_F(LiveLog, HasRoomForAFailureAfterThousandsOfSurvivedErrors) {
  const auto error = [](int pid) {
    return fmt::format(
        "node:{0}:{0} [0] misc/socket.cc:49 NCCL WARN socketProgress: Connection closed by remote peer a<1>", pid);
  };
  for (int pid = 1; pid <= 5000; ++pid) {
    print(pid, error(pid));
    print(pid, fmt::format("step {} loss 0.5", 2 * pid));
    print(pid, fmt::format("step {} loss 0.5", 2 * pid + 1));
  }
  EXPECT_FALSE(verdict().failed());
  print(6000, error(77777));
  ASSERT_EQ(verdict().reason, "PeerLost");
  EXPECT_THAT(verdict().evidence.at(0).text, HasSubstr("77777"));
}

TEST_F(LiveLog, KeepsTheNewestOfAFloodInAJobThatPrintsNoSteps) {
  for (int rank = 0; rank < 5000; ++rank) print(rank, fmt::format("[rank{0}]: KeyError: 'record {0}'", rank));
  const Digest sent = *digest_from_json(*parse_json(encode_digest(digester.digest())));
  EXPECT_THAT(sent.observations.back().text, HasSubstr("record 4999"));
}

}  // namespace
}  // namespace whichrank::test
