#include "lib/host/logs/log_files.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr std::int64_t kHeadBytes = 512;
constexpr std::int64_t kTailBytes = 128;

std::int64_t nanoseconds(const statx_timestamp& time) {
  constexpr std::int64_t kLatestSecond = 9'000'000'000;  // a later one would overflow
  return std::clamp<std::int64_t>(time.tv_sec, 0, kLatestSecond) * 1'000'000'000 + time.tv_nsec;
}

std::optional<FileStatus> status_at(int folder, const char* path, int flags) {
  struct statx found{};
  if (::statx(folder, path, flags, STATX_BASIC_STATS | STATX_BTIME, &found) != 0) return std::nullopt;
  return FileStatus{.id = {.device = makedev(found.stx_dev_major, found.stx_dev_minor),
                           .inode = found.stx_ino,
                           .born_ns = (found.stx_mask & STATX_BTIME) != 0 ? nanoseconds(found.stx_btime) : 0},
                    .size = static_cast<std::int64_t>(found.stx_size),
                    .written_ns = nanoseconds(found.stx_mtime),
                    .is_regular = S_ISREG(found.stx_mode),
                    .is_deleted = found.stx_nlink == 0};
}

}  // namespace

std::vector<std::string> expand_glob(const std::string& pattern) {
  glob_t matches{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &matches) == 0)
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  ::globfree(&matches);
  // A file's own name may hold a bracket.
  if (paths.empty() && ::access(pattern.c_str(), F_OK) == 0) paths.push_back(pattern);
  return paths;
}

std::string glob_for_log_setting(std::string_view value, std::string_view hostname) {
  if (value.starts_with("file:")) value.remove_prefix(5);
  if (value == "stdout" || value == "stderr" || value.starts_with("/dev/std") || value.starts_with("/proc/")) return "";
  std::string pattern;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const bool substitutes = value[i] == '%' && i + 1 < value.size();
    if (!substitutes || value[++i] == '%') {
      pattern += value[i];
    } else {
      pattern += value[i] == 'h' ? hostname : "*";
    }
  }
  return pattern;
}

std::string literal_glob(std::string_view path) {
  std::string pattern;
  for (const char c : path) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

bool is_compressed(std::string_view path) { return path.ends_with(".gz") || path.ends_with(".tmp"); }

std::vector<std::string> rotations_of(const std::string& pattern) {
  std::vector<std::string> found = expand_glob(pattern + "[.-][0-9]*");
  std::erase_if(found, is_compressed);
  return found;
}

std::vector<std::string> rotated_from(const std::string& path) {
  std::vector<std::string> originals;
  for (std::size_t at = path.rfind('/') + 1; at + 1 < path.size(); ++at) {
    const bool is_separator = path[at] == '.' || path[at] == '-';
    if (is_separator && std::isdigit(static_cast<unsigned char>(path[at + 1])) != 0) {
      originals.push_back(path.substr(0, at));
    }
  }
  return originals;
}

std::optional<FileStatus> status_of(const std::string& path) { return status_at(AT_FDCWD, path.c_str(), 0); }
std::optional<FileStatus> status_of(const Descriptor& file) { return status_at(file.get(), "", AT_EMPTY_PATH); }

std::string bytes_at(const Descriptor& file, std::int64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::max<ssize_t>(::pread(file.get(), bytes.data(), count, offset), 0));
  return bytes;
}

ReadPosition ReadPosition::in(const Descriptor& file, std::int64_t offset) {
  const std::int64_t tail_bytes = std::min(offset, kTailBytes);
  return {.offset = offset,
          .head = bytes_at(file, 0, std::min(offset, kHeadBytes)),
          .tail = bytes_at(file, offset - tail_bytes, tail_bytes)};
}

void ReadPosition::advance(std::string_view bytes) {
  offset += std::ssize(bytes);
  head += bytes.substr(0, kHeadBytes - head.size());
  tail += bytes.substr(std::max<std::int64_t>(std::ssize(bytes) - kTailBytes, 0));
  tail.erase(0, std::max<std::int64_t>(std::ssize(tail) - kTailBytes, 0));
}

bool ReadPosition::holds_in(const Descriptor& file) const {
  const ReadPosition there = in(file, offset);
  return there.head == head && there.tail == tail;
}

std::uint64_t ReadPosition::hash() const { return stable_hash(head + tail); }

}  // namespace whichrank::host
