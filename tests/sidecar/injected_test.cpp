// The real program, with a stand-in for the operator.

#include "tests/sidecar/counted_rank.h"
#include "tests/sidecar/program.h"

namespace whichrank::sidecar {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using Injected = Sidecar;

TEST_F(Injected, PrintsAndExportsItsPodsViewOfATimeout) {
  const std::string out = run(R"(
    serve_operator; start --log "$timeout" --termination-log end >out
    eventually has_metric 'whichrank_diagnosis{owner="unknown",reason="CollectiveTimeout"} 1'
    eventually test -s out; eventually has_reported CollectiveTimeout
    stop; has_reported '"last":true'; cat out end)");
  EXPECT_THAT(out, testing::StartsWith("CollectiveTimeout: "));
  EXPECT_THAT(out, testing::ContainsRegex("In this pod: CollectiveTimeout. [^\n]*\n\\{"));
  EXPECT_THAT(out, Not(HasSubstr("Withdrawn")));
}

TEST_F(Injected, TakesAnErrorForAFailureOnlyWhenTheOperatorSaysThatTheJobHasFailed) {
  scratch.write("job.log", "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n");
  const std::string out = run(R"sh(
    serve_operator; start --log job.log >out
    eventually has_reported 'out of memory'; sleep 4; echo "before: $(cat out)."
    reply_with '"job_failed": true'; eventually test -s out
    reply_with '"epoch": {"id": 5, "age": 0}'; eventually grep -q Withdrawn out
    eventually has_reported '"epoch":5'; stop; cat out)sh");
  EXPECT_THAT(out, testing::ContainsRegex("before: \\.\n[A-Za-z]*OutOfMemory: .*Withdrawn[^\n]*\n$"));
}

TEST_F(Injected, SamplesWhenToldThoughItsPodPrintsNothingAndFollowsTheOperatorsAlarm) {
  const std::string out = run(R"sh(
    serve_operator; touch stall
    export TORCH_NCCL_DEBUG_INFO_PIPE_FILE=$PWD/pipes/rank_ TORCH_FR_DUMP_TEMP_FILE=$PWD/trace_
    start --log job.log >out
    python3 "$tests/sidecar/replay_job.py" "$jobs/live-stall" 4 >job.log &
    eventually test -p pipes/rank_3.pipe; sleep 2
    has_metric 'whichrank_evidence_requests_total{kind="dump"} 0'
    reply_with '"job": {"sample": true}'
    eventually grep -q 'No alarm yet' out; eventually has_reported '"held":[0-9]'
    has_metric 'whichrank_stall_alarm 0'
    reply_with '"job": {"sample": true, "stalled": true, "alarm": true}'
    eventually has_metric 'whichrank_stall_alarm 1'
    reply_with '"job": {"sample": false, "printed": 0, "longest_pause": 280}'
    eventually grep -q Withdrawn out; eventually has_reported '"longest_pause":280'
    metrics; cat out)sh");
  EXPECT_THAT(out, HasSubstr("CollectiveStalled: Rank 1 has not entered ALLREDUCE #4"));
  EXPECT_THAT(out, HasSubstr("whichrank_stalled 0\n"));
  EXPECT_THAT(out, HasSubstr("whichrank_stalls_total 1\n"));
  EXPECT_THAT(out, HasSubstr("whichrank_longest_pause_seconds 280\n"));
}

// Opening a pipe that nobody writes to blocks, as on a mount that hangs.
TEST_F(Injected, ReportsItsCountersAndEndsWhileAnotherSourceHangs) {
  test::CountedRank rank(scratch.path(), 0, 2);
  rank.call_nccl();
  const std::string out = run(R"sh(
    serve_operator; mkfifo report.json
    start --counters . --preflight-report report.json --stop-within 0 --termination-log end
    has_three() { (($(grep -sc '"overdue":true' reports) >= 3)); }
    eventually has_three 2>/dev/null; stop; grep -c '"sees_output":true' reports || head -n 1 end)sh");
  EXPECT_EQ(out, "0\nThe pod's output could not be read.\n");
}

}  // namespace
}  // namespace whichrank::sidecar
