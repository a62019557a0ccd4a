#include "lib/host/logs/file_follower.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <tuple>

namespace whichrank::host {
namespace {

constexpr std::int64_t kBufferBytes = 256 << 10;
constexpr std::int64_t kBytesPerPoll = 32 << 20;
constexpr std::int64_t kCostOfOpening = 64 << 10;  // in bytes of a poll's allowance
constexpr std::size_t kFilesClosedAtOnce = 64;     // choosing them takes a look at every open file
constexpr Seconds kSweepInterval = 5s;             // between looks at rotated files that are closed
constexpr Seconds kRememberMissing = 10min;        // a listing can miss a file, which must not be read again as new

Descriptor open_log(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

FileFollower::FileFollower(std::vector<std::string> patterns, StreamSink& sink, std::int64_t not_before)
    : patterns_(std::move(patterns)), sink_(sink), not_before_(not_before) {
  timespec started{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &started);  // the clock that stamps files
  started_ns_ = started.tv_sec * 1'000'000'000 + started.tv_nsec;
}

// A pass reads the open files, and then those that it discovers. It takes as many polls as it needs.
bool FileFollower::poll(SteadyTime now) {
  now_ = now;
  allowance_ = kBytesPerPoll;
  const bool is_new_pass = turns_.empty();
  if (is_new_pass) begin_pass();
  take_turns();
  if (turns_.empty() && !pass_has_discovered_) {
    pass_has_discovered_ = true;
    discover();
    take_turns();
  }
  return !turns_.empty() || !is_new_pass;
}

void FileFollower::finish() {
  next_sweep_ = now_;
  poll(now_);
  for (const auto& [id, open] : open_) sink_.close(open.stream);
  open_.clear();
}

void FileFollower::begin_pass() {
  pass_has_discovered_ = false;
  pass_has_reported_ = false;
  std::map<std::uint64_t, FileId> oldest_first;
  for (const auto& [id, open] : open_) oldest_first[open.order] = id;
  for (const auto& [order, id] : oldest_first) turns_.push_back({.id = id});
}

void FileFollower::take_turns() {
  while (!turns_.empty() && allowance_ > 0 && take_turn(turns_.front())) turns_.pop_front();
}

// Returns false if the poll's allowance ran out first.
bool FileFollower::take_turn(Turn& turn) {
  if (!turn.path.empty() && !open(turn)) return true;
  auto entry = open_.find(turn.id);
  if (entry == open_.end()) return true;
  if (!entry->second.position.holds_in(entry->second.file)) {
    entry = move_to_copy(entry);
    if (entry == open_.end()) return true;
    turn = {.id = entry->first};
  }
  if (!turn.until) turn.until = status_of(entry->second.file).value_or(FileStatus{}).size;
  return read(entry->second, *turn.until);
}

bool FileFollower::read(OpenFile& open, std::int64_t until) {
  while (open.position.offset < until) {
    if (allowance_ <= 0) return false;
    buffer_.resize(kBufferBytes);
    const std::int64_t wanted = std::min(kBufferBytes, until - open.position.offset);
    const ssize_t count = ::pread(open.file.get(), buffer_.data(), wanted, open.position.offset);
    if (count < 0) report_unreadable(system_error("read", open.path).message);
    // Checked after the read: a file that was truncated and refilled meanwhile has given the wrong bytes.
    if (count <= 0 || !open.position.holds_in(open.file)) break;
    const std::string_view bytes(buffer_.data(), count);
    sink_.feed(open.stream, bytes);
    open.position.advance(bytes);
    open.grew_at = now_;
    allowance_ -= count;
  }
  return true;
}

// Returns false if there is nothing to read.
bool FileFollower::open(Turn& turn) {
  if (open_.contains(turn.id)) return false;
  OpenFile open{
      .path = turn.path, .live_path = turn.live_path, .file = open_log(turn.path), .order = ++opened_, .grew_at = now_};
  turn.path.clear();
  const std::optional<FileStatus> status = open.file ? status_of(open.file) : std::nullopt;
  if (!status && errno != ENOENT) {
    report_unreadable(system_error("read", open.path).message);
    return false;
  }
  if (!status || status->id != turn.id) lost_track_ = true;
  if (!status || open_.contains(status->id)) return false;
  turn.id = status->id;
  if (const auto closed = closed_.extract(turn.id)) {
    ReadPosition position = ReadPosition::in(open.file, closed.mapped().offset);
    if (position.hash() == closed.mapped().position_hash) open.position = std::move(position);
  } else if (is_copy_of_open_file(open.path, open.file, status->size)) {
    return false;
  }
  allowance_ -= kCostOfOpening;
  if (open_.size() == kMaxOpenFiles) make_room();
  // Evidence is cited by its line, and a stream counts lines from its own start.
  const std::int64_t offset = open.position.offset;
  open.stream = sink_.open(offset == 0 ? open.path : fmt::format("{} (from byte {})", open.path, offset));
  open_.emplace(turn.id, std::move(open));
  return true;
}

// Between its copy and its truncation, a log's content is in two files.
bool FileFollower::is_copy_of_open_file(const std::string& path, const Descriptor& file, std::int64_t size) const {
  return std::ranges::any_of(rotated_from(path), [&](const std::string& live_path) {
    const std::optional<FileStatus> status = status_of(live_path);
    const auto found = status ? open_.find(status->id) : open_.end();
    if (found == open_.end() || found->second.position.offset == 0) return false;
    const OpenFile& original = found->second;
    // If the original has just been truncated, move_to_copy() decides in the next pass.
    return ReadPosition::in(file, size).holds_in(original.file) || !original.position.holds_in(original.file);
  });
}

// After copy-and-truncate, the lines that were not yet read are only in the copy. With or without a copy, the
// truncated file is discovered again as a new one.
FileFollower::OpenFiles::iterator FileFollower::move_to_copy(OpenFiles::iterator truncated) {
  OpenFile open = std::move(truncated->second);
  open_.erase(truncated);
  for (const std::string& path : rotations_of(literal_glob(open.path))) {
    const std::optional<FileStatus> status = status_of(path);
    if (!status || open_.contains(status->id) || closed_.contains(status->id)) continue;
    Descriptor copy = open_log(path);
    // A copy that is shorter than what was read holds nothing new, but must not be read as a new file either.
    const bool is_shorter = status->size < open.position.offset;
    ReadPosition position = ReadPosition::in(copy, std::min(status->size, open.position.offset));
    if (position.head.empty() || !open.position.head.starts_with(position.head)) continue;
    if (!is_shorter && position.tail != open.position.tail) continue;
    open.file = std::move(copy);
    open.position = std::move(position);
    return open_.emplace(status->id, std::move(open)).first;
  }
  sink_.error(open.path + " was truncated, and no copy was found: what was written since the last poll is lost");
  sink_.close(open.stream);
  return open_.end();
}

// For a file that is open or closed. An open one has had its turn.
bool FileFollower::has_unread_bytes(const FileStatus& status) {
  const auto closed = closed_.find(status.id);
  if (closed == closed_.end()) return false;
  closed->second.seen_at = now_;
  return status.size != closed->second.offset || status.written_ns != closed->second.written_ns;
}

void FileFollower::discover() {
  const bool sweeps = now_ >= next_sweep_;
  if (sweeps) close_quiet_files();
  const bool lost_track = std::exchange(lost_track_, false);

  struct Found {
    std::int64_t written_ns;
    bool is_named;
    Turn turn;
  };
  std::vector<Found> found;
  const auto is_known = [&](const FileId& id) { return open_.contains(id) || closed_.contains(id); };
  for (const std::string& pattern : patterns_) {
    std::map<std::string, bool> is_new;  // by the paths that the pattern names
    for (const std::string& path : expand_glob(pattern)) {
      const std::optional<FileStatus> status = status_of(path);
      if (!status || status->written_ns / 1'000'000'000 < not_before_) continue;
      // One that is compressed while we run holds what we have read.
      const bool is_wanted = !is_known(status->id) && (first_pass_ || !is_compressed(path));
      if (is_wanted && !status->is_regular) report_unreadable(path + " is not a regular file");
      if (!status->is_regular) continue;
      is_new[path] = is_wanted;
      if (is_wanted || has_unread_bytes(*status)) {
        found.push_back({status->written_ns, true, {.id = status->id, .path = path, .live_path = path}});
      }
    }

    const bool has_new = std::ranges::any_of(is_new, [](const auto& entry) { return entry.second; });
    if (!has_new && !lost_track && !(sweeps && !closed_.empty())) continue;
    for (const std::string& path : rotations_of(is_new.contains(pattern) ? literal_glob(pattern) : pattern)) {
      const std::optional<FileStatus> status = status_of(path);
      if (!status || !status->is_regular) continue;
      const std::vector<std::string> originals = rotated_from(path);
      const auto original = std::ranges::find_if(originals, [&](const auto& name) { return is_new.contains(name); });
      const bool has_original = original != originals.end();
      // A rotated file that nobody named is ours only if it came and went between two passes.
      const bool came_and_went = has_original && (is_new[*original] || lost_track) && !first_pass_ &&
                                 status->written_ns >= started_ns_ && !is_known(status->id);
      const bool is_named_and_new = is_new.contains(path) && is_new[path];
      if (came_and_went || is_named_and_new || has_unread_bytes(*status)) {
        const std::string& live_path = has_original ? *original : path;
        found.push_back({status->written_ns, !has_original, {.id = status->id, .path = path, .live_path = live_path}});
      }
    }
  }

  // Oldest first. File times are coarse, so of two with one time, the rotated one goes first.
  std::ranges::stable_sort(found, {}, [](const Found& file) { return std::pair(file.written_ns, file.is_named); });
  for (Found& file : found) turns_.push_back(std::move(file.turn));
  first_pass_ = false;
  if (!sweeps) return;
  std::erase_if(closed_, [&](const auto& entry) { return now_ - entry.second.seen_at > kRememberMissing; });
  next_sweep_ = now_ + kSweepInterval;
}

// A file counts as rotated only once its successor has bytes: a writer that was never told goes on with the old one.
FileFollower::Standing FileFollower::standing_of(const FileId& id, const OpenFile& open) {
  const std::optional<FileStatus> live = status_of(open.live_path);
  if (live && live->id == id) return Standing::named;
  const bool is_read = status_of(open.file).value_or(FileStatus{}).size <= open.position.offset;
  return live && live->size > 0 && is_read ? Standing::rotated : Standing::nameless;
}

void FileFollower::close(const FileId& id) {
  const auto entry = open_.extract(id);
  const OpenFile& open = entry.mapped();
  sink_.close(open.stream);
  const std::optional<FileStatus> status = status_of(open.file);
  if (!status || status->is_deleted) return;
  closed_[id] = {.offset = open.position.offset,
                 .position_hash = open.position.hash(),
                 .written_ns = status->written_ns,
                 .seen_at = now_};
}

void FileFollower::close_quiet_files() {
  std::vector<FileId> quiet;
  for (const auto& [id, open] : open_) {
    const Seconds silence = now_ - open.grew_at;
    if (silence < kRotatedQuiet) continue;
    const Standing standing = standing_of(id, open);
    const bool is_given_up = standing == Standing::nameless && silence >= kDeletedQuiet;
    if (is_given_up) sink_.error(open.path + " was deleted or moved and has been silent for a day, so it is closed");
    if (is_given_up || standing == Standing::rotated) quiet.push_back(id);
  }
  for (const FileId& id : quiet) close(id);
}

void FileFollower::make_room() {
  std::vector<std::tuple<Standing, SteadyTime, std::uint64_t, FileId>> files;
  files.reserve(open_.size());
  for (const auto& [id, open] : open_) files.emplace_back(standing_of(id, open), open.grew_at, open.order, id);
  std::ranges::sort(files);
  // While there are rotated files, no other is closed.
  const Standing first = std::get<Standing>(files.front());
  files.resize(kFilesClosedAtOnce);
  for (const auto& [standing, grew_at, order, id] : files) {
    if (standing == first) close(id);
  }
  if (first == Standing::named) {
    sink_.error(
        fmt::format("more than {} log files: the quietest are closed until they grow, and one that is deleted "
                    "while it is closed is not read further",
                    kMaxOpenFiles));
  } else if (first == Standing::nameless) {
    sink_.error(fmt::format("{} log files were deleted or moved: the quietest are not read further", kMaxOpenFiles));
  }
}

// Once a pass, because the log drops only a message that repeats the one before it.
void FileFollower::report_unreadable(const std::string& message) {
  if (!pass_has_reported_) sink_.error(message);
  pass_has_reported_ = true;
}

}  // namespace whichrank::host
