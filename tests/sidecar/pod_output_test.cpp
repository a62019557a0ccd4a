#include "sidecar/sources/pod_output.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "lib/protocol/output.h"
#include "tests/sidecar/recording_sink.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::sidecar {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PodFolder : public ::testing::Test {
 protected:
  const std::string& read() {
    while (output.poll(0, {}) > 0) {
    }
    return sink.text;
  }

  void rotate(const std::string& stamp) { fs::rename(live, live + "." + stamp); }

  test::Scratch scratch;
  test::RecordingSink sink;
  PodOutput output{PodOutput::from_folder(scratch.path(), {}), sink};
  const std::string live = scratch.path("main/0.log");
};

TEST_F(PodFolder, FollowsRotationAndCompressionAsOneStream) {
  scratch.append("main/0.log", "one\n");
  read();
  scratch.append("main/0.log", "two\n");
  rotate("20260101-000001");
  scratch.append("main/0.log", "three\n");
  rotate("20260101-000002");
  ASSERT_EQ(test::shell("gzip " + live + ".20260101-000001").status, 0);
  scratch.append("main/0.log", "four\n");
  EXPECT_EQ(read(), "one\ntwo\nthree\nfour\n");
  EXPECT_THAT(sink.names, ElementsAre("main/0.log"));
}

TEST_F(PodFolder, StaysWithARenamedFileUntilTheNextHasBegun) {
  scratch.append("main/0.log", "one\n");
  rotate("20260101-000001");
  scratch.append("main/0.log", "");
  read();
  scratch.append("main/0.log.20260101-000001", "two\n");
  scratch.append("main/0.log", "three\n");
  EXPECT_EQ(read(), "one\ntwo\nthree\n");
}

TEST_F(PodFolder, FollowsRestartsInNumberOrder) {
  scratch.append("main/9.log", "nine\n");
  read();
  scratch.append("main/9.log", "last words\n");
  scratch.append("main/10.log", "ten\n");
  EXPECT_EQ(read(), "nine\nlast words\nten\n");
  EXPECT_THAT(sink.closed, ElementsAre("main/9.log"));
}

TEST_F(PodFolder, SaysSoWhenOutputWasDeletedUnread) {
  scratch.append("main/0.log", "one\n");
  read();
  scratch.write("main/0.log", "much later\n");
  EXPECT_EQ(read(), "one\nmuch later\n");
  EXPECT_THAT(sink.errors, ElementsAre(HasSubstr("deleted before it was read")));
}

TEST_F(PodFolder, SaysOnceThatTheLiveFileWasDeletedAndReadsTheNext) {
  scratch.append("main/0.log", "one\n");
  read();
  fs::remove(live);
  read();
  EXPECT_THAT(sink.errors, ElementsAre(HasSubstr("deleted")));
  scratch.append("main/0.log", "two\n");
  EXPECT_EQ(read(), "one\ntwo\n");
  EXPECT_EQ(sink.errors.size(), 1U);
}

TEST_F(PodFolder, ReadsThousandsOfRotatedFilesInOrder) {
  std::string written;
  for (int stamp = 10'000; stamp < 12'000; ++stamp) {
    const std::string line = std::to_string(stamp) + "\n";
    scratch.write("main/0.log." + std::to_string(stamp), line);
    written += line;
  }
  EXPECT_EQ(read(), written);
}

TEST_F(PodFolder, ReadsABacklogInBoundedChunks) {
  const std::string backlog(3 << 20, 'x');
  scratch.append("main/0.log", backlog);
  EXPECT_EQ(output.poll(0, {}), 512U << 10);
  EXPECT_EQ(read().size(), backlog.size());
}

TEST_F(PodFolder, LeavesOutItsOwnOutput) {
  scratch.append("whichrank-sidecar/0.log", "a quoted error\n");
  EXPECT_EQ(read(), "");
}

TEST(PodLogs, ReachNothingOutsideThePodsFolder) {
  const test::Scratch scratch;
  const std::string secret = scratch.write("other/main/0.log", "secret\n");
  scratch.write("mine/linked-file/ignored", "");
  fs::create_symlink(secret, scratch.path("mine/linked-file/0.log"));
  fs::create_directory_symlink(scratch.path("other/main"), scratch.path("mine/linked-folder"));
  const Descriptor mine(::open(scratch.path("mine").c_str(), O_RDONLY));
  const LogCursor made_up = {{"../other/main", {}}, {"linked-file", {.after = "../../other/main/0.log"}}};

  for (const std::string container : {"linked-file", "linked-folder", "../other/main", ".."}) {
    const auto batch = host::read_pod_logs(mine, {container}, made_up, 1000);
    EXPECT_TRUE(!batch || batch->chunks.empty()) << container;
  }
}

TEST(PodLogs, ABatchSurvivesTheWire) {
  const LogBatch batch{{{"main", 2, std::string("a\0\xff\n", 4), true}, {"b", 0, "x"}}, {{"main", {2, "t", 5, 6}}}};
  const std::string encoded = protocol::encode_batch(batch);
  EXPECT_EQ(protocol::encode_batch(*protocol::decode_batch(encoded)), encoded);
  EXPECT_EQ(protocol::decode_batch(encoded)->chunks[0].bytes, batch.chunks[0].bytes);
  EXPECT_FALSE(protocol::decode_batch(encoded.substr(0, encoded.size() - 1)));
}

}  // namespace
}  // namespace whichrank::sidecar
