#pragma once

#include <memory>

#include "cli/job/logs.h"
#include "cli/job/record.h"

// A stored format, which docs/plugin.md describes: every later release must open what this one writes.
namespace whichrank::cli {

inline constexpr int kBundleSchema = 1;

struct BundleCounts {
  std::size_t logs = 0;
  std::size_t unread = 0;
};

// `recording` is the operator's, or empty. Masks all that it writes. It replaces no file, and leaves none if it fails.
Result<BundleCounts> write_bundle(const std::string& path, const std::string& job, JobRecord record,
                                  const LogSource& logs, std::string_view recording);

// The archive, or the folder that it unpacks to.
bool is_bundle(const std::string& path);

struct Bundle {
  JobRecord record;
  LogSource logs;  // for one thread; fastest in the order of the pods and of logs_of()
  std::function<Result<std::string>()> recording;
};

Result<Bundle> open_bundle(const std::string& path);

}  // namespace whichrank::cli
