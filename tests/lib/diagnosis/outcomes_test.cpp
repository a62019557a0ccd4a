// How a run ended: finished, died in teardown, restarted, stopped, or still waiting.

#include <fmt/core.h>

#include "lib/base/text.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

const std::string kStoreLost =
    "[rank1]:[W101 10:00:00.0 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=9)\n";
const std::string kTimeLimit =
    "slurmstepd: error: *** JOB 4 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***\n";
const std::string kGaveUp = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n";

std::string exit_of(int launcher_pid) {
  return fmt::format("E0101 10:00:00.000000 {} api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 9)\n",
                     launcher_pid);
}

std::string labelled(int task, const std::string& lines) {
  std::string out;
  for (const std::string& line : split(lines, '\n')) out += fmt::format("{}: {}\n", task, line);
  return out;
}

Verdict live(const std::string& log) {
  const Digest digest = digest_of("w", log);
  return diagnosis::judge(catalogue(), {&digest, 1});
}

TEST(Finished, TheStoreMayCloseUnderOtherPods) {
  EXPECT_FALSE(diagnose({{"w-0.log", steps(3) + "Training completed\n"}, {"w-1.log", kStoreLost}}).failed());
  EXPECT_EQ(diagnose({{"w-0.log", steps(3)}, {"w-1.log", kStoreLost}}).reason, "PeerLost");
}

TEST(Finished, AndThenDiedIsSaidSo) {
  const std::string crash = "Segmentation fault (core dumped)\n";
  EXPECT_THAT(diagnose_log(steps(3) + "Training completed\n" + crash).summary, HasSubstr("its work was done"));
  EXPECT_THAT(diagnose_log(steps(3) + crash).summary, Not(HasSubstr("its work was done")));
}

TEST(Finished, AloneIsLeavingEarly) {
  const Verdict verdict = diagnose(
      {{"w-0.log", lost_peer_of(0)}, {"w-1.log", steps(3) + "Training finished\n"}, {"w-2.log", lost_peer_of(2)}});
  EXPECT_THAT(verdict.summary, HasSubstr("rank 1 (pod w-1) had finished early"));
  EXPECT_EQ(verdict.causes[0].id, "rank-divergence");
}

TEST(Finished, AHelperStepMayFailBeforeTheJob) {
  const std::string failed_step = "srun: error: n1: task 0: Exited with exit code 1\n";
  EXPECT_FALSE(diagnose_log(failed_step + labelled(0, steps(8))).failed());
  EXPECT_TRUE(diagnose_log(labelled(0, steps(8)) + failed_step).failed());
}

TEST(Finished, AScriptsStatusOutweighsNoTraceback) {
  EXPECT_FALSE(diagnose_log("cannot write core: No space left on device\nSuccessfully completed.\n").failed());
  EXPECT_TRUE(diagnose_log(traceback("", "a.py", "KeyError: 'x'") + "Successfully completed.\n").failed());
}

TEST(Outlived, AChildsCrashIsANoteOnceTheJobHasGoneOnForLong) {
  const std::string crash = "sh: line 1: 44 Segmentation fault (core dumped) ./a.out\n";
  EXPECT_FALSE(diagnose_log(crash + steps(6)).failed());
  EXPECT_TRUE(diagnose_log(crash + steps(3)).failed());
  EXPECT_EQ(diagnose_log(crash + steps(6) + exit_of(1) + kGaveUp).reason, "ProcessCrashed");
}

TEST(Outlived, ByABenchmarksResultsButNotByAListOfProcesses) {
  const std::string killed =
      "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.\n";
  EXPECT_FALSE(diagnose_log(killed + "1024  3.45\n").failed());
  EXPECT_EQ(diagnose_log(killed + "PID  MEM(GB)  COMMAND\n77  50.25  ray::Worker.step\n").reason, "HostOutOfMemory");
}

TEST(Outlived, NotByOutputThatWasFlushedAtExit) {
  EXPECT_TRUE(
      diagnose_log(traceback("[rank0]: ", "a.py", "KeyError: 'x'") + steps(50) + "Training completed\n").failed());
}

TEST(Outlived, NotByTheStepsInAnotherFile) {
  diagnosis::Digester digester(catalogue(), "job", {.whole_files = true});
  for (const auto& [name, text] : Files{{"job.err", timeout_of(0)}, {"job.out", steps(50)}}) {
    const std::size_t stream = digester.open(name);
    digester.feed(stream, text);
    digester.close(stream);
  }
  EXPECT_EQ(diagnosis::judge(catalogue(), digester.digests()).reason, "CollectiveTimeout");
}

