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

TEST_F(RunCommand, ACommandThatMakesItsOwnProcessGroupCanReadTheTerminal) {
  const Outcome outcome = shell(R"(
    echo "$run -- timeout 60 sed 's/typed/read/; q'" >typing
    { until grep -qs started said; do sleep 0.1; done; echo typed; await read; } |
      script -qefc 'echo started; bash -m typing; true' said >/dev/null; cat said)");
  EXPECT_THAT(outcome.out, HasSubstr("\nread"));
}

TEST_F(RunCommand, ASignalArrivesOnceWhicheverWayTheJobIsFound) {
  for (const std::string sender : {"pkill -s $! -f", "pkill -s $! --newest -f", "pkill -s $! --oldest -f", "each"}) {
    const Outcome outcome = shell(R"(
      each() { pgrep -s $! -f "$1" | xargs -n1 kill; }
      rm -f said; setsid $run -- sh -c 'trap "echo got" TERM; trap exit USR1; echo ready; while :; do sleep 0.02; done' >said &
      await ready; )" + sender + " 'echo got'; await got; kill -USR1 $!; wait; cat said");
    EXPECT_EQ(outcome.out, "ready\ngot\n") << sender;
  }
}

TEST_F(RunCommand, ARequestToEndArrivesEvenIfWeAreKilledJustAfter) {
  const Outcome outcome = shell(R"(
    $run -- sh -c 'trap "echo got; exit" TERM; echo ready; for _ in $(seq 900); do sleep 0.1; done' >said &
    await ready; kill $!; while grep -q 'ShdPnd.*4000' /proc/$!/status; do sleep 0.01; done
    sleep 0.1; kill -KILL $!; await got; cat said)");
  EXPECT_EQ(outcome.out, "ready\ngot\n");
}

TEST_F(RunCommand, AHangAfterARestartIsNamedHoweverSoonItComes) {
  const Outcome outcome = shell(R"sh(
    echo 'E0101 10:00:00.0 1 api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 77) of binary: python' >error
    restart='cat ../error; until grep -qs \"failed\" events; do sleep 0.2; done; sleep 3; exec bash ../ranks "0 1 2" 3 1'
    for step in 0 0.03 0.25; do
      (mkdir $step; cd $step; STEP_SECONDS=$step $run --events events -- sh -c "$restart" >said 2>&1 &
       await load_batch; kill $!; wait) &
    done
    wait)sh");
  for (const std::string step : {"0", "0.03", "0.25"}) {
    const std::string said = shell("cd " + step + "; cat said; jq -r .state events").out;
    EXPECT_THAT(said, HasSubstr("CollectiveStalled: Rank 1 is in load_batch")) << step << outcome.err;
    EXPECT_THAT(said, ContainsRegex("\nfailed\n.*paused\n")) << step;
  }
}

TEST_F(RunCommand, ARecordingTellsWhetherTheJobStoodStillWhenItWasStopped) {
  const Outcome hung = shell(R"sh(
    $run --record hung -- bash ranks '0 1 2' 3 1 2>said &
    await load_batch; sleep 1; kill $!; wait; whichrank diagnose hung)sh");
  EXPECT_EQ(hung.status, 2);
  EXPECT_THAT(hung.out, ContainsRegex("told to stop while it stood still: Rank 1 is in load_batch"));

  // This job hangs only once it has been told to stop, as its ranks do when one of them saves a checkpoint.
  const Outcome moving = shell(R"sh(
    rm said; export STEP_SECONDS=0.25
    $run --record moving --events events -- bash -c 'trap "" TERM; bash ranks "0 1 2" 3 1 & echo started >&2
                                     until grep -qs load_batch events; do sleep 0.2; done; pkill -KILL -P $!; exit 143' 2>said &
    await started; kill $!; wait; whichrank diagnose moving)sh");
  EXPECT_EQ(moving.status, 0);
  EXPECT_EQ(moving.out, "No failure found. The job was told to stop.\n");
}

