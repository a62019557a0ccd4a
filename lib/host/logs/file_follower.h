#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "lib/base/file.h"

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

std::vector<std::string> expand_glob(const std::string& pattern);

// Turns a value of NCCL_DEBUG_FILE or UCX_LOG_FILE into a glob; "" if it names a standard stream.
std::string glob_for_log_setting(std::string_view value, std::string_view hostname = "*");

// Follows the files that match some globs, from their start, through renaming, copy-and-truncate and truncation.
class FileFollower {
 public:
  static constexpr std::size_t kMaxFiles = 512;

  // A file is left alone until it is written to after `not_before`, in seconds since 1970.
  FileFollower(std::vector<std::string> patterns, StreamSink& sink, std::int64_t not_before = 0);

  // Reads what is new, up to a bound. Returns true if there is more.
  bool poll();

  // Ends every stream, so that a last line with no newline counts.
  void finish();

 private:
  struct Followed {
    std::string path;
    Descriptor file;
    struct stat identity{};
    std::size_t stream = 0;
    std::int64_t offset = 0;
    std::string head;  // the first and the last bytes that were read, by which its content is known again
    std::string tail;
  };

  static bool continues(const Followed& followed, const Descriptor& file);
  bool is_followed(const struct stat& identity) const;
  bool is_copy_of_followed(const std::string& path, const Descriptor& file) const;
  bool move_to_copy(Followed& followed) const;
  void drain(Followed& followed);
  void discover();
  void follow(const std::string& path);

  const std::vector<std::string> patterns_;
  StreamSink& sink_;
  const std::int64_t not_before_;
  timespec started_{};
  std::list<Followed> files_;
  std::vector<char> buffer_;
  std::size_t allowance_ = 0;
  bool first_scan_ = true;
};

}  // namespace whichrank::host
