#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace whichrank {

// A place in one container's output. It names no file, so it holds through rotation and compression, and a caller
// that makes one up reaches nothing but that container's output.
struct LogPosition {
  std::int64_t restart = 0;
  std::string after;  // the time stamp of the last rotated file that was read whole
  std::int64_t offset = 0;
  std::int64_t mark = 0;  // a hash of the file's first bytes, which tells when another has taken its place
};

using LogCursor = std::map<std::string, LogPosition>;

struct LogChunk {
  std::string container;
  std::int64_t restart = 0;
  std::string bytes;
  bool after_gap = false;  // the kubelet deleted output before it was read
};

struct LogBatch {
  std::vector<LogChunk> chunks;
  LogCursor cursor;
};

}  // namespace whichrank
