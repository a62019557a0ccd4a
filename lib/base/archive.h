#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lib/base/file.h"

struct archive;

// Archives, through libarchive. The reader and the writer have a source file each, so that a program links only the
// formats that it uses.
namespace whichrank {

// Writes a gzipped archive in GNU tar's format.
class ArchiveWriter {
 public:
  explicit ArchiveWriter(const Descriptor& file);

  void add_folder(const std::string& name);
  void add_link(const std::string& name, const std::string& target);
  void add_file(const std::string& name, std::string_view content);

  // All of an open regular file.
  void add_file(const std::string& name, const Descriptor& content);

  // False, with errno set, if anything could not be written.
  bool finish();

 private:
  void begin(const std::string& name, unsigned mode, std::int64_t size, const char* target = nullptr);
  void write(std::string_view bytes);
  void check(std::int64_t status);

  std::unique_ptr<archive, int (*)(archive*)> archive_;
  int error_ = 0;
};

// Reads a tar or zip archive from start to end. It may be compressed with gzip, zstd, xz or bzip2.
class ArchiveReader {
 public:
  explicit ArchiveReader(const std::string& path);
  ArchiveReader(ArchiveReader&&) noexcept;
  ArchiveReader& operator=(ArchiveReader&&) noexcept;
  ~ArchiveReader();

  // The next regular file's name, or "" at the end.
  Result<std::string> next();

  struct Member {
    enum class Kind { file, folder, link, hard_link, other };
    std::string name;  // empty at the end
    Kind kind = Kind::other;
    std::string target;  // of a link
  };

  // The next member, of whatever kind.
  Result<Member> next_member();

  // The content of that file, in pieces.
  Result<> read(const std::function<void(std::string_view)>& sink);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace whichrank
