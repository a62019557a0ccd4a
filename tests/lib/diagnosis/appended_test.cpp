// Logs that several runs were appended to, and logs that only look so.

#include <fmt/core.h>

#include <random>

#include "lib/evidence/decode/stamps.h"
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

// The logs of each recorded job that has stamps.
std::map<std::string, Files> stamped_recordings() {
  std::map<std::string, Files> jobs;
  for (const std::string& name : recording_names()) {
    Files files = recording(name);
    std::erase_if(files, [](const auto& file) { return !file.first.ends_with(".log"); });
    if (!files.empty() && diagnosis::stamp_size(files.begin()->second) > 0) jobs[name] = std::move(files);
  }
  return jobs;
}

// Calls `edit` with each line's time and the rest of it.
template <typename Edit>
std::string with_lines_edited(std::string_view log, Edit edit) {
  std::string edited;
  for (std::size_t at = 0, end = 0; at < log.size(); at = end + 1) {
    end = std::min(log.find('\n', at), log.size());
    const std::string_view line = log.substr(at, end - at);
    const std::size_t size = diagnosis::stamp_size(line);
    edited += size == 0 ? std::string(line) : edit(*diagnosis::parse_stamp(line.substr(0, size)), line.substr(size));
    edited += '\n';
  }
  return edited;
}

std::pair<WallTime, WallTime> first_and_last_time(const Files& files) {
  std::pair span{WallTime::max(), WallTime()};
  for (const auto& [name, log] : files) {
    with_lines_edited(log, [&](WallTime time, std::string_view) {
      span = {std::min(span.first, time), std::max(span.second, time)};
      return std::string();
    });
  }
  return span;
}

std::string moved_by(Seconds shift, std::string_view log) {
  return with_lines_edited(
      log, [&](WallTime time, std::string_view rest) { return format_time(time + shift, true).append(rest); });
}

void expect_verdict_of_second(const std::map<std::string, Files>& firsts, const std::map<std::string, Files>& seconds,
                              Seconds pause) {
  for (const auto& [second_name, second] : seconds) {
    const std::string alone = gist(diagnose(second));
    for (const auto& [first_name, first] : firsts) {
      const Seconds shift = first_and_last_time(second).first - pause - first_and_last_time(first).second;
      Files both;
      for (const auto& [name, log] : first) both[name] = moved_by(shift, log);
      for (const auto& [name, log] : second) both[name] += log;
      EXPECT_EQ(gist(diagnose(both)), alone) << first_name << " then " << second_name;
    }
  }
}

TEST(Appended, AnyRecordingADayAfterAnyOtherGetsItsOwnVerdict) {
  const auto jobs = stamped_recordings();
  ASSERT_GE(jobs.size(), 15);
  expect_verdict_of_second(jobs, jobs, 24 * 3600s);
}

// So soon, a failure at start-up may be a late pod's.
TEST(Appended, AnyRecordingThatTrainsMinutesAfterAFailedOneGetsItsOwnVerdict) {
  auto jobs = stamped_recordings();
  std::erase_if(jobs, [](const auto& job) { return !diagnose(job.second).last_step; });
  ASSERT_GE(jobs.size(), 12);
  auto failed = jobs;
  std::erase_if(failed, [](const auto& job) { return !diagnose(job.second).failed(); });
  expect_verdict_of_second(failed, jobs, 120s);
}

TEST(Appended, WithoutStampsTheRecordingsThatTrainAndFailAreToldApart) {
  auto jobs = stamped_recordings();
  std::erase_if(jobs,
                [](const auto& job) { return !diagnose(job.second).last_step || !diagnose(job.second).failed(); });
  for (auto& [name, files] : jobs) {
    for (auto& [file, log] : files)
      log = with_lines_edited(log,
                              [](WallTime, std::string_view rest) { return std::string(rest.substr(!rest.empty())); });
  }
  const auto layout = [](const Files& files) { return std::pair(files.size(), diagnose(files).world_size); };
  int pairs = 0;
  for (const auto& [first_name, first] : jobs) {
    for (const auto& [second_name, second] : jobs) {
      if (layout(first) != layout(second)) continue;
      Files both = first;
      for (const auto& [name, log] : second) both[name] += log;
      EXPECT_EQ(gist(diagnose(both)), gist(diagnose(second))) << first_name << " then " << second_name;
      ++pairs;
    }
  }
  EXPECT_GE(pairs, 40);
}

TEST(Appended, WithoutStampsADeadRankThatTrainsAgainShowsIt) {
  for (int rank = 0; rank < 4; ++rank) {
    const std::string first = steps(5) + raised_by(rank, kOutOfMemory);
    const std::string second = steps(2 + rank) + timeout_of(rank);
    EXPECT_EQ(diagnose_log(first + second).reason, "CollectiveTimeout") << rank;
    EXPECT_EQ(diagnose_log(first + steps(3) + timeout_of(rank + 1)).reason, "GpuOutOfMemory") << rank;
  }
}

TEST(Appended, TheRecordedPodsInAnyOrderInOneFileAreOneRun) {
  for (const auto& [name, files] : stamped_recordings()) {
    std::vector<std::string> logs;
    for (const auto& [file, log] : files) logs.push_back(log);
    std::ranges::sort(logs);
    do {
      std::string joined;
      for (const std::string& log : logs) joined += log;
      EXPECT_THAT(diagnose_log(joined).notes, Not(Contains(HasSubstr("several runs")))) << name;
    } while (std::ranges::next_permutation(logs).found);
  }
}

TEST(Appended, WhatComesLongAfterADeathIsStillItsRun) {
  const auto at = [](Seconds time, const std::string& lines) {
    std::string stamped;
    for (std::size_t from = 0; from < lines.size(); from = lines.find('\n', from) + 1) {
      stamped += format_time(from_unix_seconds(1.8e9) + time, true) + " " +
                 lines.substr(from, lines.find('\n', from) + 1 - from);
    }
    return stamped;
  };
  const std::string death = at(0s, steps(9)) + at(1s, raised_by(1, kOutOfMemory));
  for (const Seconds wait : {600s, 1800s, 7200s, 86400s}) {
    for (const std::string& aftermath :
         {timeout_of(0), steps(3) + lost_peer_of(0),
          std::string("slurmstepd: error: *** JOB 7 ON n0 CANCELLED AT 2027-01-16T08:00:00 DUE TO TIME LIMIT ***\n")}) {
      EXPECT_EQ(diagnose_log(death + at(wait, aftermath)).reason, "GpuOutOfMemory") << wait.count() << aftermath;
    }
  }
  const std::string late_pod = kLaunch + kNcclBanner + timeout_of(0);
  EXPECT_EQ(diagnose_log(at(0s, raised_by(9, kOutOfMemory)) + at(600s, late_pod)).reason, "GpuOutOfMemory");
}

}  // namespace
}  // namespace whichrank::test
