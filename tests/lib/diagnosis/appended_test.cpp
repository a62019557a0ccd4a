// Logs that several runs were appended to, and logs that only look so.

#include <fmt/core.h>

#include <random>

#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

const std::string kLaunch =
    "W0310 09:00:00.1 7 run.py:792] Setting OMP_NUM_THREADS environment variable for each process\n";
const std::string kNcclBanner = "NCCL version 2.28.9+cuda13.0\n";
const std::string kOutOfMemory = "torch.OutOfMemoryError: CUDA out of memory.";

std::string raised_by(int rank, const std::string& exception) {
  return traceback(fmt::format("[rank{}]: ", rank), "a.py", exception);
}

// Eight ranks to a node.
std::string worker_exit(int rank) {
  return fmt::format("E0310 09:03:41.7 7 api.py:869] failed (exitcode: 1) local_rank: {} (pid: {}) of binary: python\n",
                     rank % 8, 100 + rank % 8);
}

std::string launcher_end(int rank) {
  return worker_exit(rank) +
         traceback("", "/env/bin/torchrun", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ") +
         fmt::format(
             "Root Cause (first observed failure):\n[0]:\n  rank      : {} (local_rank: {})\n"
             "  exitcode  : 1 (pid: {})\n  error_file: <N/A>\n",
             rank, rank % 8, 100 + rank % 8);
}

Verdict as_a_sidecar_on_its_own(const std::string& log) {
  diagnosis::Digester digester(catalogue(), "w", {.forget_when_passed = true});
  digester.feed(digester.open("job.log"), log);
  const Digest digest = digester.digest();
  return diagnosis::judge(catalogue(), {&digest, 1});
}

TEST(Appended, TheLastRunIsJudgedAndTheEarlierAreMentioned) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const std::string start = std::string(random() % 2 == 0 ? kLaunch : "") + (random() % 2 == 0 ? kNcclBanner : "");
    const auto failed_run = [&](const std::string& exception, int least_steps) {
      const int rank = static_cast<int>(random() % 8);
      const int count = least_steps + static_cast<int>(random() % 20);
      return start + steps(count) + raised_by(rank, exception) + launcher_end(rank) +
             (random() % 2 == 0 ? "srun: error: node-0: task 0: Exited with exit code 1\n" : "");
    };
    std::string earlier;
    for (unsigned runs = 1 + random() % 3; runs > 0; --runs)
      earlier += failed_run(random() % 2 == 0 ? kOutOfMemory : "KeyError: 'x'", 1);
    const std::string last = seed % 2 == 0 ? start + steps(30) : failed_run("KeyError: 'x'", 0);
    for (const auto judge : {diagnose_log, as_a_sidecar_on_its_own}) {
      const Verdict verdict = judge(earlier + last);
      EXPECT_EQ(gist(verdict), gist(judge(last))) << seed;
      EXPECT_EQ(verdict.summary.starts_with("No failure"), seed % 2 == 0) << seed;
    }
    EXPECT_THAT(diagnose_log(earlier + last).notes, Contains(HasSubstr("An earlier one failed"))) << seed;
  }
}

TEST(Appended, WithoutALauncherTheBannerAndTheStepsShowIt) {
  const std::string first = kNcclBanner + steps(3) + raised_by(2, kOutOfMemory) + timeout_of(0);
  EXPECT_FALSE(diagnose_log(first + kNcclBanner + steps(6)).failed());
  EXPECT_THAT(guilty_ranks(diagnose_log(first + kNcclBanner + steps(6) + steps(2) + raised_by(1, "KeyError: 'x'"))),
              ElementsAre(1));
  EXPECT_EQ(diagnose_log(first + kNcclBanner + steps(2) + raised_by(2, "KeyError: 'x'")).reason, "ApplicationError");
}

TEST(Appended, PodsThatPrintNoStepsFollowTheOneThatDoes) {
  Files files{{"w-0.log", kLaunch + steps(9) + timeout_of(0) + launcher_end(0) + kLaunch + steps(20)},
              {"w-1.log", kLaunch + raised_by(9, kOutOfMemory) + launcher_end(9)}};
  EXPECT_THAT(guilty_ranks(diagnose(files)), ElementsAre(9)) << "the culprit's pod shows no later run";
  files["w-1.log"] += kLaunch;
  EXPECT_FALSE(diagnose(files).failed());
}

TEST(Appended, ALaunchersRetriesAreOneRun) {
  const std::string retry = "Worker group FAILED. 1/1 attempts left; will restart worker group\n" + kNcclBanner;
  const Verdict verdict = diagnose_log(kLaunch + kNcclBanner + steps(3) + raised_by(1, kOutOfMemory) + worker_exit(1) +
                                       retry + steps(3) + raised_by(1, "KeyError: 'x'") + launcher_end(1));
  EXPECT_EQ(verdict.reason, "GpuOutOfMemory");
}

TEST(Appended, PodsOrStreamsOneAfterAnotherAreOneRun) {
  const std::string culprit = raised_by(9, kOutOfMemory) + launcher_end(9);
  const std::string start = kLaunch + kNcclBanner + steps(20);
  for (const std::string& log :
       {start + culprit + start + timeout_of(0) + launcher_end(0), start + culprit + start,
        kLaunch + culprit + start + timeout_of(0) + launcher_end(0), kLaunch + culprit + kNcclBanner + steps(20)}) {
    const Verdict verdict = diagnose_log(log);
    EXPECT_EQ(verdict.reason, "GpuOutOfMemory") << log;
    EXPECT_THAT(verdict.notes, Not(Contains(HasSubstr("several runs")))) << log;
  }
  EXPECT_THAT(diagnose_log(start + culprit + start).notes, Contains(HasSubstr("If that is a later run")));
}

}  // namespace
}  // namespace whichrank::test
