#include "sidecar/sources/dumps.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/file.h"
#include "sidecar/sources/dump_requests.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"

namespace whichrank::sidecar {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

class DumpFolder : public ::testing::Test {
 protected:
  void write(int first, int end) {
    for (int rank = first; rank < end; ++rank) scratch.write("trace_" + std::to_string(rank), dump);
  }

  void read() {
    dumps.poll();
    while (dumps.is_settling()) dumps.poll();
  }

  const std::string dump = *read_file(test::source_path("tests/recordings/jobs/live-healthy/input/trace_0"));
  test::Scratch scratch;
  http::Metrics metrics;
  Dumps dumps{{scratch.path("trace_*")}, 0, metrics};
};

// As PyTorch pickles a full recorder: each frame once, and then by reference.
std::string full_dump(int entries, int frames) {
  const auto text = [](const std::string& word) { return "U" + std::string(1, static_cast<char>(word.size())) + word; };
  std::string pickle = "\x80\x02}(" + text("unused") + "}q\x01(" + text("filename") + text("train.py") + "u";
  std::string entry = "}(" + text("process_group") + text("0") + text("default_pg") + "\x86" + text("frames") + "](";
  for (int frame = 0; frame < frames; ++frame) entry += "h\x01";
  entry += "e";
  for (int field = 0; field < 24; ++field) entry += "h\x01K\x07";
  pickle += text("entries") + "](";
  for (int i = 0; i < entries; ++i) pickle += entry + "u";
  return pickle + "eu.";
}

TEST_F(DumpFolder, ReadsALargeRecorderWithinTheDefaultMemoryLimitAndSaysWhenItCannot) {
  scratch.write("trace_3", full_dump(20000, 200));
  Dumps roomy{{scratch.path("trace_*")}, 0, metrics, 100 << 20};
  roomy.poll(true);
  EXPECT_EQ(roomy.report().traces.size(), 1);
  EXPECT_THAT(roomy.report().notes, testing::IsEmpty());
  for (const std::size_t memory : {8 << 20, 24 << 20}) {
    Dumps tight{{scratch.path("trace_*")}, 0, metrics, memory};
    tight.poll(true);
    EXPECT_THAT(tight.report().notes, testing::ElementsAre(testing::ContainsRegex("trace_3 was not read: .*memory")));
  }
}

TEST_F(DumpFolder, ReadsUpToItsLimitAndThenKeepsTheNewestAndSaysSo) {
  constexpr int kLimit = Dumps::kMaxDumps;
  write(0, kLimit);
  fs::last_write_time(scratch.path("trace_7"), fs::file_time_type::clock::now() - 1h);
  read();
  EXPECT_EQ(dumps.report().traces.size(), kLimit);
  EXPECT_THAT(metrics.text(), Not(HasSubstr("kind=\"dump\"")));

  write(kLimit, kLimit + 1);
  read();
  std::set<int> ranks;
  for (const auto& trace : dumps.report().traces) ranks.insert(trace.rank);
  EXPECT_EQ(ranks.size(), kLimit);
  EXPECT_TRUE(ranks.contains(kLimit));
  EXPECT_FALSE(ranks.contains(7));
  EXPECT_THAT(metrics.text(), HasSubstr("errors_total{kind=\"dump\"} 1"));
}

TEST_F(DumpFolder, KeepsADeletedDumpAndDoesNotWaitForOneThatWasNeverRead) {
  write(0, 1);
  read();
  write(1, 2);
  dumps.poll();
  EXPECT_TRUE(dumps.is_settling());
  fs::remove(scratch.path("trace_0"));
  fs::remove(scratch.path("trace_1"));
  dumps.poll();
  EXPECT_FALSE(dumps.is_settling());
  EXPECT_EQ(dumps.report().traces.size(), 1U);
}

TEST_F(DumpFolder, EveryRankIsAsked) {
  constexpr int kRanks = 300;
  std::vector<Descriptor> readers;
  for (int rank = 0; rank < kRanks; ++rank) {
    const std::string pipe = scratch.path("rank_" + std::to_string(rank) + ".pipe");
    ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
    readers.emplace_back(::open(pipe.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  }
  ASSERT_TRUE(DumpRequests(scratch.path("rank_"), dumps, metrics).begin_round(wall_now() + 1min, steady_now()));
  const auto was_asked = [](const Descriptor& reader) {
    char request = 0;
    return ::read(reader.get(), &request, 1) == 1;
  };
  EXPECT_EQ(std::ranges::count_if(readers, was_asked), kRanks);
}

}  // namespace
}  // namespace whichrank::sidecar
