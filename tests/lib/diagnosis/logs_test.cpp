// One kind of failure each, from logs alone.

#include <fmt/core.h>

#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

const std::string kSteps = "step 1 loss 3.1\nstep 2 loss 3.0\nstep 3 loss 2.9\n";

std::string retries_exceeded(const std::string& host, const std::string& peer) {
  return fmt::format(
      "{}:7:9 [0] net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer {}<4000> with error 12, opcode 0, len 0, "
      "vendor err 129\n",
      host, peer);
}

TEST(Logs, OneHostnameWithTwoAddressesExplainsAnIpcFailure) {
  const std::string failure =
      "node:10:11 [0] transport/p2p.cc:200 NCCL WARN failed to open CUDA IPC handle : 1 invalid argument\n";
  const std::string first = "node:10:10 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.1<0>\n";
  const Verdict twins = diagnose_log(first + "node:20:20 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.2<0>\n" + failure);
  EXPECT_EQ(twins.reason, "GpuIpcFailed");
  EXPECT_EQ(twins.causes[0].id, "duplicate-hostname");
  EXPECT_EQ(twins.causes[0].status, CauseStatus::confirmed);

  const Verdict two_interfaces =
      diagnose_log(first + "node:20:20 [0] NCCL INFO Bootstrap : Using eth1:10.0.1.1<0>\n" + failure);
  EXPECT_EQ(status_of(two_interfaces, "duplicate-hostname"), "possible");
}

TEST(Logs, PeerIslandsAreNoFailureButMayExplainOne) {
  const std::string islands = "CUDA IPC not possible between GPU1 and GPU6\n";
  EXPECT_FALSE(diagnose_log(islands).failed());
  const Verdict verdict =
      diagnose_log(islands + "Timed out after 61 seconds waiting for clients. 4/8 clients joined.\n");
  EXPECT_EQ(verdict.reason, "RendezvousFailed");
  EXPECT_EQ(verdict.causes[1].id, "no-p2p-path");
  EXPECT_EQ(verdict.causes[1].status, CauseStatus::possible);
}

TEST(Logs, AFlushedCompletionSuggestsAcsAndYieldsToTheErrorBeforeIt) {
  const std::string flush =
      "NET/IB : Got completion from peer 10.0.0.2<4000> with error 5, opcode 0, len 9, vendor err 249\n";
  const Verdict alone = diagnose_log(flush + timeout_of(0));
  EXPECT_EQ(alone.reason, "RdmaCompletionError");
  EXPECT_EQ(alone.causes[0].id, "acs-enabled");
  EXPECT_EQ(alone.causes[0].status, CauseStatus::possible);
  EXPECT_THAT(diagnose_log(flush + retries_exceeded("a", "10.0.0.2")).summary, HasSubstr("status 12"));
}

TEST(Logs, RocmIpcSuggestsTheInTreeDriverWithoutClaimingIt) {
  const Verdict verdict =
      diagnose_log("[1700000000.1] [mi:31   :0] rocm_ipc_md.c:79 UCX  ERROR Failed to create ipc for 0x7f00/100\n");
  EXPECT_EQ(verdict.reason, "GpuIpcFailed");
  EXPECT_EQ(verdict.causes[0].id, "amdgpu-inbox-driver");
  EXPECT_EQ(verdict.causes[0].status, CauseStatus::possible);
}

TEST(Logs, GroupLocalRanksProveNeitherMismatchNorGuilt) {
  const std::string format =
      "[E ProcessGroupNCCL.cpp:800] [Rank {}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={}, "
      "OpType={}, Timeout(ms)=9) ";
  const Verdict verdict = diagnose_log(fmt::format(fmt::runtime(format), 0, 5, "ALLREDUCE") +
                                       fmt::format(fmt::runtime(format), 0, 90, "BROADCAST") +
                                       fmt::format(fmt::runtime(format), 2, 5, "BROADCAST"));
  EXPECT_EQ(verdict.reason, "CollectiveTimeout");
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_EQ(verdict.evidence[0].count, 3);
  EXPECT_THAT(verdict.next, HasSubstr("TORCH_NCCL_TRACE_BUFFER_SIZE"));
}

