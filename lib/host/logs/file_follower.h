#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/host/logs/log_files.h"

namespace whichrank::host {

// Where followed bytes go. A stream is one run of bytes in order.
class StreamSink {
 public:
  virtual ~StreamSink() = default;
  virtual std::size_t open(const std::string& name) = 0;
  virtual void feed(std::size_t stream, std::string_view bytes) = 0;
  virtual void close(std::size_t stream) = 0;
  virtual void error(const std::string& message) = 0;
};

// Follows the files that match some globs, from their start, through renaming, copy-and-truncate, truncation and
// deletion. There may be any number of them: a file that was closed is opened again when it grows.
class FileFollower {
 public:
  static constexpr std::size_t kMaxOpenFiles = 512;
  // A writer goes on with a rotated file until it has opened the new one.
  static constexpr Seconds kRotatedQuiet = 30s;
  // A deleted file cannot be opened again, but its disk space is not freed while it is open.
  static constexpr Seconds kDeletedQuiet = 24h;

  // A file is left alone until it is written to after `not_before`, in seconds since 1970.
  FileFollower(std::vector<std::string> patterns, StreamSink& sink, std::int64_t not_before = 0);

  // Reads what is new, up to a bound. Returns true if there may be more.
  bool poll(SteadyTime now = steady_now());

  // Ends every stream, so that a last line with no newline counts.
  void finish();

 private:
  struct OpenFile {
    std::string path;       // when it was opened
    std::string live_path;  // where its writer's next file appears, which differs if it was found already rotated
    Descriptor file;
    std::size_t stream = 0;
    ReadPosition position;
    std::uint64_t order = 0;  // of opening, in which files are read
    SteadyTime grew_at;
  };

  struct ClosedFile {
    std::int64_t offset = 0;
    std::uint64_t position_hash = 0;
    std::int64_t written_ns = 0;
    SteadyTime seen_at;
  };

  // One file's share of a pass over all files. It has an end, so that a flooded file cannot starve the others.
  struct Turn {
    FileId id;
    std::string path;  // if the file has yet to be opened
    std::string live_path;
    std::optional<std::int64_t> until;
  };

  // In the order in which files are closed to make room.
  enum class Standing { rotated, named, nameless };

  using OpenFiles = std::map<FileId, OpenFile>;

  void begin_pass();
  void take_turns();
  bool take_turn(Turn& turn);
  bool open(Turn& turn);
  bool read(OpenFile& open, std::int64_t until);
  bool is_copy_of_open_file(const std::string& path, const Descriptor& file, std::int64_t size) const;
  OpenFiles::iterator move_to_copy(OpenFiles::iterator truncated);

  void discover();
  bool has_unread_bytes(const FileStatus& status);

  static Standing standing_of(const FileId& id, const OpenFile& open);
  void close(const FileId& id);
  void close_quiet_files();
  void make_room();
  void report_unreadable(const std::string& message);

  const std::vector<std::string> patterns_;
  StreamSink& sink_;
  const std::int64_t not_before_;
  std::int64_t started_ns_ = 0;
  OpenFiles open_;
  std::map<FileId, ClosedFile> closed_;
  std::deque<Turn> turns_;
  std::vector<char> buffer_;
  std::int64_t allowance_ = 0;
  std::uint64_t opened_ = 0;
  SteadyTime now_;
  SteadyTime next_sweep_;
  bool first_pass_ = true;
  bool pass_has_discovered_ = false;
  bool pass_has_reported_ = false;
  bool lost_track_ = false;  // a file was renamed between being found and being opened
};

}  // namespace whichrank::host
