#include "operator/publish/rank_map_publisher.h"

#include "lib/base/text.h"
#include "lib/model/names.h"
#include "operator/publish/pod_writes.h"

namespace whichrank::op {
namespace {

constexpr Seconds kMapChangeInterval = 2s;
constexpr Seconds kShortestMapRefresh = 60s;
constexpr double kMapShareOfBudget = 0.2;
constexpr double kMapLifetimeInPeriods = 3;   // a refresh may wait behind more urgent writes, or for a new leader
constexpr Seconds kTimeToHearSidecars = 30s;  // until then a new leader leaves the last one's map

}  // namespace

Seconds map_refresh_period(std::size_t jobs, double writes_per_second) {
  return std::max(kShortestMapRefresh, Seconds(static_cast<double>(jobs) / (kMapShareOfBudget * writes_per_second)));
}

void RankMapPublisher::update(const DesiredState& desired, Pods pods, Seconds refresh_period, SteadyTime leading_since,
                              const Now& now) {
  if (!desired.map_holder || now.steady - compared_at_ < kMapChangeInterval) return;
  TimedMap map = desired.map;
  if (text_.empty()) {
    const bool is_unknown = map.groups.empty() && map.state == to_string(judge::JobState::Word::unknown);
    const bool is_stale =
        pods[*desired.map_holder].pod->ranks_hash != 0 && now.steady - leading_since > kTimeToHearSidecars;
    // A job that ended under an earlier leader is not worth a write.
    if (map.has_ended || (is_unknown && !is_stale)) return;
  }
  compared_at_ = now.steady;
  map.seen_at.reset();
  map.last_progress.reset();
  map.step_time.reset();
  Json content = to_json(map);
  if (content == content_ && (!refresh_at_ || now.steady < *refresh_at_)) return;

  content_ = std::move(content);
  map = desired.map;
  map.at = now.wall;
  map.expires = now.wall + kMapLifetimeInPeriods * refresh_period;
  refresh_at_ = map.has_ended ? std::nullopt : std::optional(now.steady + refresh_period);
  text_ = dump_json(to_json(map));
  hash_ = stable_hash(text_);
}

void RankMapPublisher::write(TrackedPod& tracked, bool is_holder, const Now& now, Writes& writes) const {
  const std::uint64_t hash = is_holder ? hash_ : 0;
  if (text_.empty() || !tracked.writes.ranks.is_due(hash, hash == tracked.pod->ranks_hash, now.steady)) return;
  tracked.writes.ranks.issue(pod_write(*tracked.pod, "ranks", Write::Priority::routine,
                                       annotation_patch(names::kRanksAnnotation, is_holder ? text_ : "")),
                             writes);
}

}  // namespace whichrank::op