TEST_F(RunCommand, AStopAfterAFailureLeavesItsVerdict) {
  const Outcome outcome = shell(R"sh(
    printf '[rank0]: %s\n' 'Traceback (most recent call last):' '  File "t.py", line 3, in main' \
      'RuntimeError: [gloo/transport/tcp/pair.cc:545] Read error [127.0.0.1]:1724: Connection reset by peer' >error
    echo 'E0101 10:00:00.0 1 api.py:869] failed (exitcode: -9) local_rank: 1 (pid: 77) of binary: python' >>error
    $run -- sh -c 'cat error; exec sleep 60' >said 2>&1 &
    await ProcessKilled; kill $!; wait; grep '^whichrank: ' said | tail -1)sh");
  EXPECT_THAT(outcome.out, testing::StartsWith("whichrank: ProcessKilled"));
}

TEST_F(RunCommand, AnUncaughtExceptionIsNamedThoughTheJobIsThenStopped) {
  const Outcome outcome = shell(R"sh(
    printf '[rank1]: %s\n' 'Traceback (most recent call last):' '  File "t.py", line 3, in main' 'KeyError: 1' >error
    $run -- sh -c 'cat error; exec sleep 60' >said 2>&1 &
    await KeyError; sleep 3; kill $!; wait; cat said)sh");
  EXPECT_THAT(outcome.out, HasSubstr("whichrank: ApplicationError: Rank 1 raised KeyError"));
}

TEST_F(RunCommand, AVerdictNeverOverwritesTheJobsLog) {
  const std::string failure = "cat " + test::source_path("tests/recordings/jobs/stall/input/") + "*.log";
  const Outcome outcome = shell("$run -- sh -c '" + failure + " >>log; exit 1' >log 2>&1; " + failure +
                                " >all; cmp -n $(wc -c <all) all log && grep -c ^whichrank log");
  EXPECT_EQ(outcome.out, "1\n");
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
    await Stacks
    # With no argument, top shows the newest run, which for a while may be another test's.
    for _ in {1..600}; do whichrank top >shown; grep -q 'X stuck' shown && break; sleep 0.2; done
    cat shown; kill $!; wait; cat said >&2)");
  EXPECT_THAT(outcome.err, ContainsRegex("Rank 1 is in load_batch .silent_rank.py:[0-9]+., reading a pipe; 2 ranks "
                                         "wait in ALLREDUCE #21. .*No alarm yet.*stood still"));
  EXPECT_THAT(outcome.out,
              ContainsRegex("0  wXw\n\nX stuck +rank 1: in load_batch.*\nw waiting ranks 0, 2: in all_reduce"));
}

// Its steps are long, so that waiting for a core on a busy machine makes no rank a straggler.
TEST_F(RunCommand, SaysNothingOfItsHealthyTwin) {
  const Outcome outcome = shell(R"(
    MEET=. STEP_SECONDS=0.5 STEPS=30 $run --alarm-seconds 1 --folder f --events events -- sh ranks '0 1 2' 3 -1 &
    until whichrank top f 2>&1 | grep -q 'moving  *ranks 0-2'; do kill -0 $! || exit 9; sleep 0.2; done; wait $! || exit
    jq -r 'select(.state != "unknown") | [.state, .source, .verdict.reason, .slowdown.reason] | join(" ")' events | uniq)");
  EXPECT_EQ(outcome.status, 0) << "9 means that its ranks were never seen to move";
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, ContainsRegex("^moving counters  \nended [a-z]+  \n$"));
}

