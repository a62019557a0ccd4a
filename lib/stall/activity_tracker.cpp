#include "lib/stall/activity_tracker.h"

#include <algorithm>
#include <ranges>

namespace whichrank::stall {
namespace {

constexpr int kMovesOfStartUp = 10;
constexpr int kFailuresWorthTelling = 3;  // in a row: py-spy fails now and then on a process that runs

// A stack has settled if its thread has not run for this long, or after so many equal samples over so long.
constexpr Seconds kAsleep = 0.9s;
constexpr int kEqualSamples = 4;
constexpr Seconds kEqualFor = 10s;

constexpr Seconds kSecondSample = 0.5s;
constexpr Seconds kStillInterval = 1s;      // the shortest, once the counters stand still
constexpr Seconds kUncountedInterval = 3s;  // the shortest, where there are none
constexpr Seconds kLongestInterval = 15s;
constexpr Seconds kLoneInterval = 10s;   // for a process that is no part of a larger job, as far as is known
constexpr double kIntervalShare = 0.25;  // of the time that the job has stood still
// Reading stacks takes at most one part in so many of a core: as a routine, and when a probe has found a change.
constexpr double kRoutineCost = 50;
constexpr double kPromptedCost = 5;

}  // namespace

void ActivityTracker::on_counters(bool has_ranks, bool moved, SteadyTime now) {
  has_ranks_ = has_ranks;
  if (!moved) {
    if (samples_ > 0 || is_reported_without_stacks_ || !has_waited_for_stacks(now)) return;
    is_reported_without_stacks_ = true;
    ++urgent_changes_;
    return;
  }
  if (samples_ > 0 || is_reported_without_stacks_ || !moved_at_) ++urgent_changes_;
  is_reported_without_stacks_ = false;
  if (moved_at_) pace_.learn_gap(*moved_at_, now);
  moved_at_ = now;
  moves_ = std::min(moves_ + 1, kMovesOfStartUp);
  ranks_.clear();
  lacks_ranks_ = false;
  samples_ = 0;
  sample_due_ = now;
}

void ActivityTracker::on_new_processes(SteadyTime now) {
  sample_due_ = std::min(sample_due_, std::max(now, sample_allowed_));
  if (has_ranks_) return;
  moves_ = 0;
  pace_ = Pace(Pace::kNcclCalls);
}

bool ActivityTracker::is_overdue(SteadyTime now) const {
  return has_ranks_ && moved_at_ && now >= *moved_at_ + pace_.patience(*moved_at_);
}

bool ActivityTracker::has_waited_for_stacks(SteadyTime now) const { return is_overdue(now - kWaitForStacks); }

ActivityTracker::Need ActivityTracker::need(SteadyTime now) const {
  if (counters_move(now)) return Need::nothing;
  if (now >= sample_due_) return Need::stacks;
  const bool has_peers = ranks_.size() > 1 || (!ranks_.empty() && (has_ranks_ || ranks_.begin()->second.rank.rank));
  return has_peers && now >= probe_due_ ? Need::probe : Need::nothing;
}

std::vector<int> ActivityTracker::pids() const {
  const auto pids = std::views::keys(ranks_);
  return {pids.begin(), pids.end()};
}

void ActivityTracker::on_probe(const Activity& answer, SteadyTime now) {
  probe_due_ = now + probe_interval_;
  bool has_changed = answer.ranks.size() < ranks_.size();
  for (const RankActivity& rank : answer.ranks) {
    const auto found = ranks_.find(rank.pid);
    if (found == ranks_.end()) continue;
    Tracked& tracked = found->second;
    if (rank.runs != tracked.rank.runs) {
      // One that was asleep for long and only wakes for a timer is left to the routine samples.
      has_changed |= tracked.is_sampled_asleep && tracked.equal_samples < kEqualSamples;
      tracked.rank.runs = rank.runs;
      tracked.ran_at = now;
      tracked.is_sampled_asleep = false;
    } else if (tracked.is_sampled_asleep) {
      tracked.confirmed_at = now;
    } else {
      has_changed |= now - tracked.ran_at >= kAsleep && !is_settled(tracked);
    }
  }
  if (has_changed) sample_due_ = std::min(sample_due_, std::max(now, sample_allowed_));
}

void ActivityTracker::on_stacks(Activity answer, Seconds cost, SteadyTime now) {
  const bool was_settled = is_any_settled();
  std::map<int, Tracked> earlier = std::exchange(ranks_, {});
  for (RankActivity& rank : answer.ranks) {
    if (!rank.stack) continue;
    Tracked tracked{.ran_at = now, .unchanged_since = now};
    if (const auto before = earlier.find(rank.pid); before != earlier.end()) {
      const Tracked& last = before->second;
      if (last.rank.runs == rank.runs) tracked.ran_at = last.ran_at;
      // Without Python frames nothing but sleep shows that a process stands still.
      const bool is_equal = !rank.stack->key.empty() && last.rank.stack->key == rank.stack->key;
      tracked.unchanged_since = is_equal ? std::min(last.unchanged_since, tracked.ran_at) : tracked.ran_at;
      tracked.equal_samples = is_equal ? last.equal_samples : 0;
    }
    ++tracked.equal_samples;
    tracked.confirmed_at = now;
    tracked.is_sampled_asleep = now - tracked.ran_at >= kAsleep;
    tracked.rank = std::move(rank);
    const int pid = tracked.rank.pid;
    ranks_.insert_or_assign(pid, std::move(tracked));
  }
  ++samples_;
  lacks_ranks_ = answer.is_truncated;
  failed_samples_ = answer.unwatched.empty() ? 0 : failed_samples_ + 1;
  if (failed_samples_ < kFailuresWorthTelling) answer.unwatched.clear();
  if (is_overdue(now) || was_settled || is_any_settled() || unwatched_ != answer.unwatched) ++urgent_changes_;
  unwatched_ = std::move(answer.unwatched);
  sample_due_ = now + next_interval(cost, now);
  sample_allowed_ = now + std::max(kSecondSample, kPromptedCost * cost);
  probe_due_ = now + probe_interval_;
}

Seconds ActivityTracker::next_interval(Seconds cost, SteadyTime now) const {
  if (is_overdue(now)) {
    if (samples_ == 1) return kSecondSample;
    return std::clamp(kIntervalShare * (now - *moved_at_), kStillInterval, kLongestInterval);
  }
  if (ranks_.size() == 1 && !ranks_.begin()->second.rank.rank) return kLoneInterval;
  Seconds unchanged_for = ranks_.empty() ? samples_ * kUncountedInterval : kLongestInterval / kIntervalShare;
  for (const Tracked& tracked : std::views::values(ranks_))
    unchanged_for = std::min(unchanged_for, now - tracked.unchanged_since);
  const Seconds affordable = ranks_.empty() ? 0s : kRoutineCost * cost;
  return std::clamp(std::max(kIntervalShare * unchanged_for, affordable), kUncountedInterval, kLongestInterval);
}

bool ActivityTracker::is_settled(const Tracked& tracked) const {
  const bool stopped_with_counters = has_ranks_ && samples_ >= 2 && tracked.equal_samples == samples_;
  return tracked.is_sampled_asleep || stopped_with_counters ||
         (tracked.equal_samples >= kEqualSamples && tracked.confirmed_at - tracked.unchanged_since >= kEqualFor);
}

bool ActivityTracker::is_any_settled() const {
  return std::ranges::any_of(std::views::values(ranks_), [&](const Tracked& tracked) { return is_settled(tracked); });
}

Activity ActivityTracker::activity(std::vector<RankActivity> ranks, const Now& now) const {
  Activity activity{
      .at = now.wall, .ranks = std::move(ranks), .has_stepped = moves_ >= kMovesOfStartUp, .unwatched = unwatched_};
  activity.is_truncated = lacks_ranks_;
  if (has_ranks_ && moved_at_) activity.still_for = now.steady - *moved_at_;
  activity.is_overdue = is_overdue(now.steady) && (samples_ > 0 || is_reported_without_stacks_);
  // The ranks of a launcher that has restarted them have no counters yet.
  if (!has_ranks_)
    std::erase_if(activity.ranks, [&](const RankActivity& rank) { return rank.has_exited && !ranks_.empty(); });
  for (const auto& [pid, tracked] : ranks_) {
    auto rank =
        std::ranges::find_if(activity.ranks, [&](const RankActivity& r) { return r.pid == pid && !r.has_exited; });
    if (rank == activity.ranks.end()) rank = activity.ranks.insert(rank, {.pid = pid, .rank = tracked.rank.rank});
    rank->stack = tracked.rank.stack;
    rank->stack->age = now.steady - tracked.confirmed_at;
    rank->stack->unchanged_for = tracked.confirmed_at - tracked.unchanged_since;
    rank->stack->is_settled = is_settled(tracked);
  }
  return activity;
}

}  // namespace whichrank::stall