TEST(Logs, SilenceCountsOnlyWhenEveryRankIsHeard) {
  Files files{{"w-0.log", timeout_of(0)},
              {"w-1.log", kSteps},
              {"w-2.log", timeout_of(2)},
              {"w-3.log", timeout_of(3)},
              {"notes.txt", "see above\n"}};
  const Verdict whole = diagnose(files);
  EXPECT_EQ(whole.summary, "Ranks 0, 2, 3 timed out in ALLREDUCE #7; rank 1 (pod w-1) alone reported nothing.");
  EXPECT_EQ(std::string(to_string(whole.certainty)) + " " + std::string(to_string(whole.owner)), "likely unknown");
  EXPECT_THAT(whole.culprit_last_lines, Contains("step 3 loss 2.9"));

  files.erase("w-2.log");
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
  EXPECT_THAT(diagnose(files).notes, Contains("The evidence lacks the output of rank 2."));
  EXPECT_THAT(diagnose_log(timeout_of(0) + timeout_of(2) + "[rank1]: An unbatched P2P op\n").culprits, IsEmpty());
}

TEST(Logs, ATimeoutInTheMiddleOfNcclsBufferedLineCounts) {
  EXPECT_EQ(diagnose_log("n1:7:9 [2] NCCL INFO NVLS multicast supp" + timeout_of(2)).waiting_ranks, "2");
}

TEST(Logs, AnEmptyLogIsAPodsOutputToo) {
  EXPECT_THAT(
      guilty_ranks(diagnose({{"w-0.log", ""}, {"w-1.log", "[rank1]: Bootstrap : no socket interface found\n"}})),
      ElementsAre(1));
  EXPECT_THAT(guilty_ranks(diagnose({{"w-0.log", ""}, {"w-1.log", timeout_of(1)}})), ElementsAre(0));
}

TEST(Logs, ASecondAttemptDoesNotClearTheCulpritOfTheFirst) {
  const std::string ended = "failed (exitcode: -6) local_rank: 0 (pid: 9)\n";
  const Verdict verdict = diagnose({{"w-0.log", timeout_of(0) + timeout_of(1)},
                                    {"w-1.log", timeout_of(2) + ended + lost_peer_of(2) + lost_peer_of(3)}});
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(3));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("restarted and failed again")));
}

TEST(Logs, TheRankBehindIsNamedAndNotTheOneThatSignalled) {
  const auto status = [](int rank) {
    return timeout_of(rank) +
           fmt::format(
               "[rank{0}]:[PG ID 0 PG GUID 0(default_pg) Rank {0}]  failure detected by watchdog at work "
               "sequence id: 7 PG status: last enqueued work: 7, last completed work: 6\n",
               rank);
  };
  const Verdict verdict =
      diagnose_log(status(0) + status(5) +
                   "[rank3]:[PG ID 0 PG GUID 0(default_pg) Rank 3] Received a dump signal due to a collective timeout "
                   "from  rank 5 and we will try. Last enqueued NCCL work: 6, last completed NCCL work: 6.\n");
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(3));
}

TEST(Logs, NumbersThatOnlyLookLikeCulpritsAreNotBlamed) {
  for (const std::string log : {
           "[default3]:RuntimeError: CUDA error: device-side assert triggered\n",
           "[E ProcessGroupNCCL.cpp:9] [PG 4 Rank 1] terminated with exception: CUDA error: uncorrectable ECC error\n",
           "Root Cause (first observed failure):\n  rank      : 4 (local_rank: 0)\n  exitcode  : -6 (pid: 9)\n",
           "[launch.py:325:sigkill_handler] ['python', 'a.py', '--local_rank=7'] exits with return code = -9\n",
           "ValueError: Caught ValueError in DataLoader worker process 3.\n",
       }) {
    const Verdict verdict = diagnose_log(log);
    EXPECT_TRUE(verdict.failed()) << log;
    EXPECT_THAT(verdict.culprits, IsEmpty()) << log;
  }
}

