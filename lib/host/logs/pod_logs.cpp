#include "lib/host/logs/pod_logs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMarkBytes = 64;   // covers the first record's time stamp
constexpr std::string_view kLive = "~";  // sorts after every time stamp

std::vector<std::string> list(const Descriptor& folder) {
  std::vector<std::string> names;
  DIR* directory = ::fdopendir(::openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory == nullptr) return names;
  while (const dirent* entry = ::readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  ::closedir(directory);
  return names;
}

// RESTART.log, RESTART.log.STAMP or RESTART.log.STAMP.gz; in the order in which they were written.
struct LogName {
  std::int64_t restart = 0;
  std::string stamp;
  bool compressed = false;

  auto operator<=>(const LogName&) const = default;

  std::string text() const {
    return std::to_string(restart) + ".log" + (stamp == kLive ? "" : "." + stamp) + (compressed ? ".gz" : "");
  }
};

std::optional<LogName> parse_name(const std::string& name) {
  std::vector<std::string> parts = split(name, '.');
  const bool compressed = parts.size() == 4 && parts.back() == "gz";
  if (compressed) parts.pop_back();
  if (parts.size() < 2 || parts.size() > 3 || parts[1] != "log" || !parse_int(parts[0])) return std::nullopt;
  return LogName{*parse_int(parts[0]), parts.size() == 3 ? parts[2] : std::string(kLive), compressed};
}

// The files from `at` on. One that is being compressed counts once.
std::vector<LogName> files_from(const Descriptor& folder, const LogPosition& at) {
  std::vector<LogName> files;
  for (const std::string& text : list(folder)) {
    const auto name = parse_name(text);
    if (name && std::tie(name->restart, name->stamp) > std::tie(at.restart, at.after)) files.push_back(*name);
  }
  std::sort(files.begin(), files.end());
  const auto same = [](const LogName& a, const LogName& b) { return a.restart == b.restart && a.stamp == b.stamp; };
  files.erase(std::unique(files.begin(), files.end(), same), files.end());
  return files;
}

std::string read_at(const Descriptor& file, bool compressed, std::int64_t offset, std::size_t limit) {
  std::string bytes;
  if (!compressed) {
    struct stat status{};
    if (::fstat(file.get(), &status) != 0 || status.st_size <= offset) return bytes;
    bytes.resize(std::min<std::size_t>(limit, status.st_size - offset));
    bytes.resize(std::max<ssize_t>(::pread(file.get(), bytes.data(), bytes.size(), offset), 0));
    return bytes;
  }
  ::lseek(file.get(), 0, SEEK_SET);
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> unpacked(::gzdopen(::dup(file.get()), "rb"), ::gzclose);
  if (!unpacked || ::gzseek(unpacked.get(), offset, SEEK_SET) != offset) return bytes;
  bytes.resize(limit);
  bytes.resize(std::max(::gzread(unpacked.get(), bytes.data(), limit), 0));
  bytes.shrink_to_fit();  // a batch may hold thousands of small files
  return bytes;
}

std::int64_t mark_of(const Descriptor& file, bool compressed, std::int64_t offset) {
  const std::string head = read_at(file, compressed, 0, std::min<std::size_t>(offset, kMarkBytes));
  return static_cast<std::int64_t>(stable_hash(head) >> 1);
}

// The runtime writes to a renamed file until it has reopened the log, so a file has ended only once the next has begun.
bool has_ended(const Descriptor& folder, std::span<const LogName> files) {
  if (files.size() != 2 || files[1].restart != files[0].restart) return files.size() > 1;
  struct stat next{};
  return ::fstatat(folder.get(), files[1].text().c_str(), &next, AT_SYMLINK_NOFOLLOW) == 0 && next.st_size > 0;
}

// A listing can miss a file that is renamed meanwhile, so it counts only if the next one agrees.
std::vector<LogName> settled_files_from(const Descriptor& folder, const LogPosition& at) {
  std::vector<LogName> files = files_from(folder, at);
  while (true) {
    std::vector<LogName> again = files_from(folder, at);
    if (again == files) return files;
    files = std::move(again);
  }
}

Result<> read_container(const Descriptor& folder, const std::string& container, std::size_t limit, LogBatch& batch) {
  LogPosition& at = batch.cursor[container];
  std::vector<LogName> listing = settled_files_from(folder, at);
  std::span<const LogName> files = listing;
  if (files.empty() && at.offset > 0) {
    batch.chunks.push_back({.container = container, .restart = at.restart, .after_gap = true});
    at.offset = 0;
  }
  while (limit > 0 && !files.empty()) {
    const LogName name = files.front();
    const Descriptor file = open_beneath(folder, name.text());
    const int open_error = errno;
    // A rotated file's name never passes to another file. The live one's does, at each rotation.
    if (!file || name.stamp == kLive) {
      std::vector<LogName> current = settled_files_from(folder, at);
      if (!std::ranges::equal(current, files)) {
        listing = std::move(current);
        files = listing;
        continue;
      }
    }
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
      errno = file ? EINVAL : open_error;
      return system_error("read", container + "/" + name.text());
    }

    const bool ended = has_ended(folder, files);
    const bool is_next_run = name.restart != at.restart;
    const bool gap = at.offset > 0 && (is_next_run || mark_of(file, name.compressed, at.offset) != at.mark);
    if (is_next_run) at = {.restart = name.restart};
    if (gap) at.offset = 0;
    std::string bytes = read_at(file, name.compressed, at.offset, limit);
    at.offset += static_cast<std::int64_t>(bytes.size());
    at.mark = mark_of(file, name.compressed, at.offset);
    limit -= bytes.size();
    if (gap || !bytes.empty()) batch.chunks.push_back({container, at.restart, std::move(bytes), gap});
    if (limit == 0 || !ended) break;
    at = {.restart = at.restart, .after = name.stamp};
    files = files.subspan(1);
  }
  return {};
}

}  // namespace

Descriptor open_beneath(const Descriptor& folder, const std::string& name, int flags) {
  if (name.empty() || name == ".." || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    errno = EINVAL;
    return Descriptor();
  }
  return Descriptor(::openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags));
}

Result<LogBatch> read_pod_logs(const Descriptor& pod_folder, const std::vector<std::string>& containers,
                               LogCursor cursor, std::size_t limit) {
  std::set<std::string> wanted;
  for (const std::string& name : list(pod_folder)) {
    const bool named = std::find(containers.begin(), containers.end(), name) != containers.end();
    if (containers.empty() ? !name.starts_with("whichrank-") : named) wanted.insert(name);
  }
  std::erase_if(cursor, [&](const auto& entry) { return !wanted.contains(entry.first); });

  LogBatch batch{.cursor = std::move(cursor)};
  Result<> outcome;
  for (const std::string& container : wanted) {
    const Descriptor folder = open_beneath(pod_folder, container, O_DIRECTORY);
    const Result<> read = folder ? read_container(folder, container, limit / wanted.size(), batch)
                                 : Result<>(system_error("read", container));
    if (!read) outcome = read;
  }
  if (!outcome && batch.chunks.empty()) return outcome.error();
  return batch;
}

}  // namespace whichrank::host
