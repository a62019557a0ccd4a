#include "lib/recording/replay.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "lib/evidence/digester.h"
#include "lib/recording/events.h"
#include "lib/recording/packed.h"
#include "lib/recording/recorder.h"
#include "tests/lib/judge/watched_job.h"

namespace whichrank::recording {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

const diagnosis::Catalogue& built_in_catalogue() {
  static const diagnosis::Catalogue loaded = *diagnosis::Catalogue::load();
  return loaded;
}

// All that a status says.
std::string describe(const judge::JobStatus& status, const Now& now) {
  return fmt::format("{}{} {} {} {} {}", EventLines().next(status, now), dump_json(to_json(status.ranks)),
                     status.still_for.count(), status.memory.longest_pause.count(), status.times.progress.count(),
                     status.may_be_ended);
}

// Three nodes of one rank each, watched by a judge and a recorder.
class RecordedJob {
 public:
  RecordedJob(unsigned seed, std::size_t limit) : recorder("job", limit), chance_(seed) {
    for (int rank = 0; rank < 3; ++rank) {
      processes_.push_back(
          {.name = fmt::format("m{}", rank), .node = fmt::format("n{}", rank), .started_at = now_.wall});
      evidence_.pods.emplace_back().see(judge::local_pod(processes_.back()));
      print(rank, "");
    }
    change_leader();
  }

  void change_leader() {
    const judge::JobMemory memory = judge_ ? judge_->status().memory : judge::JobMemory();
    judge_.emplace(built_in_catalogue(), policy_, memory, now_);
    recorder.begin(policy_, memory, now_);
  }

  // With a `culprit`, the other ranks wait for it.
  void run(int updates, std::optional<int> culprit = std::nullopt) {
    for (int update = 0; update < updates; ++update) {
      const Seconds passed(std::uniform_real_distribution(0.3, 1.0)(chance_));
      now_ = {now_.steady + passed, now_.wall + passed};
      calls_ += culprit ? 0 : 1;
      still_for_ = culprit ? still_for_ + passed : 0s;
      for (int rank = 0; rank < 3; ++rank) report(rank, calls_ + (culprit && rank != culprit ? 1 : 0));
      statuses.push_back(describe(judge_->update(evidence_, now_), now_));
      recorder.add(evidence_, now_, judge_->status());
      const Recorder::Change change = recorder.take_change();
      file = (change.replaces ? "" : file) + change.bytes;
    }
  }

  void fail(int rank, const std::string& last_words) {
    print(rank, last_words);
    processes_[rank].exit_code = 1;
    processes_[rank].ended_at = now_.wall;
    evidence_.pods[rank].see(judge::local_pod(processes_[rank]));
    evidence_.is_final = true;
    run(1);
  }

  const judge::JobStatus& status() const { return judge_->status(); }

  Recorder recorder;
  std::vector<std::string> statuses;
  std::string file;  // kept up to date by take_change

 private:
  void print(int rank, const std::string& text) {
    diagnosis::Digester digester(built_in_catalogue(), processes_[rank].name);
    digester.set_time(now_.wall);
    digester.feed(digester.open("stderr"), text);
    evidence_.pods[rank].report = {std::make_shared<const Digest>(*digest_from_json(to_json(digester.digest())))};
  }

  void report(int rank, std::int64_t queued) {
    const Activity activity{
        .at = now_.wall,
        .sent_at = now_.wall,
        .ranks = {{.pid = 1, .rank = rank, .communicators = {{.id = 7, .rank = rank, .size = 3, .queued = queued}}}},
        .has_stepped = true,
        .still_for = still_for_,
        .is_overdue = still_for_ > 1s};
    evidence_.pods[rank].see_activity(*activity_from_json(to_json(activity)), now_.steady);
    evidence_.pods[rank].heard_at = now_.steady;
  }

  std::mt19937 chance_;
  const judge::JudgePolicy policy_{.alarm_seconds = 8s};
  Now now_{SteadyTime(1234.5s), from_unix_seconds(1.8e9)};
  std::vector<judge::LocalProcess> processes_;
  judge::JobEvidence evidence_{.heartbeat = 1s};
  std::optional<judge::JobJudge> judge_;
  std::int64_t calls_ = 0;
  Seconds still_for_{};
};

Result<Replayed> replay_into(std::vector<std::string>& statuses, std::string_view bytes, bool quote = true) {
  const auto keep = [&](const judge::JobStatus& status, const Now& now) { statuses.push_back(describe(status, now)); };
  return replay(built_in_catalogue(), bytes, quote, {.on_status = keep});
}

const std::string kOutOfMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n";

TEST(Replay, GivesEveryStatusAgainThroughPausesStallsAndLeaders) {
  int with_several_parts = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 chance(seed);
    RecordedJob job(seed, 160 << 10);
    for (int stretch = 0; stretch < 4; ++stretch) {
      job.run(static_cast<int>(8 + chance() % 10));
      job.run(static_cast<int>(chance() % 25), chance() % 3);
      if (chance() % 3 == 0) job.change_leader();
    }
    job.fail(1, kOutOfMemory);
    with_several_parts += job.file.find("\"resume\"") != std::string::npos ? 1 : 0;
    ASSERT_THAT(job.statuses, Contains(HasSubstr("CollectiveStalled")));
    std::vector<std::string> statuses;
    const Result<Replayed> replayed = replay_into(statuses, job.file);
    ASSERT_TRUE(replayed);
    ASSERT_EQ(statuses, job.statuses) << "seed " << seed;
    EXPECT_THAT(replayed->notes, testing::IsEmpty());
  }
  EXPECT_GT(with_several_parts, 0);
}

