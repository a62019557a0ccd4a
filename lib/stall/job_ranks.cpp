#include "lib/stall/job_ranks.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

namespace whichrank::stall {
namespace {

constexpr std::size_t kDelays = 16;

using Numbering = std::function<std::optional<int>(const RankActivity&)>;

// Numbers count only if no two live processes claim one: under mp.spawn, RANK is the pod's, and vLLM has several rank
// 0s.
bool number_by(std::vector<JobRanks::Rank>& ranks, const Numbering& numbering) {
  std::unordered_set<int> taken;
  for (const JobRanks::Rank& rank : ranks) {
    const std::optional<int> number = numbering(*rank.seen);
    if (!number && !rank.seen->communicators.empty()) return false;
    if (number && !rank.seen->has_exited && !taken.insert(*number).second) return false;
  }
  for (JobRanks::Rank& rank : ranks) rank.number = numbering(*rank.seen);
  return !taken.empty();
}

}  // namespace

void ReportedActivity::set(Activity activity, SteadyTime received_at) {
  delays_.push_back(received_at.time_since_epoch() - activity.sent_at.time_since_epoch());
  if (delays_.size() > kDelays) delays_.pop_front();
  at_ = std::min(SteadyTime(activity.at.time_since_epoch() + std::ranges::min(delays_)), received_at);
  activity_ = std::move(activity);
}

JobRanks::JobRanks(std::span<const PodActivity> pods) {
  std::unordered_map<std::int64_t, std::size_t> places;
  for (const PodActivity& pod : pods) {
    is_complete &= pod.reported != nullptr;
    if (pod.reported == nullptr) continue;
    has_stepped |= pod.reported->activity().has_stepped;
    for (const RankActivity& seen : pod.reported->activity().ranks) {
      for (const CommunicatorCount& count : seen.communicators) {
        const auto [place, is_new] = places.try_emplace(count.id, communicators.size());
        if (is_new) communicators.emplace_back();
        communicators[place->second].push_back({static_cast<int>(ranks.size()), &count});
      }
      ranks.push_back({.seen = &seen, .pod = &pod});
    }
  }
  std::erase_if(communicators, [&](const std::vector<Member>& members) {
    return std::ranges::all_of(members,
                               [&](const Member& m) { return m.count->is_closed || ranks[m.rank].seen->has_exited; });
  });

  const std::vector<Member>* largest = nullptr;
  for (std::vector<Member>& members : communicators) {
    std::ranges::sort(members, {}, [](const Member& member) { return member.count->rank; });
    if (largest == nullptr || members.size() > largest->size()) largest = &members;
  }
  if (largest != nullptr) is_complete &= std::ssize(*largest) >= largest->front().count->size;
  if (number_by(ranks, [](const RankActivity& seen) { return seen.rank; }) || largest == nullptr) return;
  const std::int64_t world = largest->front().count->id;
  number_by(ranks, [&](const RankActivity& seen) -> std::optional<int> {
    const auto found = std::ranges::find(seen.communicators, world, &CommunicatorCount::id);
    return found == seen.communicators.end() ? std::nullopt : std::optional(found->rank);
  });
}

}  // namespace whichrank::stall
