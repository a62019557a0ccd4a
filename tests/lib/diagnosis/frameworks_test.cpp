// Servers, their workers and supervisors, and next steps that fit what the job runs on.

#include <fmt/core.h>

#include "lib/evidence/log/origin.h"
#include "lib/rules/rule.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

const std::string kReady = "INFO:     Application startup complete.\n";
const std::string kServed = "INFO:     10.0.0.9:4000 - \"POST /v1/completions HTTP/1.1\" 200 OK\n";
const std::string kOutOfMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";

TEST(Prefixes, GiveAWorkersNumberOnlyWhereItIsUnambiguous) {
  const std::pair<const char*, std::optional<int>> prefixes[] = {
      {"(Worker_TP3 pid=7) ", 3},
      {"(VllmWorker rank=2 pid=7) ", 2},
      {"(EngineCore_0 pid=6) (VllmWorker TP1 pid=7) ", 1},
      {"(EngineCore_1 pid=6) (VllmWorker TP1 pid=7) ", std::nullopt},
      {"(Worker_DP1_TP1_EP5 pid=7) ", std::nullopt},
      {"(Worker_PP1_TP0 pid=7) ", std::nullopt},
      {"(Worker_PP0_TP2 pid=7) ", 2},
      {"[2025-01-01 10:00:00 TP5] ", 5},
      {"[2025-01-01 10:00:00 DP6 TP6 EP6] ", 6},
      {"[2025-01-01 10:00:00 DP1 TP0] ", std::nullopt},
      {"[TRT-LLM] [RANK 4] [E] ", 4},
      {"(WorkerDict pid=7, ip=10.0.0.1) ", std::nullopt},
  };
  for (const auto& [prefix, worker] : prefixes) EXPECT_EQ(diagnosis::parse_origin(prefix).worker, worker) << prefix;
}

TEST(Servers, ALostWorkerIsAFailureAfterStartUpToo) {
  const std::string died =
      "(EngineCore_0 pid=6) ERROR [a.py:1] Worker proc VllmWorker-3 died unexpectedly, shutting down executor.\n";
  const Verdict verdict = diagnose_log(kReady + kServed + died + kServed + kServed);
  EXPECT_EQ(verdict.reason, "ProcessCrashed");
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(3));
  EXPECT_EQ(diagnose_log(kReady + "ray.exceptions.ActorDiedError: The actor died unexpectedly\n").reason, "PeerLost");
  // A watchdog ends the workers that waited.
  EXPECT_THAT(diagnose_log(kReady + timeout_of(3) + died).culprits, IsEmpty());
}

TEST(Servers, ServedRequestsAreProgressAndARefusedOneIsNoFailure) {
  const std::string prefix = "(APIServer pid=1) ERROR [serving_chat.py:9] ";
  const std::string error = traceback(prefix, "a.py", "ValueError: too long");
  EXPECT_TRUE(diagnose_log(kReady + error).failed());
  EXPECT_FALSE(diagnose_log(kReady + error + kServed + kServed).failed());
  EXPECT_FALSE(diagnose_log(kReady + prefix + "Error in preprocessing prompt inputs\n" + error).failed());
  EXPECT_FALSE(diagnose_log(kReady + error + "INFO: \"POST /v1/completions HTTP/1.1\" 400 Bad Request\n").failed());
}

TEST(Servers, SglangNamesTheWorkerOnATracebacksFirstLineOnly) {
  const Verdict verdict = diagnose_log("[2025-01-01 10:00:00 TP2] Scheduler hit an exception: " +
                                       traceback("", "/src/sglang/srt/model.py", kOutOfMemory));
  EXPECT_EQ(verdict.summary, "Rank 2 ran out of GPU memory asking for 2.00 GiB.");
  EXPECT_THAT(verdict.next, HasSubstr("--mem-fraction-static"));
}

