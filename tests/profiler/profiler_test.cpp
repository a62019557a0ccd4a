#include <fmt/core.h>
#include <gmock/gmock.h>

#include "lib/model/counter_file.h"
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
        "cd {}; rm -f counters.*; export WHICHRANK_COUNTERS=$PWD FAKE_CUDA={}libcuda.so; {} setarch -R {}drive{} {} {} "
        "{}",
        folder.path(), built, before, built, sanitizer.empty() ? "" : "_" + sanitizer,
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

TEST_F(Profiler, CountsBesideANetworkPluginsProfilerWhereNcclLoadsBoth) {
  const std::string site = fmt::format("cp {} libnccl-net.so; LD_PRELOAD=$PWD/libnccl-net.so",
                                       build_path("tests/profiler/libother_profiler.so"));
  EXPECT_EQ(drive(7, "negotiates", "", site).out, "the site's");
  EXPECT_EQ(drive(8, "negotiates", "", site).out, "whichrank");
  EXPECT_EQ(drive(8, "negotiates", "", site + " NCCL_PROFILER_PLUGIN=whichrank").out, "the site's");
}

TEST_F(Profiler, StandsAsideOnAnRcclThatCrashes) {
  const std::string rccl = "LD_PRELOAD=" + build_path("tests/profiler/librccl.so");
  EXPECT_EQ(drive(4, "name", "", rccl + " RCCL_VERSION=22707").out, "none");
  EXPECT_EQ(drive(4, "name", "", rccl + " RCCL_VERSION=22803").out, "whichrank");
  // The mended 2.27.7 is known by the name under which it loads the plugin.
  const std::string as_mended =
      fmt::format("cp {} librccl-profiler.so; export WHICHRANK_COUNTERS=$PWD;", shipped_plugin());
  EXPECT_EQ(shell(fmt::format("cd {}; {} {} RCCL_VERSION=22707 {} ./librccl-profiler.so 4 name", folder.path(),
                              as_mended, rccl, build_path("tests/profiler/drive")))
                .out,
            "whichrank");
}

TEST_F(Profiler, NeedsNoVersionOfGlibcAndStartsNoThread) {
  EXPECT_EQ(shell("readelf -d " + shipped_plugin() + " | grep -oP 'NEEDED.*\\[\\K[^]]*'").out, "libdl.so.2\n");
  const std::string symbols = shell("nm -Du " + shipped_plugin()).out;
  EXPECT_THAT(symbols, ::testing::HasSubstr("mmap"));
  EXPECT_THAT(symbols, ::testing::Not(::testing::ContainsRegex("@|pthread_create|isoc2")));
}

}  // namespace
}  // namespace whichrank
