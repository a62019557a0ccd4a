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
