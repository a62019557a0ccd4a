#include "lib/host/logs/file_follower.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "tests/sidecar/recording_sink.h"
#include "tests/support/scratch.h"

namespace whichrank::host {
namespace {

namespace fs = std::filesystem;

// Each test runs twice: with the log's own name, and with a glob that also matches its rotations.
class Following : public ::testing::TestWithParam<const char*> {
 protected:
  const std::string& read() {
    while (follower.poll()) {
    }
    return sink.text;
  }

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

TEST_P(Following, ReadsADeletedFileToItsEndAndLetsItGo) {
  scratch.append("job.log", "one\n");
  read();
  scratch.append("job.log", "two\n");
  fs::remove(log);
  EXPECT_EQ(read(), "one\ntwo\n");
  EXPECT_EQ(sink.closed.size(), 1U);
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

TEST(FileFollower, DoesNotBlockOnAPipe) {
  const test::Scratch scratch;
  test::RecordingSink sink;
  ASSERT_EQ(::mkfifo(scratch.path("pipe").c_str(), 0600), 0);
  FileFollower({scratch.path("*")}, sink).poll();
  EXPECT_THAT(sink.errors, ::testing::ElementsAre(::testing::HasSubstr("not a regular file")));
}

TEST(FileFollower, TurnsLogSettingsIntoGlobs) {
  EXPECT_EQ(glob_for_log_setting("/logs/nccl.%h.%p.100%%"), "/logs/nccl.*.*.100%");
  EXPECT_EQ(glob_for_log_setting("file:/logs/ucx_%t.log"), "/logs/ucx_*.log");
  EXPECT_EQ(glob_for_log_setting("stderr"), "");
}

}  // namespace
}  // namespace whichrank::host