class Restarted : public testing::Test {
 protected:
  // Only the first pod prints steps.
  Files files_{{"w-0.log", steps(3) + timeout_of(0) + exit_of(1) + steps(6)},
               {"w-1.log", traceback("[rank1]: ", "a.py", "KeyError: 'x'") + exit_of(1)},
               {"w-2.log", timeout_of(2) + exit_of(1)}};
};

TEST_F(Restarted, AndTrainedOnIsNoFailure) {
  const Verdict verdict = diagnose(files_);
  EXPECT_FALSE(verdict.failed()) << verdict.summary;
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("restarted by its launcher")));
}

TEST_F(Restarted, AndFailedAgainInAQuietPodKeepsTheFirstCulprit) {
  files_["w-2.log"] += timeout_of(2);
  EXPECT_THAT(guilty_ranks(diagnose(files_)), ElementsAre(1));
}

TEST_F(Restarted, ExceptWhereALauncherGaveUpIsAFailure) {
  files_["w-1.log"] += kGaveUp;
  const Verdict verdict = diagnose(files_);
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(1));
  EXPECT_EQ(verdict.waiting_ranks, "0, 2");
}

TEST(TwoLaunchers, InOneFileAreNoRestart) {
  const auto raises = [](int rank) { return traceback(fmt::format("[rank{}]: ", rank), "a.py", "KeyError: 'x'"); };
  const Verdict verdict = diagnose_log(raises(1) + exit_of(100) + raises(0) + exit_of(200));
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_EQ(verdict.failing.text(), "0, 1");
}

TEST(Stopped, ATimeLimitYieldsToTheHangBeforeIt) {
  EXPECT_EQ(diagnose_log(labelled(1, steps(2) + timeout_of(1)) + labelled(0, kTimeLimit)).reason, "CollectiveTimeout");
  const Verdict healthy = diagnose_log(steps(9) + kTimeLimit);
  EXPECT_EQ(healthy.summary, "The job was cancelled by Slurm (TIME LIMIT).");
  EXPECT_THAT(healthy.next, HasSubstr("--time"));
}

TEST(Stopped, AHangKeepsTheCulpritOfItsDumps) {
  const Files hung = recording("jobs/live-stall");
  const auto stopped_by = [&](const std::string& line) {
    Files files = hung;
    for (auto& [name, content] : files) content += name.ends_with(".log") ? line : "";
    return diagnose(files);
  };
  const std::string signal = "Received 15 death signal, shutting down workers\n";
  for (const std::string& stop : {"2027-01-01T00:00:00Z " + signal, kTimeLimit}) {
    EXPECT_EQ(gist(stopped_by(stop)), gist(diagnose(hung))) << stop;
  }
  // Dumps that the signal itself may have caused show no hang.
  EXPECT_EQ(stopped_by("2026-01-01T00:00:00Z " + signal).reason, "ProcessKilled");

  std::vector<PodState> deleted;
  deleted.reserve(4);
  for (int pod = 0; pod < 4; ++pod)
    deleted.push_back({.pod = fmt::format("trainer-{}", pod), .outcome = PodOutcome::deleted});
  EXPECT_EQ(gist(diagnose(hung, deleted)), gist(diagnose(hung)));
}

TEST(Slurm, SaysHowATaskEnded) {
  const auto ended = [](const std::string& how) { return "srun: error: n2: task 5: " + how + "\n"; };
  const Verdict crash = diagnose_log(ended("Segmentation fault (core dumped)") + ended("Terminated"));
  EXPECT_EQ(crash.summary, "Slurm reported the end of task 5 on n2 (Segmentation fault).");
  EXPECT_THAT(crash.culprits, IsEmpty());
  EXPECT_EQ(diagnose_log(lost_peer_of(1) + ended("Killed")).reason, "ProcessKilled");
  EXPECT_EQ(diagnose_log(timeout_of(1) + ended("Aborted")).reason, "CollectiveTimeout");
  // It kills the rest once one task has failed.
  EXPECT_EQ(diagnose_log(lost_peer_of(1) + ended("Exited with exit code 1") + ended("Killed")).reason, "PeerLost");
}

TEST(Slurm, ItsNameHidesNoFailureInTheSameLine) {
  EXPECT_EQ(diagnose_log("slurmstepd: error: write: No space left on device\n").reason, "ApplicationError");
  EXPECT_THAT(diagnose_log("srun: error: the moon is full\n").summary, HasSubstr("the moon is full"));
  EXPECT_FALSE(diagnose_log("srun: error: the moon is full\n" + steps(2)).failed());
}