TEST(Logs, ALocalRankIsTranslatedWhenTheLauncherGivesItsBase) {
  EXPECT_THAT(
      guilty_ranks(diagnose_log(
          "[default1]:[rank9]:[W] An unbatched P2P op\n[default3]:torch.OutOfMemoryError: CUDA out of memory.\n")),
      ElementsAre(11));
  EXPECT_THAT(guilty_ranks(diagnose_log(
                  "[rank1]:[rank9]:[W] An unbatched P2P op\n[rank3]:torch.OutOfMemoryError: CUDA out of memory.\n")),
              ElementsAre(11));
}

TEST(Logs, CauseComesBeforeEffectWhoeverPrintedFirst) {
  const Verdict verdict = diagnose_log(lost_peer_of(0) + "[rank0]: ValueError: while cleaning up\n" + timeout_of(1) +
                                       "  rank      : 2 (local_rank: 2)\n  exitcode  : -9 (pid: 9)\n");
  EXPECT_EQ(verdict.summary, "Rank 2 was killed by SIGKILL; ranks 0, 1 waited in vain.");
}

TEST(Logs, WhatTheLauncherKilledIsAVictim) {
  const Verdict verdict = diagnose_log(
      "[rank0]: KeyError: 'x'\nSending process 9 closing signal SIGTERM\n"
      "  rank      : 1 (local_rank: 1)\n  exitcode  : -11 (pid: 9)\n");
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(0));
  EXPECT_EQ(
      diagnose_log("Sending process 9 closing signal SIGTERM\n" + timeout_of(0) + "  exitcode  : -9 (pid: 9)\n").reason,
      "CollectiveTimeout");
}

TEST(Logs, ACrashAfterATransportErrorIsItsResult) {
  EXPECT_EQ(diagnose_log(retries_exceeded("a", "b") +
                         "[a:7    :0:7] Caught signal 11 (Segmentation fault: address not mapped)\n")
                .reason,
            "RdmaCompletionError");
}

TEST(Logs, AFailureOfEveryRankSinglesOutNone) {
  const Verdict verdict = diagnose({{"w-0.log", "[rank0]: KeyError: 'x'\n"}, {"w-1.log", "[rank1]: KeyError: 'x'\n"}});
  EXPECT_EQ(verdict.summary, "Ranks 0, 1 raised KeyError ('x').");
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_EQ(verdict.failing.text(), "0, 1");
  EXPECT_EQ(diagnose({{"w-0.log", "Killed\n"}, {"w-1.log", "Killed\n"}}).summary,
            "Pods w-0, w-1 were killed by SIGKILL.");
}

TEST(Logs, ThePeerThatEveryRdmaErrorPointsAtIsNamed) {
  Files files{
      {"w-0.log", retries_exceeded("w-0", "10.0.0.3")},
      {"w-1.log", retries_exceeded("w-1", "10.0.0.3")},
      {"w-2.log", "w-2:7:7 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.3<0>\n" + retries_exceeded("w-2", "10.0.0.1")}};
  EXPECT_THAT(diagnose(files).culprits, ElementsAre(Culprit{.pod = "w-2"}));
  files["w-1.log"] += retries_exceeded("w-1", "10.0.0.1");
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
}

TEST(Logs, SetUpCausesSinkOnceTheJobHasRun) {
  EXPECT_EQ(diagnose_log(retries_exceeded("a", "b")).causes[0].id, "wrong-hca");
  EXPECT_EQ(diagnose_log(kSteps + retries_exceeded("a", "b")).causes[0].id, "fabric-congestion");
}

TEST(Logs, OnEfaTheNextStepIsTheSecurityGroup) {
  EXPECT_THAT(
      diagnose_log("NCCL WARN NET/OFI Request completed with error. RC: 103. Error: 15 (Unreachable remote)\n").next,
      HasSubstr("security group"));
}

