// The real program, with no operator, watching the counters of ranks that print nothing.

#include <deque>
#include <thread>

#include "lib/base/daemon.h"
#include "tests/sidecar/counted_rank.h"
#include "tests/sidecar/program.h"

namespace whichrank::sidecar {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class LoneCounters : public Sidecar {
 protected:
  // One rank of a job of `size` for each number, which is how many collectives it has queued.
  void stand_still(const std::vector<int>& calls, int size) {
    for (const int count : calls) {
      test::CountedRank& rank = ranks.emplace_back(scratch.path(), static_cast<int>(ranks.size()), size);
      for (int call = 0; call < count; ++call) rank.call_nccl();
    }
  }

  std::deque<test::CountedRank> ranks;
};

TEST_F(LoneCounters, NameTheRankThatIsBehindAndRaiseTheAlarm) {
  stand_still({21, 20, 21}, 3);
  const std::string out = run(R"(
    start --counters . --alarm-seconds 3 --termination-log end >out
    eventually has_metric 'whichrank_stall_alarm 1'; metrics; stop; cat out end)");
  EXPECT_THAT(out, HasSubstr("whichrank_stalled 1\n"));
  EXPECT_THAT(out, HasSubstr("CollectiveStalled: Rank 1 "));
  EXPECT_THAT(out, HasSubstr("In this pod: CollectiveStalled. Rank 1 "));
}

TEST_F(LoneCounters, LeaveNoDiagnosisOfAPauseAtTheEnd) {
  stand_still({21, 20, 21}, 3);
  const std::string out =
      run("start --counters . --termination-log end >out; eventually test -s out; stop; cat out end");
  EXPECT_THAT(out, HasSubstr("No alarm yet"));
  EXPECT_THAT(out, HasSubstr("No failure in this pod's output."));
}

TEST_F(LoneCounters, BlameNobodyWhoMayWaitForAnotherPod) {
  stand_still({21, 21}, 4);
  const std::string out = run(R"(
    start --counters . --alarm-seconds 1 >out; sleep 4; metrics; stop; cat out)");
  EXPECT_THAT(out, HasSubstr("whichrank_stalled 0\n"));
  EXPECT_THAT(out, Not(HasSubstr("Rank")));
}

TEST_F(LoneCounters, SayNothingOfAJobThatMoves) {
  stand_still({21, 20, 21}, 3);
  const std::jthread job([&](const std::stop_token& stop) {
    while (sleep_for(20ms, stop)) std::ranges::for_each(ranks, &test::CountedRank::call_nccl);
  });
  const std::string out = run(R"(
    has_moved() { metrics | grep '^whichrank_seconds_since_progress'; }
    start --counters . --alarm-seconds 1 >out; eventually has_moved; sleep 3; metrics; stop; cat out)");
  EXPECT_THAT(out, HasSubstr("whichrank_stalls_total 0\n"));
  EXPECT_THAT(out, Not(HasSubstr("Rank")));
}

// Opening a pipe that nobody writes to blocks, as on a mount that hangs.
TEST_F(LoneCounters, AreJudgedWhileAnotherSourceHangs) {
  stand_still({21, 20, 21}, 3);
  EXPECT_THAT(run(R"(
    mkfifo report.json
    start --counters . --preflight-report report.json >out; eventually test -s out
    kill -9 $sidecar; cat out)"),
              HasSubstr("CollectiveStalled: Rank 1 "));
}

}  // namespace
}  // namespace whichrank::sidecar
