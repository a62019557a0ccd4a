#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "lib/host/node/host_fs.h"

struct gzFile_s;

// Gzipped archives in GNU tar's format. A library for it would add megabytes to the image, for these hundred lines.
namespace whichrank::host {

using GzipFile = std::unique_ptr<gzFile_s, int (*)(gzFile_s*)>;

class ArchiveWriter {
 public:
  explicit ArchiveWriter(const Descriptor& file);

  void add(const std::string& name, const TreeEntry& entry);

  // All of an open regular file.
  void add(const std::string& name, const Descriptor& content);

  // False, with errno set, if anything could not be written.
  bool finish();

 private:
  void begin(const std::string& name, char type, std::uint64_t size, const std::string& target = "");
  void write(std::string_view bytes);
  void pad();

  GzipFile file_;
  std::uint64_t written_ = 0;
  int error_ = 0;
};

class ArchiveReader {
 public:
  explicit ArchiveReader(const std::string& path);

  // The next regular file's name, or "" at the end.
  Result<std::string> next();

  // The content of that file, in pieces.
  Result<> read(const std::function<void(std::string_view)>& sink);

 private:
  bool fill(std::string& bytes);

  GzipFile file_;
  std::uint64_t unread_ = 0;
};

// As an archive that unpacks into one folder, `host`.
Result<> write_archive(const std::string& path, const Recording& recording);

}  // namespace whichrank::host