TEST(Logs, AnErrorThatTheJobWentOnFromIsANote) {
  const std::string caught = "[rank1]:CUDA out of memory. Tried to allocate 9 GiB\n";
  const Verdict healthy = diagnose_log(caught + kSteps);
  EXPECT_FALSE(healthy.failed());
  EXPECT_THAT(healthy.notes, ElementsAre(HasSubstr("went on from this error (job.log:1)")));
  EXPECT_EQ(diagnose_log(caught + kSteps + timeout_of(0)).reason, "CollectiveTimeout");
  EXPECT_EQ(diagnose_log(caught + kSteps + caught).evidence[0].line, 5);
  EXPECT_TRUE(
      diagnose_log(caught + " 40%|##| 4/10 [00:04<00:06, 1.0it/s]\r 40%|##| 4/10 [00:05<00:07, 0.9it/s]\n").failed());
}

TEST(Logs, OutputFlushedAtExitDoesNotHideTheTraceback) {
  const Verdict verdict =
      diagnose_log("Traceback (most recent call last):\n  File \"a.py\", line 3, in f\nKeyError: 'x'\n" + kSteps +
                   "failed (exitcode: 1) local_rank: 0 (pid: 9)\n");
  EXPECT_THAT(verdict.summary, HasSubstr("raised KeyError at a.py:3 in f"));
}

TEST(Logs, AlarmingWordsInAHealthyLogAreNoFailure) {
  for (const std::string log : {
           "Exception ignored in: <function f>\nTraceback (most recent call last):\n  File \"a.py\", line 3, in "
           "f\nOSError: closed\n",
           "WARNING: the cache gave ValueError: stale, so it is rebuilt\n",
           "[rank0]:W0101 10:00:00.000 7 convert_frame.py:9] Traceback (most recent call last):\n[rank0]:W0101 "
           "10:00:00.000 7 convert_frame.py:9] KeyError: 'x'\n",
           "a:7:7 [0] NCCL INFO Call to connect failed : Connection refused\n",
           "[1700000000.1] [a:7    :0] ib_md.c:9 UCX  DIAG  ibv_reg_mr(address=0x1) failed: Bad address\n",
           "a:7:7 [0] init.cc:9 NCCL WARN Something that is new to us\n",
           "WARNING Failed to import ops with ImportError('libcuda.so.1: cannot open shared object file')\n",
           "a:7:9 [0] proxy.cc:9 NCCL WARN [Proxy Service 0] Failed to execute operation Close from rank 0, retcode "
           "3\n",
           "NVRM: Xid (PCI:0000:3b:00): 92, High single-bit ECC error rate\n",
           "Training completed.\n[W101 10:00:00.0 TCPStore.cpp:125] [c10d] recvValue failed on SocketImpl(fd=9)\n",
       }) {
    EXPECT_EQ(diagnose_log(log).reason, "None") << log;
  }
}

TEST(Logs, AWarningExplainsAFailureThatNothingElseDoes) {
  const std::string failure = "RuntimeError: NCCL error in: a.cpp:9, unhandled system error\n";
  EXPECT_EQ(diagnose_log("a:7:7 [0] a.cc:9 NCCL WARN NET/IB : Unable to open device mlx5_0\n" + failure).reason,
            "RdmaSetupFailed");
  const Verdict unknown = diagnose_log("a:7:7 [0] a.cc:9 NCCL WARN Something that is new to us\n" + failure);
  EXPECT_EQ(unknown.reason, "Unrecognized");
  EXPECT_THAT(unknown.evidence[0].text, HasSubstr("new to us"));
}

TEST(Logs, ASignalThatCameFirstOutweighsTheTimeoutsThatItCaused) {
  const std::string signal = "Received 15 death signal, shutting down workers\n";
  const auto job = [&](const std::string& when) {
    return diagnose({{"w-0.log", "2025-01-01T10:10:00Z " + timeout_of(0)},
                     {"w-1.log", when + signal},
                     {"w-2.log", "2025-01-01T10:10:00Z " + timeout_of(2)}});
  };
  EXPECT_EQ(job("2025-01-01T10:00:00Z ").summary,
            "Rank 1 (pod w-1) was stopped from outside, by signal 15; ranks 0, 2 waited in vain.");
  EXPECT_EQ(job("2025-01-01T10:11:00Z ").reason, "CollectiveTimeout");
}

}  // namespace
}  // namespace whichrank::test