TEST(Servers, AWatchdogThatKillsItsOwnProcessesLeadsTheKill) {
  const std::string fired = "[2025-01-01 10:00:00 TP1] Watchdog timeout (self.watchdog_timeout=300)\n";
  EXPECT_EQ(diagnose_log(fired + "Killed\n").reason, "CollectiveTimeout");
  EXPECT_EQ(diagnose_log("Killed\n" + fired).reason, "ProcessKilled");
}

TEST(Servers, AWaitForWorkersEndsWithTheirWarmUp) {
  const std::string waits = "INFO [a.py:1] No available shared memory broadcast block found in 60 seconds.\n";
  EXPECT_EQ(diagnose_log(waits).reason, "CollectiveStalled");
  EXPECT_FALSE(diagnose_log(waits + "(Worker_TP0 pid=7) INFO [b.py:1] Graph capturing finished in 70 secs\n").failed());
}

TEST(Servers, TheWorkersOfTwoEnginesAreNoRanks) {
  const Verdict verdict = diagnose({{"a.log", "(Worker_TP1 pid=7) " + kOutOfMemory + "\n"},
                                    {"b.log", "(Worker_TP1 pid=7) EngineDeadError: gone\n"}});
  EXPECT_THAT(verdict.culprits, ElementsAre(Culprit{.pod = "a"}));
}

TEST(Ray, ALineThatItPrintedOnceForSeveralSinglesOutNobody) {
  const std::string line = "(Trainer pid=7) [rank2]: " + kOutOfMemory;
  EXPECT_THAT(guilty_ranks(diagnose_log(line + "\n")), ElementsAre(2));
  EXPECT_THAT(diagnose_log(line + " [repeated 7x across cluster]\n").culprits, IsEmpty());
}

TEST(Ray, AnActorThatWasDismissedIsNotLost) {
  const std::string died = "The actor died unexpectedly before finishing this task.\n\tname: aWorkerDict_0:3\n";
  EXPECT_THAT(guilty_ranks(diagnose_log(died)), ElementsAre(3));
  EXPECT_FALSE(diagnose_log(died + "The actor is dead because it was killed by `ray.kill`.\n").failed());
}

TEST(DeepEp, TheLaunchFailureAfterItsTimeoutIsItsOwnTrap) {
  const std::string trap = "[rank5]: RuntimeError: CUDA error: unspecified launch failure\n";
  EXPECT_THAT(guilty_ranks(diagnose_log(trap)), ElementsAre(5));
  const Verdict verdict = diagnose_log(trap + "DeepEP timeout check failed: rank = 5, thread = 1, value = 0)\n");
  EXPECT_EQ(verdict.reason, "CollectiveTimeout");
  EXPECT_THAT(verdict.culprits, IsEmpty());
}

TEST(Nvshmem, AQueueThatWasNotMadeExplainsTheCrashAroundIt) {
  const std::string crash = "[n1:7 :0:7] Caught signal 11 (Segmentation fault: address not mapped to object)\n";
  EXPECT_EQ(diagnose_log(crash + "ibrc.cpp:9: NULL value qp creation failed\n" + crash).reason, "RdmaSetupFailed");
}

TEST(Nvshmem, TheCallThatFailedLeadsItsCallers) {
  const std::string caller = "transport.cpp:9: non-zero status: 7 connect EPS failed\n";
  EXPECT_EQ(diagnose_log("ibgda.cpp:9: non-zero status: 7 rtr2rts failed\n" + caller).reason, "RdmaSetupFailed");
  EXPECT_EQ(diagnose_log("nvls.cpp:9: non-zero status: 1 cuMulticastCreate failed\n" + caller).reason,
            "FabricNotReady");
}

