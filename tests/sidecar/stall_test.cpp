// The real program, watching replays of real stalls.

#include <unistd.h>

#include "tests/sidecar/program.h"

namespace whichrank::sidecar {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using Stall = Sidecar;

TEST_F(Stall, IsNotAskedAboutBeforeTheAlarmThoughTheJobHasAPipe) {
  const std::string out = run(R"sh(
    watch_job live-stall 4 --alarm-seconds 8
    touch stall; began=$SECONDS
    eventually grep -q 'preparing to dump' job.log
    ((SECONDS - began >= 7))
    eventually has_metric 'whichrank_stall_alarm 1'; stop; cat out)sh");
  EXPECT_THAT(out, HasSubstr("CollectiveStalled: Rank 1 has not entered ALLREDUCE #4"));
  EXPECT_THAT(out, Not(HasSubstr("No alarm yet")));
}

TEST_F(Stall, CountsFromTheLastCallOfAJobThatWorkedWithoutPrinting) {
  EXPECT_THAT(run("watch_job live-stall 4 --alarm-seconds 10; touch worked stall; eventually test -s out; cat out"),
              HasSubstr("No alarm yet"));
}

TEST_F(Stall, IsNamedAndThenWithdrawnWhenTheJobMovesAgain) {
  const std::string out = run(R"(
    sample_job live-stall 4
    has_metric 'whichrank_evidence_requests_total{kind="dump"} 0'
    touch stall; eventually has_metric 'whichrank_stalled 1'
    has_metric 'whichrank_diagnosis{owner="unknown",reason="CollectiveStalled"} 1'
    has_metric 'whichrank_stall_alarm 0'
    rm stall; eventually grep -q Withdrawn out
    metrics; stop; cat out)");
  EXPECT_THAT(out,
              ContainsRegex("CollectiveStalled: Rank 1 has not entered ALLREDUCE #4[^\n]*\nWaiting at .*train.py:"));
  EXPECT_THAT(out, HasSubstr("No alarm yet"));
  EXPECT_THAT(out, HasSubstr("whichrank_stalled 0\n"));
  EXPECT_THAT(out, HasSubstr("whichrank_stalls_total 1\n"));
  EXPECT_THAT(out, ContainsRegex("whichrank_longest_pause_seconds [1-9]"));
  EXPECT_THAT(out, Not(HasSubstr("whichrank_diagnosis{")));
}

TEST_F(Stall, OfAFrozenRankIsNamedThoughItGaveADumpInAnEarlierPause) {
  const std::string out = run(R"(
    sample_job stall 4
    touch stall; eventually has_metric 'whichrank_stalled 1'
    rm stall; eventually has_metric 'whichrank_stalled 0'; sleep 1
    echo 2 >frozen; touch stall; eventually grep -q 'does not answer' out
    cat out)");
  EXPECT_THAT(out, HasSubstr("Rank 2 does not answer, and holds up ALLREDUCE #4; ranks 0, 1, 3 are waiting."));
  EXPECT_THAT(out, HasSubstr("frozen-process"));
}

TEST_F(Stall, OfAPipelineStageIsNamed) {
  EXPECT_THAT(run("sample_job pipeline-stall 4; touch stall; eventually test -s out; cat out"),
              HasSubstr("CollectiveStalled: Rank 2 has not matched the "));
}

TEST_F(Stall, BecomesAnAlarmAndARestartedSidecarComesToTheSame) {
  const std::string out = run(R"(
    watch_job live-stall 4 --alarm-seconds 1
    touch stall; eventually has_metric 'whichrank_stall_alarm 1'; eventually test -s out
    kill -9 $sidecar; wait $sidecar || true
    start --log job.log --alarm-seconds 1 >again
    eventually has_metric 'whichrank_stall_alarm 1'; stop
    diff <(grep Stalled out | tail -n 1) <(grep Stalled again | tail -n 1); tail -n 4 again)");
  EXPECT_THAT(out, Not(HasSubstr("No alarm yet")));
  EXPECT_THAT(out, Not(HasSubstr("Withdrawn")));
}

TEST_F(Stall, IsWithdrawnWhenTheJobMovesWithoutPrinting) {
  EXPECT_THAT(run(R"(
    sample_job live-stall 4
    touch stall; eventually has_metric 'whichrank_stalled 1'
    echo "$jobs/stall" >next; mv next source; eventually has_metric 'whichrank_stalled 0'; metrics)"),
              ContainsRegex("whichrank_pause_seconds_total [1-9]"));
}

TEST_F(Stall, ThatEndsWithTheJobLeavesNoDiagnosis) {
  EXPECT_THAT(run(R"(
    sample_job live-stall 4 --termination-log end
    touch stall; eventually has_metric 'whichrank_stalled 1'
    kill $job; stop; tail -n 1 out; cat end)"),
              "Withdrawn: the job went on.\nNo failure in this pod's output.\n");
}

TEST_F(Stall, IsNotLookedForDuringStartUp) {
  run(R"(
    touch stall
    export TORCH_NCCL_DEBUG_INFO_PIPE_FILE=$PWD/pipes/rank_ TORCH_FR_DUMP_TEMP_FILE=$PWD/trace_
    serve_ras "$jobs/stall/input/ras.txt"; start --log job.log --ras after-silence
    python3 "$tests/sidecar/replay_job.py" "$jobs/live-stall" 4 >>job.log &
    for i in {1..6}; do echo "Loading checkpoint shards: ${i}0%|#  | $i/10 [00:01<00:02,  2.10it/s]" >>job.log; sleep 0.3; done
    sleep 4
    has_metric 'whichrank_evidence_requests_total{kind="dump"} 0'
    has_metric 'whichrank_evidence_requests_total{kind="ras"} 0')");
}

TEST_F(Stall, AsksRasOnlyIfAllowedAndThenOnceAtTheAlarm) {
  const std::string out = run(R"sh(
    serve_ras "$jobs/stall/input/ras.txt"
    watch_job stall 4 --alarm-seconds 12 --ras after-silence; allowed_port=$port
    mv said said.allowed; start --log job.log --alarm-seconds 1 >default
    touch stall; port=$allowed_port eventually has_metric 'whichrank_stalled 1'
    echo "in a pause: $(grep -c status heard)"
    port=$allowed_port eventually has_metric 'whichrank_stall_alarm 1'
    eventually grep -q status heard; eventually has_metric 'whichrank_stall_alarm 1'; sleep 3
    has_metric 'whichrank_evidence_requests_total{kind="ras"} 0'
    echo "in all: $(grep -c status heard)")sh");
  EXPECT_EQ(out, "in a pause: 0\nin all: 1\n");
}

TEST_F(Stall, IsFoundByASidecarOfAnotherUser) {
  if (::geteuid() != 0) GTEST_SKIP() << "this test needs root";
  EXPECT_THAT(run(R"sh(
    chmod 777 .; umask 022; cp "$(command -v whichrank-sidecar)" .; PATH=$PWD:$PATH
    as=(setpriv --reuid 65532 --regid 65532 --clear-groups)
    sample_job live-stall 4; touch stall; eventually test -s out; cat out)sh"),
              HasSubstr("CollectiveStalled: Rank 1 "));
}

TEST_F(Stall, IsStillFoundAfterAQuotedCrashHasBeenWithdrawn) {
  const std::string out = run(R"sh(
    sample_job live-stall 4 --log sandbox.log
    echo 'Fatal Python error: Segmentation fault' >sandbox.log
    eventually grep -q Withdrawn out
    touch stall; eventually grep -q CollectiveStalled out; cat out)sh");
  EXPECT_THAT(out, testing::ContainsRegex("ProcessCrashed.*Withdrawn.*CollectiveStalled: Rank 1 "));
}

TEST_F(Stall, KeepsItsVerdictWhenTheJobIsStopped) {
  const std::string out = run(R"sh(
    watch_job live-stall 4 --alarm-seconds 1 --log launcher.log --termination-log end
    touch stall; eventually has_metric 'whichrank_stall_alarm 1'
    echo 'W0101 10:00:00.000000 1 api.py:719] Received 15 death signal, shutting down workers' >launcher.log
    kill "$job"; stop; cat end)sh");
  EXPECT_THAT(out, HasSubstr("CollectiveStalled. Rank 1 "));
}

}  // namespace
}  // namespace whichrank::sidecar
