// Python's tracebacks and dumped stacks: whose they are, what began them, and whether anything caught them.

#include <fmt/core.h>

#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

const std::string kChain = "\nDuring handling of the above exception, another exception occurred:\n\n";
const std::string kLibrary = "/usr/lib/python3.12/site-packages/";

TEST(Tracebacks, AChainedExceptionKeepsItsCause) {
  const Verdict verdict = diagnose_log(traceback("", "data.py", "OSError: [Errno 116] Stale file handle") + kChain +
                                       traceback("", "train.py", "RuntimeError: the step failed"));
  EXPECT_EQ(verdict.summary,
            "A process raised OSError at data.py:7 in f ([Errno 116] Stale file handle), which led to RuntimeError.");
  EXPECT_EQ(verdict.causes[0].id, "storage-or-network");
}

TEST(Tracebacks, AWrapperThatOnlyReportsAnEndKeepsItsCause) {
  EXPECT_EQ(diagnose_log(traceback("", "a.py", "torch.OutOfMemoryError: CUDA out of memory.") + kChain +
                         traceback("", "b.py", "RuntimeError: Engine core initialization failed."))
                .reason,
            "GpuOutOfMemory");
}

TEST(Tracebacks, AWrapperThatSaysMoreLeads) {
  EXPECT_EQ(diagnose_log(traceback("", "a.py", "TimeoutError") + kChain +
                         traceback("", "b.py", "TimeoutError: RPC call to execute_model timed out."))
                .reason,
            "CollectiveTimeout");
  EXPECT_THAT(diagnose_log(traceback("", "a.py", "StopIteration") + kChain + traceback("", "b.py", "ValueError: empty"))
                  .summary,
              HasSubstr("raised ValueError at b.py"));
}

TEST(Tracebacks, OfTwoRanksDoNotMix) {
  const Verdict verdict = diagnose_log(
      "[rank0]: Traceback (most recent call last):\n[rank1]: Traceback (most recent call last):\n"
      "[rank1]:   File \"loader.py\", line 5, in read\n[rank0]:   File \"train.py\", line 9, in step\n" +
      lost_peer_of(0) + "[rank1]: KeyError: 'x'\n");
  EXPECT_EQ(verdict.summary, "Rank 1 raised KeyError at loader.py:5 in read ('x'); rank 0 waited in vain.");
}

TEST(Tracebacks, FramesTellALoadersLostConnectionFromALostPeer) {
  const std::string reset = "ConnectionResetError: [Errno 104] Connection reset by peer";
  const Verdict own = diagnose_log(traceback("[rank1]: ", "loader.py", reset));
  EXPECT_EQ(own.reason, "ApplicationError");
  EXPECT_THAT(guilty_ranks(own), ElementsAre(1));
  const Verdict victim = diagnose_log(traceback("[rank1]: ", kLibrary + "torch/distributed/rendezvous.py", reset));
  EXPECT_EQ(victim.reason, "PeerLost");
  EXPECT_THAT(victim.culprits, IsEmpty());
}

TEST(Tracebacks, AnExceptionInAWaitBlamesNobody) {
  const Verdict verdict = diagnose_log(traceback("[rank3]: ", kLibrary + "vllm/shm_broadcast.py", "TimeoutError"));
  EXPECT_EQ(verdict.reason, "CollectiveTimeout");
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_THAT(guilty_ranks(diagnose_log(traceback("[rank3]: ", "a.py", "TimeoutError"))), ElementsAre(3));
}

TEST(Tracebacks, MayEndInAnExceptionOfAnyName) {
  EXPECT_THAT(diagnose_log(traceback("[rank2]: ", "a.py", "requests.exceptions.ReadTimeout: slow")).summary,
              HasSubstr("Rank 2 raised ReadTimeout at a.py:7 in f (slow)"));
  EXPECT_FALSE(diagnose_log("  File \"a.py\", line 7, in f\n    x: torch.Tensor\nfine\n").failed());
}

TEST(Tracebacks, OfAFinalizerEndNothing) {
  const std::string head =
      "Traceback (most recent call last):\n  File \"/usr/lib/python3.12/multiprocessing/util.py\", line 3, in ";
  const std::string tail = "\n  File \"/usr/lib/python3.12/shutil.py\", line 9, in rmtree\nOSError: busy\n";
  EXPECT_FALSE(diagnose_log(head + "_run_finalizers" + tail).failed());
  EXPECT_TRUE(diagnose_log(head + "spawn" + tail).failed());
}

TEST(Tracebacks, OfAWrapperScriptYieldToTheOneThatEndedARank) {
  const std::string wrapper = traceback("", "prepare.py", "KeyError: 'GPUS'");
  EXPECT_THAT(diagnose_log(wrapper + traceback("[rank4]: ", "train.py", "ValueError: bad")).summary,
              testing::StartsWith("Rank 4 raised ValueError"));
  EXPECT_THAT(diagnose_log(wrapper + timeout_of(0)).summary, HasSubstr("raised KeyError"));
}

TEST(Tracebacks, ThatIsCutOffIsAFailureOnlyWhereAFileEnds) {
  const std::string log = "Traceback (most recent call last):\n  File \"a.py\", line 7, in f\n    main()\n";
  EXPECT_EQ(diagnose_log(log).reason, "Unrecognized");
  const Digest live = digest_of("w", log);
  EXPECT_FALSE(diagnosis::judge(catalogue(), {&live, 1}).failed());
}

TEST(Stacks, FaulthandlersGivesTheLineOfACrash) {
  const Verdict verdict = diagnose_log(
      "Fatal Python error: Segmentation fault\n\nCurrent thread 0x00007f00 (most recent call first):\n  File \"" +
      kLibrary +
      "cv2/io.py\", line 2 in imread\n  File \"data.py\", line 41 in load\n  File \"train.py\", line 9 in main\n");
  EXPECT_THAT(verdict.summary, HasSubstr("crashed at data.py:41 in load"));
}

TEST(Stacks, PySpysNameTheOneProcessThatIsElsewhere) {
  const auto dump = [](int line) {
    return fmt::format("Thread 7 (idle): \"MainThread\"\n    wait ({}torch/x.py:1)\n    main (train.py:{})\n", kLibrary,
                       line);
  };
  const std::string gave_up = "Termination timeout for `all-reduce` of 40 seconds exceeded.\n";
  Files files{{"w-0.log", gave_up + dump(30)}, {"w-1.log", "step 1\n" + dump(12)}, {"w-2.log", "step 1\n" + dump(30)}};
  const Verdict verdict = diagnose(files);
  EXPECT_THAT(verdict.culprits, ElementsAre(Culprit{.pod = "w-1"}));
  EXPECT_THAT(verdict.summary, HasSubstr("was at train.py:12 in main, and every other at train.py:30 in main"));
  files["w-2.log"] = "step 1\n" + dump(50);
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
}

TEST(Traceback, ThatALoggerPassesOnLineByLineWasNotCaught) {
  for (const char* prefix : {"10:00:00 INFO output of the training script: ", "[77] INFO "}) {
    EXPECT_EQ(diagnose_log(traceback(prefix, "a.py", "KeyError: 'x'")).reason, "ApplicationError") << prefix;
  }
  EXPECT_FALSE(
      diagnose_log("10:00:00 INFO could not load the plug-in: " + traceback("", "a.py", "KeyError: 'x'")).failed());
}

}  // namespace
}  // namespace whichrank::test
