#include "lib/jobs/pod_status.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::jobs {
namespace {

constexpr std::size_t kMaxMessageBytes = 600;
// containerd's code for a container whose process it cannot find. A program's own 255 has the reason Error.
constexpr int kUnknownExitCode = 255;

}  // namespace

const Json& entry_named(const Json& list, std::string_view key, std::string_view value) {
  static const Json none;
  for (const Json& entry : list) {
    if (json_string(entry, {key}) == value) return entry;
  }
  return none;
}

const Json& condition_of(const Json& pod, std::string_view type) {
  return entry_named(json_array(pod, {"status", "conditions"}), "type", type);
}

std::optional<WallTime> true_since(const Json& condition) {
  if (json_string(condition, {"status"}) != "True") return std::nullopt;
  return parse_time(json_string(condition, {"lastTransitionTime"}));
}

std::optional<WallTime> last_transition(const Json& pod) {
  return std::max(parse_time(json_string(condition_of(pod, "Ready"), {"lastTransitionTime"})),
                  parse_time(json_string(pod, {"status", "startTime"})));
}

const Json& last_end(const Json& container_status) {
  const Json& now = json_at(container_status, {"state", "terminated"});
  return now.is_null() ? json_at(container_status, {"lastState", "terminated"}) : now;
}

bool is_lost_end(const Json& end) {
  const std::string reason = json_string(end, {"reason"});
  return reason == kContainerMissing || (reason == "Unknown" && json_int(end, {"exitCode"}) == kUnknownExitCode);
}

bool is_real_exit(const Json& end) {
  return !end.is_null() && !is_lost_end(end) && json_string(end, {"reason"}) != kRestartingAll;
}

std::string cluster_words(std::string_view message) { return shorten(printable(message), kMaxMessageBytes); }

}  // namespace whichrank::jobs