TEST(Mpi, AFailedStartYieldsToItsCause) {
  const std::string failed =
      "*** An error occurred in MPI_Init\nmpirun: 1 or more processes exited with non-zero status\n";
  EXPECT_EQ(diagnose_log(failed).reason, "RendezvousFailed");
  EXPECT_EQ(diagnose_log("UCX  ERROR ibv_create_cq(cqe=8) failed\n" + failed).reason, "RdmaSetupFailed");
}

TEST(Mpi, PrrteGivesTheSignalOnTheLineAfterTheRank) {
  const std::string noticed = "prterun noticed that process rank 5 with PID 70 on node n2 exited on\n";
  const Verdict killed = diagnose_log(noticed + "signal 9 (Killed).\n");
  EXPECT_EQ(killed.reason, "ProcessKilled");
  EXPECT_THAT(guilty_ranks(killed), ElementsAre(5));
  EXPECT_EQ(diagnose_log(noticed + "signal 11 (Segmentation fault).\n").reason, "ProcessCrashed");
}

TEST(Mpi, HydraKillsTheRanksThatDidNotCrash) {
  EXPECT_EQ(diagnose_log("=   KILLED BY SIGNAL: 9 (Killed)\n=   KILLED BY SIGNAL: 11 (Segmentation fault)\n").reason,
            "ProcessCrashed");
}

TEST(Mpi, PalsNamesTheRankThatCrashedAndNotThoseThatItStopped) {
  EXPECT_THAT(guilty_ranks(diagnose_log("n3: rank 9 died from signal 11\nn1: rank 0 died from signal 15\n")),
              ElementsAre(9));
}

TEST(NativeCheck, IsQuotedHoweverLongItsStack) {
  std::string log = "(raylet) [2025-01-01 10:00:00,000 C 7 7] pool.cc:9:  Check failed: idle <= running\n";
  for (int frame = 0; frame < 40; ++frame) log += "raylet(+0x10) [0x10] ray::Pool::Trim()\n";
  EXPECT_THAT(diagnose_log(log).summary, HasSubstr("Check failed: idle <= running"));
}

TEST(StillWaiting, IsAFailureOnlyWhereAFileEndsInIt) {
  const std::string retry =
      "[W socket.cpp:601] [c10d] The client socket has failed to connect to [head]:29500 (errno: 113 - No route to "
      "host).\n";
  EXPECT_EQ(diagnose_log(retry + retry).summary,
            "A process tried to reach the rendezvous at head (No route to host); the output ends there.");
  EXPECT_EQ(diagnose_log(retry + kTimeLimit).reason, "RendezvousFailed");
  EXPECT_FALSE(diagnose_log(retry + steps(2)).failed());
  EXPECT_FALSE(diagnose({{"w-0.log", steps(9)}, {"w-1.log", retry}}).failed());
  EXPECT_FALSE(live(retry + retry).failed());
  EXPECT_FALSE(diagnose({{"w.log", retry}}, {{.pod = "w", .outcome = PodOutcome::running}}).failed());
}

TEST(FatalLastLine, IsQuotedOnlyWhereAFileEndsInIt) {
  const std::string fatal = "solver: FATAL mesh has 3 inverted cells\n";
  const Verdict verdict = diagnose_log(steps(2) + fatal);
  EXPECT_EQ(verdict.reason, "Unrecognized");
  EXPECT_THAT(verdict.summary, HasSubstr("mesh has 3 inverted cells"));
  EXPECT_FALSE(diagnose_log(fatal + steps(2)).failed());
  EXPECT_FALSE(live(steps(2) + fatal).failed());
}

TEST(Quoted, ErrorsInSettingsAndScriptsAreNoFailure) {
  for (const char* line :
       {"retry_on: ['CUDA out of memory', 'NCCL error']\n", "  - uncorrectable ECC error\n",
        "    if \"CUDA out of memory\" in str(error):\n", "+ grep -q 'Segmentation fault' run.log\n"}) {
    EXPECT_FALSE(diagnose_log(line).failed()) << line;
  }
  EXPECT_TRUE(diagnose_log("RuntimeError: Worker failed with error 'CUDA out of memory.'\n").failed());
}

TEST(Quoted, NcclsLastErrorMayBeLeftFromStartUp) {
  const std::string failure =
      "ncclSystemError: System call failed.\nLast error:\nNET/OFI OFI fi_getinfo() call failed\n";
  EXPECT_EQ(diagnose_log(failure).reason, "TransportUnavailable");
  EXPECT_EQ(diagnose_log(steps(3) + failure).reason, "Unrecognized");
}

}  // namespace
}  // namespace whichrank::test
