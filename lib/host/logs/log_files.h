#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/file.h"

// Finding log files by their names, and knowing one again under another name.
namespace whichrank::host {

std::vector<std::string> expand_glob(const std::string& pattern);

// Turns a value of NCCL_DEBUG_FILE or UCX_LOG_FILE into a glob; "" if it names a standard stream.
std::string glob_for_log_setting(std::string_view value, std::string_view hostname = "*");

// The glob that matches this path alone.
std::string literal_glob(std::string_view path);

bool is_compressed(std::string_view path);

// What logrotate, UCX and the kubelet rename a log to: PATH.1, PATH-20260101, PATH.20260101-120000.
// For every PATH that the glob matches, and without the compressed files.
std::vector<std::string> rotations_of(const std::string& pattern);

// The paths that this one would be a rotation of.
std::vector<std::string> rotated_from(const std::string& path);

struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t born_ns = 0;  // a deleted file's inode soon goes to a new one; 0 if the file system does not say

  auto operator<=>(const FileId&) const = default;
};

struct FileStatus {
  FileId id;
  std::int64_t size = 0;
  std::int64_t written_ns = 0;  // since 1970
  bool is_regular = false;
  bool is_deleted = false;
};

// These leave errno set when they give nothing.
std::optional<FileStatus> status_of(const std::string& path);
std::optional<FileStatus> status_of(const Descriptor& file);

// Fewer than `count` if the file ends first.
std::string bytes_at(const Descriptor& file, std::int64_t offset, std::size_t count);

// How far a file was read. The first and the last bytes that were read tell whether a file still has that content.
struct ReadPosition {
  std::int64_t offset = 0;
  std::string head;
  std::string tail;

  static ReadPosition in(const Descriptor& file, std::int64_t offset);
  void advance(std::string_view bytes);
  bool holds_in(const Descriptor& file) const;
  std::uint64_t hash() const;
};

}  // namespace whichrank::host
