#include "lib/base/archive.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank {
namespace {

// "NAME=CONTENT;" for each file, or the error.
std::string listing(const std::string& path) {
  ArchiveReader reader(path);
  std::string text;
  while (true) {
    const Result<std::string> name = reader.next();
    if (!name) return name.error().message;
    if (name->empty()) return text;
    text += *name + "=";
    const Result<> read = reader.read([&](std::string_view bytes) { text += bytes; });
    if (!read) return read.error().message;
    text += ";";
  }
}

TEST(ArchiveReader, ReadsWhatOtherProgramsPack) {
  const test::Scratch scratch;
  scratch.write("job/a.log", "one");
  const std::string pack =
      "tar cf a.tar job && tar czf a.tgz job && for a in a.zip a.tar.xz a.tar.bz2; do "
      "python3 -m $([[ $a == *zip ]] && echo zipfile || echo tarfile) -c $a job; done && "
      "cmake -E tar cf a.tar.zst --zstd job";
  ASSERT_EQ(test::shell("cd " + scratch.path() + " && " + pack).status, 0);
  for (const char* name : {"a.tar", "a.tgz", "a.zip", "a.tar.xz", "a.tar.bz2", "a.tar.zst"}) {
    EXPECT_EQ(listing(scratch.path(name)), "job/a.log=one;") << name;
  }
}

TEST(ArchiveReader, NoticesAWrongChecksum) {
  const test::Scratch scratch;
  const std::string path = scratch.write("a.tgz", "");
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const std::string name = "caf\xc3\xa9/" + std::string(200, 'n');
  ArchiveWriter writer(file);
  writer.add_file(name, "one");
  ASSERT_TRUE(writer.finish());
  EXPECT_EQ(listing(path), name + "=one;");

  constexpr std::size_t kGzipTrailerBytes = 8;
  std::string bytes = *read_file(path);
  bytes[bytes.size() - kGzipTrailerBytes] ^= 1;
  EXPECT_THAT(listing(scratch.write("b.tgz", bytes)), testing::HasSubstr("damaged"));
}

}  // namespace
}  // namespace whichrank
