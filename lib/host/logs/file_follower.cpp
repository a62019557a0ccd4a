#include "lib/host/logs/file_follower.h"

#include <fcntl.h>
#include <glob.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <tuple>

namespace whichrank::host {
namespace {

constexpr std::size_t kBufferBytes = 256 << 10;
constexpr std::size_t kBytesPerPoll = 32 << 20;
constexpr std::size_t kHeadBytes = 512;
constexpr std::size_t kTailBytes = 128;

Descriptor open_log(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

bool same_file(const struct stat& a, const struct stat& b) { return a.st_dev == b.st_dev && a.st_ino == b.st_ino; }

std::string bytes_at(const Descriptor& file, std::int64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(std::max<ssize_t>(::pread(file.get(), bytes.data(), count, offset), 0));
  return bytes;
}

bool is_compressed(const std::string& path) { return path.ends_with(".gz") || path.ends_with(".tmp"); }

// What logrotate, UCX and the kubelet rename a log to: PATH.1, PATH-20260101, PATH.20260101-120000.
std::vector<std::string> rotations_of(const std::string& path) {
  std::string literal;
  for (const char c : path)
    literal += std::string_view("*?[\\").find(c) == std::string::npos ? std::string{c} : std::string{'\\', c};
  std::vector<std::string> found = expand_glob(literal + "[.-][0-9]*");
  std::erase_if(found, is_compressed);
  return found;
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

FileFollower::FileFollower(std::vector<std::string> patterns, StreamSink& sink, std::int64_t not_before)
    : patterns_(std::move(patterns)), sink_(sink), not_before_(not_before) {
  ::clock_gettime(CLOCK_REALTIME_COARSE, &started_);  // the clock that stamps files
}

bool FileFollower::continues(const Followed& followed, const Descriptor& file) {
  const auto tail_at = followed.offset - static_cast<std::int64_t>(followed.tail.size());
  return bytes_at(file, tail_at, followed.tail.size()) == followed.tail &&
         bytes_at(file, 0, followed.head.size()) == followed.head;
}

bool FileFollower::is_followed(const struct stat& identity) const {
  return std::any_of(files_.begin(), files_.end(), [&](const Followed& f) { return same_file(f.identity, identity); });
}

// Between its copy and its truncation, a log's content is in two files.
bool FileFollower::is_copy_of_followed(const std::string& path, const Descriptor& file) const {
  return std::any_of(files_.begin(), files_.end(), [&](const Followed& original) {
    struct stat now{};
    if (path == original.path || !path.starts_with(original.path)) return false;
    const std::vector<std::string> rotations = rotations_of(original.path);
    if (std::find(rotations.begin(), rotations.end(), path) == rotations.end()) return false;
    if (::stat(original.path.c_str(), &now) != 0 || !same_file(now, original.identity)) return false;
    const std::string head = bytes_at(file, 0, original.head.size());
    return head.empty() ? original.offset > 0 : original.offset > 0 && original.head.starts_with(head);
  });
}

// After copy-and-truncate, the lines that were not yet read are only in the copy.
bool FileFollower::move_to_copy(Followed& followed) const {
  for (const std::string& path : rotations_of(followed.path)) {
    Descriptor copy = open_log(path);
    struct stat identity{};
    if (!copy || ::fstat(copy.get(), &identity) != 0 || is_followed(identity)) continue;
    const std::string head = bytes_at(copy, 0, followed.head.size());
    if (head.empty() || !followed.head.starts_with(head)) continue;
    // A copy that is shorter than what was read holds nothing new, but must not be read as a new file either.
    if (identity.st_size >= followed.offset && !continues(followed, copy)) continue;
    if (identity.st_size < followed.offset) followed.tail.clear();
    followed.head = head;
    followed.file = std::move(copy);
    followed.identity = identity;
    return true;
  }
  return false;
}

void FileFollower::drain(Followed& followed) {
  buffer_.resize(kBufferBytes);
  while (allowance_ > 0) {
    const ssize_t count =
        ::pread(followed.file.get(), buffer_.data(), std::min(kBufferBytes, allowance_), followed.offset);
    if (count < 0) sink_.error(system_error("read", followed.path).message);
    // Checked after the read: a file that was truncated and refilled meanwhile has given the wrong bytes.
    if (count <= 0 || !continues(followed, followed.file)) return;
    const std::string_view bytes(buffer_.data(), count);
    sink_.feed(followed.stream, bytes);
    followed.head += bytes.substr(0, kHeadBytes - followed.head.size());
    followed.tail += bytes.substr(bytes.size() - std::min(bytes.size(), kTailBytes));
    followed.tail.erase(0, followed.tail.size() - std::min(followed.tail.size(), kTailBytes));
    followed.offset += count;
    allowance_ -= count;
  }
}

void FileFollower::follow(const std::string& path) {
  Followed followed{.path = path, .file = open_log(path)};
  if (!followed.file || ::fstat(followed.file.get(), &followed.identity) != 0) {
    if (errno != ENOENT) sink_.error(system_error("read", path).message);
    return;
  }
  if (is_followed(followed.identity) || is_copy_of_followed(path, followed.file)) return;
  if (files_.size() == kMaxFiles) return sink_.error("following 512 files, which is the limit");
  followed.stream = sink_.open(path);
  drain(files_.emplace_back(std::move(followed)));
}

void FileFollower::discover() {
  std::set<std::tuple<std::int64_t, std::int64_t, bool, std::string>> oldest_first;
  const auto consider = [&](const std::string& path, bool named) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || is_followed(status) || status.st_mtim.tv_sec < not_before_) return;
    const auto written = std::tie(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    // A rotated file that nobody named is ours only if it came and went between two polls.
    if (!named && (first_scan_ || written < std::tie(started_.tv_sec, started_.tv_nsec))) return;
    // One that is compressed while we run holds what we have read.
    if (is_compressed(path) && !first_scan_) return;
    if (!S_ISREG(status.st_mode)) return sink_.error(path + " is not a regular file");
    oldest_first.emplace(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, named, path);
  };
  for (const std::string& pattern : patterns_) {
    for (const std::string& path : expand_glob(pattern)) {
      const std::size_t known = oldest_first.size();
      consider(path, true);
      if (oldest_first.size() == known) continue;
      for (const std::string& rotated : rotations_of(path)) consider(rotated, false);
    }
  }
  for (const auto& entry : oldest_first) follow(std::get<std::string>(entry));
  first_scan_ = false;
}

bool FileFollower::poll() {
  allowance_ = kBytesPerPoll;
  for (auto followed = files_.begin(); followed != files_.end() && allowance_ > 0;) {
    struct stat now{};
    const bool deleted = ::fstat(followed->file.get(), &now) != 0 || now.st_nlink == 0;
    const bool readable = continues(*followed, followed->file) || move_to_copy(*followed);
    if (readable) drain(*followed);
    if (readable && (!deleted || allowance_ == 0)) {
      ++followed;
    } else {
      sink_.close(followed->stream);  // a truncated file is found again, as a new one
      followed = files_.erase(followed);
    }
  }
  if (allowance_ > 0) discover();
  return allowance_ == 0;
}

void FileFollower::finish() {
  for (const Followed& followed : files_) sink_.close(followed.stream);
  files_.clear();
}

}  // namespace whichrank::host