TEST(Replay, GivesANanLossAndIdleGpusAgain) {
  using test::WatchedJob;
  WatchedJob job;
  job[0].object.alarm_seconds = 20s;
  job[0].object.on_idle = "end";
  Recorder recorder("job", 4 << 20);
  recorder.begin({}, {}, job.now);
  std::vector<std::string> given;
  job.on_update = [&](const judge::JobEvidence& evidence) {
    recorder.add(evidence, job.now, job.status());
    given.push_back(describe(job.status(), job.now));
  };
  job.set(WatchedJob::Doing::training, WatchedJob::nan);
  job.run(1min);
  ASSERT_EQ(job.reason(), "LossNaN");
  job.set(WatchedJob::Doing::sleeping);
  job.run(1min);
  ASSERT_EQ(job.reason(), "GpusIdle");
  std::vector<std::string> statuses;
  ASSERT_TRUE(replay_into(statuses, recorder.bytes()));
  EXPECT_EQ(statuses, given);
}

TEST(Replay, OfABoundedRecordingEndsInTheSameVerdict) {
  for (const int stalled_updates : {25, 60, 300}) {
    constexpr std::size_t kLimit = 32 << 10;
    RecordedJob job(1, kLimit);
    for (int update = 0; update < 100 + stalled_updates; ++update) {
      job.run(1, update < 100 ? std::nullopt : std::optional(2));
      ASSERT_LE(job.file.size(), kLimit);
      ASSERT_EQ(job.file, job.recorder.bytes());
    }
    const Result<Replayed> replayed = replay(built_in_catalogue(), job.file);
    ASSERT_TRUE(replayed && replayed->status.verdict() != nullptr);
    EXPECT_EQ(replayed->status.verdict()->kind, VerdictKind::stall) << stalled_updates;
    EXPECT_EQ(replayed->status.verdict()->culprits, job.status().verdict()->culprits);
    EXPECT_THAT(replayed->notes, Contains(HasSubstr("what came before was dropped")));
  }
}

TEST(Replay, SaysThatEvidenceWasTooLargeToRecord) {
  RecordedJob job(1, 1024);
  job.run(200);
  EXPECT_LE(job.file.size(), 1024);
  const Result<Replayed> replayed = replay(built_in_catalogue(), job.file);
  ASSERT_FALSE(replayed);
  EXPECT_THAT(replayed.error().message, HasSubstr("too large to record"));
}

TEST(Replay, OfACutOrDamagedRecordingGivesWhatCameBeforeOrAnError) {
  RecordedJob job(3, 1 << 20);
  job.run(8);
  job.run(8, 0);
  std::mt19937 chance(3);  // NOLINT(bugprone-random-generator-seed): the same cuts every time
  for (int i = 0; i < 60; ++i) {
    const std::size_t at = i < 20 ? i * 12 : chance() % job.file.size();
    const bool is_cut = i % 2 == 0;
    const std::string bytes = job.file.substr(0, at) + (is_cut ? "" : "\x01" + job.file.substr(at));
    std::vector<std::string> statuses;
    const Result<Replayed> replayed = replay_into(statuses, bytes);
    const auto whole_updates = std::max<std::ptrdiff_t>(std::ranges::count(job.file.substr(0, at), '\n') - 2, 0);
    ASSERT_EQ(statuses, std::vector(job.statuses.begin(), job.statuses.begin() + whole_updates)) << at;
    ASSERT_EQ(static_cast<bool>(replayed), whole_updates > 0) << at;
    EXPECT_TRUE(!replayed || !replayed->notes.empty() || (is_cut && bytes.ends_with('\n'))) << at;
  }
}

TEST(Replay, RefusesALaterFormat) {
  const Result<Replayed> replayed = replay(built_in_catalogue(), "{\"whichrank_recording\":2}\n");
  ASSERT_FALSE(replayed);
  EXPECT_THAT(replayed.error().message, HasSubstr("format version 2"));
}

TEST(Replay, WithoutQuotesKeepsTheReasonAndDropsTheLogsWords) {
  RecordedJob job(1, 1 << 20);
  job.run(5);
  job.fail(1, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB for patient-17\n");
  ASSERT_THAT(job.statuses.back(), HasSubstr("patient-17"));
  std::vector<std::string> statuses;
  ASSERT_TRUE(replay_into(statuses, job.file, false));
  EXPECT_THAT(statuses.back(), HasSubstr("GpuOutOfMemory"));
  EXPECT_THAT(statuses, Not(Contains(HasSubstr("patient-17"))));
}

TEST(Recorder, ContinuesOnlyItsOwnJobsRecording) {
  RecordedJob job(1, 1 << 20);
  job.run(5);
  Recorder same("job", 1 << 20);
  same.continue_from(job.file + "{\"now\":[1");
  EXPECT_EQ(same.bytes(), job.file);
  Recorder other("other", 1 << 20);
  other.continue_from(job.file);
  EXPECT_EQ(std::ranges::count(other.bytes(), '\n'), 1);
}

TEST(PackedRecording, ComesBackWholeAndIsBounded) {
  EXPECT_EQ(unpack(pack(std::string(100'000, 'a') + "b")).value_or(""), std::string(100'000, 'a') + "b");
  EXPECT_FALSE(unpack("not base64!"));
  EXPECT_FALSE(unpack("bm90IGd6aXA="));
  EXPECT_FALSE(unpack(pack(std::string(kLargestRecording + 1, '\0'))));
}

}  // namespace
}  // namespace whichrank::recording
