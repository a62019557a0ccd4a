#include "lib/host/logs/file_follower.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/sidecar/recording_sink.h"
#include "tests/support/scratch.h"

namespace whichrank::host {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Each test runs twice: with the log's own name, and with a glob that also matches its rotations.
class Following : public ::testing::TestWithParam<const char*> {
 protected:
  const std::string& read(Seconds later = 0s) {
    now += later;
    while (follower.poll(now)) {
    }
    return sink.text;
  }

  std::size_t open_streams() const { return sink.names.size() - sink.closed.size(); }

  SteadyTime now = steady_now();
  test::Scratch scratch;
  test::RecordingSink sink;
  FileFollower follower{{scratch.path(GetParam())}, sink};
  const std::string log = scratch.path("job.log");
};

TEST_P(Following, WaitsForTheFileAndReadsEachByteOnce) {
  EXPECT_EQ(read(), "");
  scratch.append("job.log", "one\ntw");
  EXPECT_EQ(read(), "one\ntw");
  scratch.append("job.log", "o\n");
  EXPECT_EQ(read(), "one\ntwo\n");
  EXPECT_EQ(sink.names.size(), 1U);
}

TEST_P(Following, FinishesARenamedFileBeforeItsSuccessor) {
  scratch.append("job.log", "one\n");
  read();
  fs::rename(log, log + ".1");
  scratch.append("job.log.1", "two\n");
  scratch.append("job.log", "three\n");
  EXPECT_EQ(read(), "one\ntwo\nthree\n");
}

TEST_P(Following, FindsAFileThatCameAndWentBetweenPolls) {
  scratch.append("job.log", "one\n");
  read();
  fs::rename(log, log + ".2");
  scratch.append("job.log.1", "two\n");
  scratch.append("job.log", "three\n");
  EXPECT_EQ(read(), "one\ntwo\nthree\n");
}

TEST_P(Following, NoticesTruncationEvenIfTheFileHasOutgrownItsOldSize) {
  scratch.append("job.log", "one\n");
  read();
  scratch.write("job.log", "a longer line\n");
  EXPECT_EQ(read(), "one\na longer line\n");
  EXPECT_THAT(sink.errors, ElementsAre(HasSubstr("was truncated, and no copy was found")));
}

TEST_P(Following, TakesUnreadLinesFromTheCopyAfterCopyAndTruncate) {
  scratch.append("job.log", "one\n");
  read();
  scratch.append("job.log", "two\n");
  fs::copy(log, log + ".1");
  scratch.write("job.log", "three\n");
  EXPECT_EQ(read(), "one\ntwo\nthree\n");
}

TEST_P(Following, DoesNotRepeatACopyThatAwaitsItsTruncation) {
  scratch.append("job.log", "one\n");
  read();
  fs::copy(log, log + ".1");
  scratch.append("job.log", "two\n");
  EXPECT_EQ(read(), "one\ntwo\n");
  scratch.write("job.log", "three\n");
  EXPECT_EQ(read(), "one\ntwo\nthree\n");
}

TEST_P(Following, ReadsADeletedFileThatIsStillWrittenAndSaysWhenItGivesUp) {
  std::ofstream writer(log);
  writer << "one\n" << std::flush;
  read();
  fs::remove(log);
  read(1h);
  writer << "two\n" << std::flush;
  EXPECT_EQ(read(), "one\ntwo\n");
  EXPECT_THAT(sink.errors, IsEmpty());

  read(FileFollower::kDeletedQuiet + 1s);
  EXPECT_EQ(open_streams(), 0U);
  EXPECT_THAT(sink.errors, ElementsAre(HasSubstr("job.log was deleted or moved")));
}

TEST_P(Following, StaysWithAWriterThatNeverOpensTheNewFile) {
  std::ofstream writer(log);
  writer << "one\n" << std::flush;
  read();
  fs::rename(log, log + ".1");
  scratch.write("job.log", "");
  read(1h);
  fs::remove(log + ".1");
  read(1h);
  writer << "two\n" << std::flush;
  EXPECT_EQ(read(), "one\ntwo\n");
}

TEST_P(Following, ClosesARotatedFileAndOpensItAgainIfItGrows) {
  scratch.append("job.log", "one\n");
  read();
  fs::rename(log, log + ".1");
  scratch.append("job.log", "two\n");
  read();
  EXPECT_EQ(open_streams(), 2U);
  read(FileFollower::kRotatedQuiet + 1s);
  EXPECT_EQ(open_streams(), 1U);

  fs::rename(log + ".1", log + ".2");
  read(1h);
  scratch.append("job.log.2", "three\n");
  EXPECT_EQ(read(1min), "one\ntwo\nthree\n");
  EXPECT_THAT(sink.names.back(), EndsWith("job.log.2 (from byte 4)"));
  EXPECT_THAT(sink.errors, IsEmpty());
}

TEST_P(Following, ClosesADeletedFileThatHasASuccessor) {
  scratch.append("job.log", "one\n");
  read();
  fs::remove(log);
  scratch.append("job.log", "two\n");
  EXPECT_EQ(read(FileFollower::kRotatedQuiet + 1s), "one\ntwo\n");
  EXPECT_EQ(open_streams(), 1U);
  EXPECT_THAT(sink.errors, IsEmpty());
}

TEST_P(Following, OutlastsMoreRotationsThanItKeepsFilesOpen) {
  constexpr std::size_t kRotationsPerPoll = 50;
  std::string written;
  read();
  for (std::size_t i = 0; i < 3 * FileFollower::kMaxOpenFiles; ++i) {
    if (i > 0) fs::rename(log, log + "." + std::to_string(10'000 + i));
    const std::string line = "line " + std::to_string(i) + "\n";
    scratch.append("job.log", line);
    written += line;
    if (i % kRotationsPerPoll == 0) read();
  }
  EXPECT_EQ(read(), written);
  EXPECT_LE(open_streams(), FileFollower::kMaxOpenFiles);
  EXPECT_THAT(sink.errors, IsEmpty());
}

TEST_P(Following, LosesAndRepeatsNothingUnderRandomRotation) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable
  std::multiset<std::string> written;
  read();
  for (int line = 0, rotations = 0; line < 600; ++line) {
    scratch.append("job.log", *written.insert("line " + std::to_string(line)) + "\n");
    const std::string rotated = log + "." + std::to_string(++rotations);
    const auto choice = random() % 20;
    if (choice < 6) read();
    if (choice == 6) fs::rename(log, rotated);
    if (choice == 7) fs::copy(log, rotated);
    if (choice == 6 || choice == 7) scratch.write("job.log", "");
  }
  std::multiset<std::string> seen;
  std::istringstream text(read());
  for (std::string line; std::getline(text, line);) seen.insert(line);
  EXPECT_EQ(seen, written);
}

INSTANTIATE_TEST_SUITE_P(Patterns, Following, ::testing::Values("job.log", "job.log*"));

TEST(FileFollower, KeepsRanksApartWhoseFilesBeginAlike) {
  const test::Scratch scratch;
  test::RecordingSink sink;
  scratch.write("nccl.host.7", "banner\n");
  scratch.write("nccl.host.71", "banner\n");
  FileFollower({glob_for_log_setting(scratch.path("nccl.%h.%p"))}, sink).poll();
  EXPECT_EQ(sink.text, "banner\nbanner\n");
}

TEST(FileFollower, ReadsAFileThatIsNamedLikeARotationAndBeginsAlike) {
  const test::Scratch scratch;
  test::RecordingSink sink;
  FileFollower follower({scratch.path("rank*")}, sink);
  const std::string banner(1000, '=');
  scratch.write("rank", banner + "first\n");
  follower.poll();
  scratch.write("rank-1", banner + "other\n");
  follower.poll();
  EXPECT_THAT(sink.text, EndsWith("other\n"));
}

TEST(FileFollower, FollowsMoreFilesThanItKeepsOpenAndSaysSo) {
  const test::Scratch scratch;
  test::RecordingSink sink;
  FileFollower follower({scratch.path("*.log")}, sink);
  constexpr std::size_t kFiles = 2 * FileFollower::kMaxOpenFiles + 1;
  for (const char* line : {"a\n", "b\n"}) {
    for (std::size_t i = 0; i < kFiles; ++i) scratch.append(std::to_string(i) + ".log", line);
    EXPECT_TRUE(follower.poll()) << "one poll is short, so that a signal is noticed";
    while (follower.poll()) {
    }
  }
  EXPECT_EQ(std::ranges::count(sink.text, 'a'), kFiles);
  EXPECT_EQ(std::ranges::count(sink.text, 'b'), kFiles);
  EXPECT_LE(sink.names.size() - sink.closed.size(), FileFollower::kMaxOpenFiles);
  EXPECT_THAT(sink.errors, Contains(HasSubstr("more than 512 log files")));
}

TEST(FileFollower, DoesNotLetAFloodedFileStarveAnother) {
  const test::Scratch scratch;
  test::RecordingSink sink;
  FileFollower follower({scratch.path("*.log")}, sink);
  const std::string flooded = scratch.write("a.log", "");
  follower.poll();
  scratch.write("b.log", "error");
  for (int polls = 1; polls <= 2; ++polls) {
    fs::resize_file(flooded, polls * (std::uintmax_t{40} << 20));  // more each time than one poll reads
    sink.text.clear();
    follower.poll();
  }
  EXPECT_TRUE(sink.text.ends_with("error"));
}

TEST(FileFollower, DoesNotBlockOnAPipe) {
  const test::Scratch scratch;
  test::RecordingSink sink;
  ASSERT_EQ(::mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  FileFollower({scratch.path("*")}, sink).poll();
  EXPECT_THAT(sink.errors, ElementsAre(HasSubstr("not a regular file")));
}

TEST(FileFollower, TurnsLogSettingsIntoGlobs) {
  EXPECT_EQ(glob_for_log_setting("/logs/nccl.%h.%p.100%%"), "/logs/nccl.*.*.100%");
  EXPECT_EQ(glob_for_log_setting("file:/logs/ucx_%t.log"), "/logs/ucx_*.log");
  EXPECT_EQ(glob_for_log_setting("stderr"), "");
}

}  // namespace
}  // namespace whichrank::host
