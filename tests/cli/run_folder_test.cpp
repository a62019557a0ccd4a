#include "cli/run/run_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <random>

#include "lib/base/file.h"
#include "tests/support/scratch.h"

namespace whichrank::cli {
namespace {

TEST(RunFolder, PlacesAnotherMembersTimesOnOurClockWhateverItsOwnSays) {
  std::mt19937 chance(17);  // NOLINT(bugprone-random-generator-seed): the same skews every time
  for (int i = 0; i < 100; ++i) {
    const test::Scratch folder;
    RunFolder ours(folder.path(), "a");
    Member own;
    ASSERT_TRUE(ours.join(own));
    const double skew = std::uniform_real_distribution(-1.0, 1.0)(chance) * std::pow(10, i % 6);
    const double now = unix_seconds(wall_now());
    const std::string path = folder.path("b.member");
    ASSERT_TRUE(
        write_file(path, fmt::format(R"({{"written": {:.6f}, "printed": {:.6f}}})", now + skew, now + skew - 7)));
    // As if it had been written with the same delay as ours.
    const double our_stamp = (*parse_json(*read_file(folder.path("a.member"))))["written"];
    struct stat status{};
    ASSERT_EQ(::stat(folder.path("a.member").c_str(), &status), 0);
    const std::array<timespec, 2> times{status.st_mtim, status.st_mtim};
    ASSERT_EQ(::utimensat(AT_FDCWD, path.c_str(), times.data(), 0), 0);

    const Members members = ours.read();
    ASSERT_TRUE(members.contains("b")) << skew;
    EXPECT_TRUE(is_heard(members.at("b"))) << skew;
    EXPECT_NEAR(unix_seconds(members.at("b").printed_at.value_or(WallTime())), our_stamp - 7, 1e-3) << skew;
  }
}

}  // namespace
}  // namespace whichrank::cli
