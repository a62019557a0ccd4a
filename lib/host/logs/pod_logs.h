#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/base/file.h"
#include "lib/base/json.h"

namespace whichrank::host {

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

// Opens one name in a folder: no slash, no "..", no symbolic link, and without blocking.
Descriptor open_beneath(const Descriptor& folder, const std::string& name, int flags = 0);

// Reads on from `cursor` in a pod's folder under /var/log/pods, at most `limit` bytes in all.
// With no `containers`, it reads all but whichrank's own.
Result<LogBatch> read_pod_logs(const Descriptor& pod_folder, const std::vector<std::string>& containers,
                               LogCursor cursor, std::size_t limit);

Json to_json(const LogCursor& cursor);
LogCursor cursor_from_json(const Json& json);

// A line of JSON, then the chunks' bytes as they are.
std::string encode_batch(const LogBatch& batch);
Result<LogBatch> decode_batch(std::string_view encoded);

}  // namespace whichrank::host