TEST(Nvshmem, APeerThatIsLostAtStartUpIsNoMissingTransport) {
  const std::string lost =
      "ncclsocket_socket.cpp:socketProgressOpt:39: socketProgressOpt: Call to recv from 10.0.0.2<40> failed : Broken "
      "pipe\n";
  const std::string no_map = "src/host/init/init.cu:998: non-zero status: 7 building transport map failed\n";
  EXPECT_EQ(diagnose_log(no_map).reason, "TransportUnavailable");
  EXPECT_EQ(diagnose_log(lost + no_map).reason, "PeerLost");
}

TEST(Ray, AWorkerWhoseRayletDiedIsAVictim) {
  const Verdict verdict = diagnose_log(traceback("(pid=7) ", "a.py", "ray.exceptions.LocalRayletDiedError: gone"));
  EXPECT_EQ(verdict.reason, "PeerLost");
  EXPECT_THAT(verdict.next, HasSubstr("raylet.out"));
}

TEST(NotFinite, TheFirstRankIsNamedIfItWasAlone) {
  const auto rank = [](int number, int first_nan) {
    return fmt::format("step {} loss nan\n[rank{}]: ValueError: loss is NaN\n", first_nan, number);
  };
  Files files{{"w-0.log", rank(0, 31)}, {"w-1.log", rank(1, 30)}, {"w-2.log", rank(2, 31)}};
  EXPECT_THAT(diagnose(files).summary, testing::StartsWith("Rank 1 (pod w-1) had a loss of NaN first, at step 30"));
  files["w-2.log"] = rank(2, 30);
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
}

TEST(Rendezvous, ThePodThatNeverCameIsNamedIfTheCountsAgree) {
  const auto job = [](int joined) {
    return diagnose(
        {{"w-0.log", fmt::format("Timed out after 9 seconds waiting for clients. {}/3 clients joined.\n", joined)},
         {"w-1.log", ""},
         {"w-2.log", "DistNetworkError: Failed to recv\n"}});
  };
  EXPECT_THAT(job(2).culprits, ElementsAre(Culprit{.pod = "w-1"}));
  EXPECT_THAT(job(1).culprits, IsEmpty());
}

TEST(NextSteps, FitTheFrameworkTheFabricAndTheScheduler) {
  EXPECT_THAT(diagnose_log(kOutOfMemory + "\n").next, HasSubstr("expandable_segments"));
  EXPECT_THAT(diagnose_log("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.\n").next,
              HasSubstr("XLA_PYTHON"));
  EXPECT_THAT(diagnose_log("srun: job 4 has been allocated resources\nKilled\n").next, HasSubstr("sacct"));
  EXPECT_THAT(diagnose_log("Killed\n").next, Not(HasSubstr("kubectl")));
  const std::string flushed = "Got completion with error 5, opcode 0\n";
  EXPECT_EQ(status_of(diagnose_log(flushed), "acs-enabled"), "possible");
  EXPECT_EQ(status_of(diagnose_log("NCCL INFO NET/OFI Selected Provider is efa\n" + flushed), "acs-enabled"), "");
}

TEST(NextSteps, PassOnTheProgramsOwnRemedyAsOneWord) {
  EXPECT_THAT(diagnose_log("ValueError: No pad token. Please set `pad_token`; thanks. See the docs.\n").next,
              testing::StartsWith("The program advises 'Please set `pad_token`; thanks'. "));
  EXPECT_THAT(diagnose_log("ValueError: A bug. Please report it.\n").next, Not(HasSubstr("advises")));
}

TEST(NextSteps, HaveNoBlanks) {
  for (const diagnosis::Rule& rule : catalogue().rules()) {
    for (const std::string& example : rule.examples) {
      const Verdict verdict = diagnose_log(example + "\n");
      std::string steps = verdict.next;
      for (const Cause& cause : verdict.causes) steps += " " + cause.next;
      EXPECT_THAT(steps, Not(testing::ContainsRegex("\\b(NODE|POD|FOLDER|GROUP)\\b|kubectl"))) << rule.id;
    }
  }
}

}  // namespace
}  // namespace whichrank::test
