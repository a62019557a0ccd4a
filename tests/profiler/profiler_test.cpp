#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "lib/host/ranks/counter_reader.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank {
namespace {

using test::build_path;
using test::shell;

std::string shipped_plugin() { return build_path("lib/whichrank/") + counter_file::kPluginName; }

class Profiler : public ::testing::Test {
 protected:
  // `before` is shell text. Without a sanitizer, the plugin is the one that is shipped.
  test::Outcome drive(int version, const std::string& scenario, const std::string& sanitizer = "",
                      const std::string& before = "") {
    const std::string built = build_path("tests/profiler/");
    // ThreadSanitizer cannot cope with the address randomization of newer kernels.
    return shell(fmt::format(
        "cd {}; rm -f counters.*; export WHICHRANK_COUNTERS=$PWD; {} setarch -R {}drive{} {} {} {}", folder.path(),
        before, built, sanitizer.empty() ? "" : "_" + sanitizer,
        sanitizer.empty() ? shipped_plugin() : built + "libprofiler_" + sanitizer + ".so", version, scenario));
  }

  test::Scratch folder;
};

TEST_F(Profiler, CountsUnderEachVersionOfTheInterfaceAndEachSanitizer) {
  for (const char* sanitizer : {"", "address", "thread"}) {
    for (int version = 1; version <= 5; ++version) {
      for (const std::string scenario : {"counts", "kernels", "many", "forks", "unloads"}) {
        if (scenario == "kernels" && version < 3) continue;
        const test::Outcome outcome = drive(version, scenario, sanitizer);
        EXPECT_EQ(outcome.status, 0) << sanitizer << " v" << version << " " << scenario << "\n" << outcome.err;
      }
    }
  }
}

TEST_F(Profiler, ACallMakesNoSystemCallAndAllocatesNothing) { EXPECT_EQ(drive(5, "makes-no-system-call").status, 0); }

TEST_F(Profiler, DoesNothingWithoutAFolderOrRoomInIt) {
  EXPECT_EQ(drive(5, "does-nothing", "address", "WHICHRANK_COUNTERS=missing").status, 0);
  EXPECT_EQ(drive(5, "does-nothing", "address", "ulimit -f 8;").status, 0);
  EXPECT_EQ(drive(5, "does-nothing", "address", "ln -s /dev/full counters.0;").status, 0);
  EXPECT_EQ(drive(5, "does-nothing", "address").status, 1) << "the control";
}

TEST_F(Profiler, DoesNothingOnAFullVolume) {
  if (shell("unshare -rm true").status != 0) GTEST_SKIP() << "this needs a mount namespace";
  const auto on_tmpfs = [&](const char* size) {
    return drive(5, "does-nothing", "",
                 fmt::format("unshare -rm sh -c 'mount -t tmpfs -o size={} none $PWD && exec $0 $@'", size));
  };
  EXPECT_EQ(on_tmpfs("64k").status, 0);
  EXPECT_THAT(on_tmpfs("8m").err, ::testing::HasSubstr("does not hold")) << "the control";
}

TEST_F(Profiler, GivesWayToAnotherProfiler) {
  const std::string other = build_path("tests/profiler/libother_profiler.so");
  EXPECT_EQ(drive(4, "name").out, "whichrank");
  for (const std::string& site : {fmt::format("cp {} libnccl-profiler.so; LD_LIBRARY_PATH=$PWD", other),
                                  fmt::format("echo NCCL_PROFILER_PLUGIN={} >conf; NCCL_CONF_FILE=conf", other),
                                  fmt::format("cp {} libnccl-net.so; LD_PRELOAD=$PWD/libnccl-net.so", other)}) {
    EXPECT_EQ(drive(4, "name", "", site).out, "the site's") << site;
    EXPECT_EQ(drive(5, "name", "", site).out, "none") << site;
  }
  EXPECT_EQ(drive(4, "name", "", "echo NCCL_PROFILER_PLUGIN=none >conf; NCCL_CONF_FILE=conf").out, "none");
}

TEST_F(Profiler, StandsAsideOnAnRcclThatCrashes) {
  const std::string rccl = "LD_PRELOAD=" + build_path("tests/profiler/librccl.so");
  EXPECT_EQ(drive(4, "name", "", rccl + " RCCL_VERSION=22707").out, "none");
  EXPECT_EQ(drive(4, "name", "", rccl + " RCCL_VERSION=22803").out, "whichrank");
}

TEST_F(Profiler, NeedsNoVersionOfGlibcAndStartsNoThread) {
  EXPECT_EQ(shell("readelf -d " + shipped_plugin() + " | grep -oP 'NEEDED.*\\[\\K[^]]*'").out, "libdl.so.2\n");
  const std::string symbols = shell("nm -Du " + shipped_plugin()).out;
  EXPECT_THAT(symbols, ::testing::HasSubstr("mmap"));
  EXPECT_THAT(symbols, ::testing::Not(::testing::ContainsRegex("@|pthread_create|isoc2")));
}

TEST(CounterReader, TrustsNothingInTheFile) {
  const test::Scratch folder;
  const Descriptor lock(::open(folder.write("counters.0", "").c_str(), O_RDWR));
  struct flock whole{.l_type = F_WRLCK};
  ASSERT_EQ(::fcntl(lock.get(), F_OFD_SETLK, &whole), 0);
  host::CounterReader reader(folder.path());
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::size_t ranks = 0;
  for (int round = 0; round < 200; ++round) {
    // Small numbers get past the first checks, and large ones try the rest.
    std::vector<std::uint32_t> words(sizeof(counter_file::File) / 4 / (round % 10 == 9 ? 1000 : 1));
    for (std::uint32_t& word : words) word = random() % 4 == 0 ? random() : random() % 4;
    std::memcpy(words.data(), &counter_file::kMagic, sizeof counter_file::kMagic);
    folder.write("counters.0", {reinterpret_cast<const char*>(words.data()), 4 * words.size()});
    reader.poll();
    for (const auto& seen : {reader.still_ranks(), reader.moving_ranks(wall_now(), 15s)}) {
      ranks += seen.size();
      const Json json = to_json(Activity{.ranks = seen});
      EXPECT_LE(dump_json(json).size(), kActivityLimit + 64);
      EXPECT_TRUE(activity_from_json(json));
    }
  }
  EXPECT_GT(ranks, 0);
}

}  // namespace
}  // namespace whichrank
