#include "lib/diagnosis/timeline/run_times.h"

#include "lib/base/text.h"
#include "lib/evidence/log/rerun_detector.h"
#include "lib/rules/field_names.h"

namespace whichrank::diagnosis {
namespace {

std::optional<WallTime> time_between_runs(const Digest& digest) {
  for (const Observation& seen : digest.observations) {
    const auto field = seen.fields.find(kBetweenRunsField);
    const auto seconds = field == seen.fields.end() ? std::nullopt : parse_int(field->second);
    if (seconds) return from_unix_seconds(static_cast<double>(*seconds));
  }
  return std::nullopt;
}

bool ended_before(const Digest& digest, WallTime moment) {
  std::optional<WallTime> last = digest.last_progress_at;
  for (const Observation& seen : digest.observations) {
    if (seen.weight > 0 && !seen.last_time()) return false;
    last = std::max(last, seen.last_time());
  }
  return last && *last < moment && digest.traces.empty() && digest.findings.empty();
}

}  // namespace

std::optional<std::vector<Digest>> separate_runs_by_time(std::span<const Digest> digests) {
  std::optional<WallTime> earliest;
  std::optional<int> world_size;  // of the last run
  for (const Digest& digest : digests) {
    const std::optional<WallTime> between = time_between_runs(digest);
    if (between && (!earliest || between < earliest)) earliest = between;
    if (between) world_size = std::max(world_size, digest.world_size);
  }
  if (!earliest) return std::nullopt;
  std::vector<Digest> marked;
  for (const Digest& digest : digests) {
    if (!time_between_runs(digest) && ended_before(digest, *earliest)) continue;
    Digest& copy = marked.emplace_back(digest);
    if (world_size) copy.world_size = std::min(copy.world_size, world_size);
    if (copy.last_progress_at && copy.last_progress_at < earliest) copy.last_step.reset();
    for (Observation& seen : copy.observations) {
      if (seen.last_time() && seen.last_time() < earliest) seen.fields[field::kEarlierRun] = field::kCertain;
    }
  }
  return marked;
}

}  // namespace whichrank::diagnosis
