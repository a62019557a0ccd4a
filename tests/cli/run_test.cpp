#include <gmock/gmock.h>

#include "lib/base/text.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank {
namespace {

using test::Outcome;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class RunCommand : public ::testing::Test {
 protected:
  // `await TEXT` waits for the text in the file `said`, and `rank RANK SIZE CULPRIT` is a silent job's.
  Outcome shell(const std::string& script) const {
    return test::shell("cd " + folder.path() + "; run='whichrank run --preflight=off'; job=" +
                       test::source_path("tests/support/silent_rank.py") + R"(
      await() { for _ in {1..300}; do grep -qs "$1" said && return; sleep 0.2; done; }
      printf '%s\n' 'trap "kill \$all" TERM' 'for r in $1; do RANK=$r /usr/bin/python3 '$job' $r $2 $3 & all="$all $!"; done; wait' >ranks
      )" + script);
  }

  test::Scratch folder;
};

TEST_F(RunCommand, KeepsTheCommandsInputOutputAndExitCode) {
  const Outcome outcome = shell("printf 'a\\0\\377' | $run -- sh -c 'od -An -c; echo $0 >&2; exit 7' --help");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(outcome.out, "   a  \\0 377\n");
  EXPECT_EQ(outcome.err, "--help\n");
  EXPECT_EQ(shell("$run -- seq 500000 | cmp - <(seq 500000)").status, 0);
  EXPECT_EQ(shell("$run -- yes | head -1; exit ${PIPESTATUS[0]}").status, 141);
  EXPECT_EQ(shell("$run -- no-such-program").status, 127);
}

TEST_F(RunCommand, KeepsItsTerminal) {
  EXPECT_EQ(
      shell(
          R"(script -qec "stty cols 99; $run -- sh -c 'test -t 0 -a -t 1 -a -t 2 && stty size <&1'" /dev/null </dev/null)")
          .out,
      "0 99\r\n");
}

TEST_F(RunCommand, PassesOnSignals) {
  const Outcome outcome = shell(R"(
    $run -- sh -c 'trap "echo saving" USR1; echo ready; while :; do sleep 0.1; done' >said &
    await ready; kill -USR1 $!; await saving; kill $!; wait $!; echo $?; cat said)");
  EXPECT_EQ(outcome.out, "143\nready\nsaving\n");
}

TEST_F(RunCommand, ChecksTheNodeFirstAndSaysWhyTheJobFailed) {
  const Outcome outcome = shell("whichrank run --preflight=observe -- sh -c 'cat " +
                                test::source_path("tests/recordings/jobs/stall/input/") + "*.log; exit 1' >/dev/null");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ContainsRegex("Preflight: .*whichrank: CollectiveTimeout"));
}

TEST_F(RunCommand, NamesASilentJobsStuckLineAndTopShowsIt) {
  const Outcome outcome = shell(R"(
    $run --alarm-seconds 2 -- sh ranks '0 1 2' 3 1 2>said &
    await Stacks; whichrank top; kill $!; wait; cat said >&2)");
  EXPECT_THAT(outcome.err, ContainsRegex("Rank 1 is in load_batch .silent_rank.py:[0-9]+., reading a pipe; 2 ranks "
                                         "wait in ALLREDUCE #21. .*No alarm yet.*stood still"));
  EXPECT_THAT(outcome.out,
              ContainsRegex("0  wXw\n\nX stuck +rank 1: in load_batch.*\nw waiting ranks 0, 2: in all_reduce"));
}

TEST_F(RunCommand, SaysNothingOfItsHealthyTwin) {
  const Outcome outcome = shell("$run --alarm-seconds 1 -- sh ranks '0 1 2' 3 -1");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, Not(HasSubstr("stood still")));
}

TEST_F(RunCommand, TasksOfASlurmStepJoinThroughAFolderAndOneSpeaks) {
  const Outcome outcome = shell(R"(
    export SLURM_STEP_NUM_TASKS=2 SLURM_SUBMIT_DIR=$PWD SLURM_JOB_ID=42 SLURM_STEP_ID=0
    for ranks in '0 1' '2 3'; do $run -- sh ranks "$ranks" 4 3 2>>said & done
    await '3 ranks wait\|Rank 3'; sleep 2; whichrank top .whichrank/42.0; kill $(jobs -p); wait; grep -c 'Rank 3 (node .*load_batch' said)");
  EXPECT_THAT(outcome.out, ContainsRegex("wwwX.*\n1\n$"));
}

TEST_F(RunCommand, LeavesTheUsersProfilerInPlace) {
  EXPECT_EQ(shell("NCCL_PROFILER_PLUGIN=mine $run -- printenv NCCL_PROFILER_PLUGIN").out, "mine\n");
}

}  // namespace
}  // namespace whichrank
