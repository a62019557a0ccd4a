#include "lib/stall/job_ranks.h"

#include <algorithm>
#include <unordered_set>

namespace whichrank::stall {
namespace {

constexpr std::size_t kDelays = 16;

// Numbers count only if no two live processes claim one: under mp.spawn, RANK is the pod's, and vLLM has several rank
// 0s.
bool assign_numbers(JobRanks& job) {
  std::unordered_set<int> taken;
  for (const JobRanks::Rank& rank : job.ranks) {
    const std::optional<int> number = job.number_of(*rank.seen);
    if (!number && !rank.seen->communicators.empty()) return false;
    if (number && !rank.seen->has_exited && !taken.insert(*number).second) return false;
  }
  for (JobRanks::Rank& rank : job.ranks) rank.number = job.number_of(*rank.seen);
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
  std::unordered_map<std::int64_t, std::size_t> index_by_id;
  for (const PodActivity& pod : pods) {
    if (pod.reported == nullptr) {
      (pod.silence ? silent_pods : unheard_pods).push_back(&pod);
      continue;
    }
    is_complete &= !pod.reported->activity().is_truncated;
    has_pod_without_ranks |= pod.reported->activity().ranks.empty();
    has_stepped |= pod.reported->activity().has_stepped;
    for (const RankActivity& seen : pod.reported->activity().ranks) {
      for (const CommunicatorCount& count : seen.communicators) {
        const auto [entry, is_new] = index_by_id.try_emplace(count.id, communicators.size());
        if (is_new) communicators.emplace_back();
        communicators[entry->second].push_back(
            {static_cast<int>(ranks.size()), &count, &seen, pod.reported->activity().is_truncated});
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
    is_complete &= waits::is_whole(members);
  }
  if (largest != nullptr) unseen_ranks = std::max(0, largest->front().count->size - static_cast<int>(largest->size()));
  has_every_rank = silent_pods.empty() && unheard_pods.empty() && unseen_ranks == 0;
  is_complete &= has_every_rank;
  if (assign_numbers(*this) || largest == nullptr) return;
  numbering_communicator_ = largest->front().count->id;
  assign_numbers(*this);
}

std::optional<int> JobRanks::number_of(const RankActivity& rank) const {
  if (!numbering_communicator_) return rank.rank;
  const auto found = std::ranges::find(rank.communicators, *numbering_communicator_, &CommunicatorCount::id);
  return found == rank.communicators.end() ? std::nullopt : std::optional(found->rank);
}

std::optional<SteadyTime> JobRanks::Rank::counted_at() const {
  return activity().still_for ? std::optional(at() - *activity().still_for) : std::nullopt;
}

}  // namespace whichrank::stall
