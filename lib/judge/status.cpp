#include "lib/judge/status.h"

#include <array>
#include <cmath>

namespace whichrank::judge {

JobState JobState::unknown(std::string missing, std::optional<SteadyTime> last_seen) {
  JobState state;
  state.missing_ = std::move(missing);
  state.seen_at_ = last_seen;
  return state;
}

std::string_view to_string(JobState::Word word) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"unknown", "moving", "idle", "paused", "stalled", "failing", "failed", "ended"});
  return kWords.at(static_cast<std::size_t>(word));
}

std::string_view to_string(JobState::Source source) {
  constexpr auto kSources =
      std::to_array<std::string_view>({"none", "counters", "stacks", "output", "dumps", "cluster"});
  return kSources.at(static_cast<std::size_t>(source));
}

std::optional<WallTime> JobMemory::epoch_of(const std::string& uid) const {
  const auto later = later_epochs.find(uid);
  return later == later_epochs.end() ? epoch : std::max(epoch, std::optional(later->second));
}

std::int64_t JobMemory::epoch_id() const { return epoch ? std::llround(unix_seconds(*epoch)) : 0; }

}  // namespace whichrank::judge