TEST_F(RunCommand, AHangThatEndsInTheWatchdogsTimeoutKeepsItsCulpritWhoeverPrints) {
  const std::string timeout = "grep -h 'Watchdog caught' " + test::source_path("tests/recordings/jobs/stall/input/") +
                              "trainer-0.log | cut -d' ' -f2-";
  const std::string member = R"(
    member() { $run --folder f --alarm-seconds 2 -- bash -c "sh ranks '$1' 3 1 & until [ -e $2 ]; do sleep 0.1; done
      $3; kill \$!; exit $4" >/dev/null 2>>said; }
    timeout=")" + timeout + "\"\n";
  for (const std::string start : {"member '0 1 2' end \"$timeout\" 1 &",
                                  "member '' leave true 0 & until [ -e f/leader.1 ]; do sleep 0.1; done;"
                                  "member '0 1 2' end \"$timeout\" 1 &"}) {
    const Outcome outcome = shell("rm -rf f end leave said;" + member + start +
                                  R"(await 'stood still'; touch leave; sleep 1; touch end; wait
                                     grep -c 'stood still for' said; grep ^whichrank said | tail -1)");
    EXPECT_THAT(outcome.out, ContainsRegex("^1\nwhichrank: CollectiveTimeout: Rank 1 .*load_batch .silent_rank.py"));
  }
}

TEST_F(RunCommand, ANodeThatDiesWholeIsNamedAndRaisesAnAlarmWhetherItLedOrNot) {
  for (const std::string dead : {"first", "second"}) {
    const Outcome outcome = shell("rm -rf f said rank.*; dead=" + dead + R"(
      member() { MEET=. setsid $run --folder f --alarm-seconds 8 --record r --events events -- sh ranks "$2" 4 3 2>>said &
        declare -g $1=$!; }
      # The node that dies has rank 3, which is the one that does not reach call 21.
      if [ $dead = first ]; then one='2 3' other='0 1'; else one='0 1' other='2 3'; fi
      member first "$one"; until [ -e f/leader.1 ]; do sleep 0.1; done; member second "$other"
      until [ $(ls rank.* 2>/dev/null | wc -l) = 4 ]; do sleep 0.05; done; sleep 1.8; kill -KILL -- -${!dead}
      await 'stood still'; kill $first $second; wait; grep ^whichrank said
      whichrank diagnose r --events replayed >/dev/null; cmp events replayed)");
    EXPECT_EQ(outcome.status, 0) << outcome.out;
    EXPECT_THAT(outcome.out, ContainsRegex("PeerSilent: Node [^\n]*No alarm yet.*stood still")) << dead;
    EXPECT_THAT(outcome.out, Not(ContainsRegex("[Pp]od |Rank [01] is"))) << dead;
  }
}

TEST_F(RunCommand, ARecordingSurvivesAKillOfWhichrank) {
  const Outcome outcome = shell(R"(
    setsid $run --record r -- sh ranks '0 1 2' 3 1 2>said &
    await load_batch; sleep 1; kill -KILL -- -$!; wait; gzip -k r
    whichrank diagnose r.gz --no-quotes | grep -c silent_rank; whichrank diagnose r)");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("^0\nCollectiveStalled: Rank 1 is in load_batch.*The recording ends at"));
}

TEST_F(RunCommand, AFileThatCannotBeWrittenIsReportedAndHoldsUpNothing) {
  const Outcome outcome = shell("mkfifo unread; $run --record /dev/null --events unread -- sh -c 'echo ran; exit 7'");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(outcome.out, "ran\n");
  EXPECT_THAT(outcome.err, HasSubstr("cannot write /dev/null: it is not a regular file"));
  EXPECT_THAT(shell("$run --events none/e -- true").err, HasSubstr("cannot write none/e"));
}

TEST_F(RunCommand, WritesEventsToADescriptorWithoutEmptyingItsFile) {
  EXPECT_THAT(shell("echo before >log; $run --events /dev/fd/5 -- true 5>>log; cat log").out,
              ContainsRegex("^before\n.*\"schema\":1.*\"state\":\"ended\""));
}

TEST_F(RunCommand, TasksOfASlurmStepJoinThroughAFolderAndOneSpeaks) {
  const Outcome outcome = shell(R"(
    export SLURM_STEP_NUM_TASKS=2 SLURM_SUBMIT_DIR=$PWD SLURM_JOB_ID=42 SLURM_STEP_ID=0
    for ranks in '0 1' '2 3'; do $run -- sh ranks "$ranks" 4 3 2>>said & done
    await '3 ranks wait\|Rank 3'; sleep 2; whichrank top .whichrank/42.0; kill $(jobs -p); wait; grep -c 'Rank 3 (node .*load_batch' said)");
  EXPECT_THAT(outcome.out, ContainsRegex("wwwX.*\n1\n$"));
}

TEST_F(RunCommand, JudgesOutputInAFileButNotWhatWasThereBefore) {
  const std::string failure = "cat " + test::source_path("tests/recordings/jobs/stall/input/") + "*.log";
  EXPECT_THAT(shell("$run -- sh -c '" + failure + "; printf half; exit 1' >log 2>&1; cat log").out,
              HasSubstr("half\nwhichrank: CollectiveTimeout"));
  EXPECT_EQ(shell(failure + " >log; $run -- sh -c 'echo hello; exit 1' >>log").err, "");
}

TEST_F(RunCommand, FindsTheFailureAfterAFloodOfOutput) {
  const std::string job = "$run -- sh -c 'yes Traceback RuntimeError | head -c 300M; echo; cat " +
                          test::source_path("tests/recordings/jobs/stall/input/") + "*.log; exit 1'";
  EXPECT_THAT(shell(job + " | wc -c").err, HasSubstr("whichrank: CollectiveTimeout"));
  EXPECT_THAT(shell(job + " >log").err, HasSubstr("whichrank: CollectiveTimeout"));
}

TEST_F(RunCommand, ASignalThatTheJobSurvivesDoesNotHideALaterFailure) {
  const std::string ending = R"( 2>said >/dev/null & await ready; kill -HUP $!; wait; cat said)";
  const auto job = [](const std::string& last_words) {
    return "$run -- sh -c 'trap \"echo " + last_words + "; exit 1\" HUP; echo ready >&2; while :; do sleep 0.1; done'";
  };
  EXPECT_THAT(shell(job("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB") + ending).out,
              HasSubstr("whichrank: GpuOutOfMemory"));
  EXPECT_THAT(shell("rm said; " + job("RuntimeError: Connection closed by peer") + ending).out,
              Not(HasSubstr("whichrank")));
}

TEST_F(RunCommand, APreflightFaultStopsTheCommandOnlyIfAskedTo) {
  const std::string run = "WHICHRANK_REQUESTED_GPUS=64 whichrank run ";
  const Outcome observed = shell(run + "-- echo ran");
  EXPECT_EQ(observed.out, "ran\n");
  EXPECT_THAT(observed.err, HasSubstr("gpu-allocation"));
  const Outcome enforced = shell(run + "--preflight=enforce -- echo ran");
  EXPECT_EQ(enforced.status, 91);
  EXPECT_EQ(enforced.out, "");
}

TEST_F(RunCommand, MembersThatFailTogetherGiveOneVerdictAndTopSaysThatTheyEnded) {
  const Outcome outcome =
      shell(R"(
    for member in 1 2 3 4 5 6; do
      $run --folder f -- sh -c 'until [ -e go ]; do sleep 0.01; done; cat )" +
            test::source_path("tests/recordings/jobs/stall/input/") + R"(*.log; exit 1' >/dev/null 2>>said &
    done
    until [[ $(ls f/*.member | wc -l) == 6 ]]; do sleep 0.1; done 2>/dev/null
    touch go; wait; grep -c ^whichrank said; whichrank top f)");
  EXPECT_THAT(outcome.out, ContainsRegex("^1\n.*The job has ended"));
}

TEST_F(RunCommand, OnlyTheFlagLetsAJobBeIdle) {
  const std::string broadcasts = "sed s/AllReduce/Broadcast/ $job >job.py; sed -i \"s|$job|job.py|\" ranks;";
  const Outcome outcome = shell(broadcasts + R"(
    $run --workload service -- sh ranks '0 1 2' 3 0 2>server &
    $run -- sh ranks '0 1 2' 3 0 vllm serve --use_vllm /envs/vllm/bin 2>said &
    await 'Rank 0'; sleep 2; kill $(jobs -p); wait; cat said; cat server >&2)");
  EXPECT_THAT(outcome.out, HasSubstr("Rank 0 is in load_batch"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("CollectiveStalled")));
}

TEST_F(RunCommand, LeavesTheUsersProfilerInPlace) {
  EXPECT_EQ(shell("NCCL_PROFILER_PLUGIN=mine $run -- printenv NCCL_PROFILER_PLUGIN").out, "mine\n");
}

}  // namespace
}  // namespace whichrank
