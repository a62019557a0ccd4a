#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/file.h"

namespace whichrank::cli {

// The file of --record or --events. A path such as /dev/fd/3 is one of our descriptors, which the watcher must inherit.
struct SideFileName {
  std::string path;  // empty if there is none
  Descriptor inherited{-1};
};

// Call it before the watcher starts.
SideFileName side_file_named(const std::string& path);

// Writes on a thread of its own, so that a slow or hung file holds up no verdict.
class SideFile {
 public:
  // With `is_replaced_whole`, a reader never sees a part of what `replace` was given. That takes a regular file.
  SideFile(const SideFileName& name, bool is_replaced_whole, std::string writer);

  void append(std::string_view bytes);
  void replace(std::string bytes);
  // Returns once all is written, or at the deadline.
  void flush(SteadyTime deadline);

  // Why writing has stopped, once; otherwise "".
  std::string take_problem();

 private:
  void write_pending(const std::stop_token& stop);
  Result<> write(std::string_view bytes, bool replaces);

  const SideFileName& name_;
  const bool is_replaced_whole_;
  const std::string writer_;
  Descriptor file_{-1};
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::string pending_;
  bool replaces_ = false;
  bool is_writing_ = false;
  bool has_failed_ = false;
  std::string problem_;
  std::jthread thread_;
};

}  // namespace whichrank::cli
