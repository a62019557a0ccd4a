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
// Native frames and asyncio tasks cost more than Python's frames. While those are equal, they serve for so many more.
constexpr int kSamplesBetweenInspections = 3;

constexpr Seconds kSecondSample = 0.4s;
constexpr Seconds kStillInterval = 1s;      // the shortest, once the counters stand still
constexpr Seconds kUncountedInterval = 3s;  // the shortest, where there are none
constexpr Seconds kLongestInterval = 15s;
constexpr Seconds kLoneInterval = 10s;   // for a process that is no part of a larger job, as far as is known
constexpr double kIntervalShare = 0.25;  // of the time that the job has stood still
// Reading stacks takes at most one part in so many of a core: as a routine, beside ranks that move, and when a probe
// has found a change.
constexpr double kRoutineCost = 50;
constexpr double kCostBesideMoves = 15;
constexpr double kPromptedCost = 5;

bool is_blocked(const RankActivity& rank) {
  if (!rank.stack || rank.stack->state == Stack::State::waiting) return false;
  return rank.stack->wait == Stack::Wait::blocked || rank.stack->state == Stack::State::frozen;
}

}  // namespace

void ActivityTracker::see_ranks_move(const std::map<int, bool>& moved, SteadyTime now) {
  std::erase_if(moved_at_by_pid_, [&](const auto& entry) { return !moved.contains(entry.first); });
  const std::set<int> earlier = std::exchange(still_, {});
  for (const auto& [pid, has_moved] : moved) {
    SteadyTime& at = moved_at_by_pid_.try_emplace(pid, now).first->second;
    if (has_moved) at = now;
    if (!has_ranks_ || now - at < kLeastPatience) continue;
    still_.insert(pid);
    if (!earlier.contains(pid)) sample_due_ = std::min(sample_due_, std::max(now, sample_allowed_));
  }
}

void ActivityTracker::on_counters(bool has_ranks, const std::map<int, bool>& moved, SteadyTime now) {
  has_ranks_ = has_ranks;
  if (has_ranks) gpu_use_.on_counted_rank(now);
  see_ranks_move(moved, now);
  if (std::ranges::none_of(std::views::values(moved), std::identity())) {
    if (is_overdue(now) && !std::exchange(was_overdue_, true)) {
      samples_ = 0;
      sample_due_ = now;
    }
    if (samples_ > 0 || is_reported_without_stacks_ || !has_waited_for_stacks(now)) return;
    is_reported_without_stacks_ = true;
    ++urgent_changes_;
    return;
  }
  bool is_urgent = (was_overdue_ && samples_ > 0) || is_reported_without_stacks_ || !moved_at_;
  std::erase_if(ranks_, [&](const auto& entry) {
    is_urgent |= !still_.contains(entry.first) && is_blocked(entry.second.rank);
    return !still_.contains(entry.first);
  });
  if (is_urgent) ++urgent_changes_;
  is_reported_without_stacks_ = was_overdue_ = lacks_ranks_ = false;
  if (moved_at_) pace_.learn_gap(*moved_at_, now);
  moved_at_ = now;
  moves_ = std::min(moves_ + 1, kMovesOfStartUp);
  samples_ = 0;
  is_prompted_ &= !ranks_.empty();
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

// A process that is not counted is taken to move with its pod.
bool ActivityTracker::has_moved_since(int pid, SteadyTime time) const {
  const auto found = moved_at_by_pid_.find(pid);
  return has_ranks_ && (found != moved_at_by_pid_.end() ? found->second : moved_at_) > time;
}

bool ActivityTracker::have_all_moved_since(SteadyTime asked_at) const { return moved_at_ > asked_at && still_.empty(); }

// Some rank is still, and another has gone on without it.
bool ActivityTracker::has_rank_left_behind() const {
  return std::ranges::any_of(still_, [&](int pid) { return moved_at_ > moved_at_by_pid_.at(pid) + kLeftBehindAfter; });
}

ActivityTracker::Need ActivityTracker::need(SteadyTime now) const {
  if (counters_move(now)) {
    if (still_.empty()) return Need::nothing;
    if (now >= sample_due_ && (is_prompted_ || has_rank_left_behind())) return Need::stacks;
    return now >= probe_due_ ? Need::probe : Need::nothing;
  }
  if (now >= sample_due_) return Need::stacks;
  const bool has_peers = ranks_.size() > 1 || (!ranks_.empty() && (has_ranks_ || ranks_.begin()->second.rank.rank));
  return has_peers && now >= probe_due_ ? Need::probe : Need::nothing;
}

// Reading native frames stops a thread for an instant, so it is done only to a rank that is already stuck.
bool ActivityTracker::is_due_for_inspection(const Tracked& tracked) const {
  if (!tracked.rank.stack || tracked.samples_until_inspection > 0) return false;
  return still_.contains(tracked.rank.pid) || is_settled(tracked);
}

StackQuery ActivityTracker::query(std::map<int, StackQuery::Rank> counted, Need need, SteadyTime now) const {
  StackQuery query{.ranks = std::move(counted), .with_stacks = need == Need::stacks};
  query.with_totals = query.with_stacks && !has_ranks_;
  for (auto& [pid, rank] : query.ranks) rank.is_skipped = has_ranks_ && !was_overdue_ && !still_.contains(pid);
  for (const auto& [pid, tracked] : ranks_) {
    if (need == Need::probe) query.ranks.try_emplace(pid);
    if (need == Need::stacks && is_due_for_inspection(tracked)) query.ranks[pid].stuck_key = tracked.rank.stack->key;
  }
  for (auto& [pid, rank] : query.ranks) {
    if (has_ranks_ && moved_at_by_pid_.contains(pid)) rank.still_for = now - moved_at_by_pid_.at(pid);
  }
  // Without counters, a rank may have stopped at any time since the sample before.
  SteadyTime stopped_at = now;
  for (const Tracked& tracked : std::views::values(ranks_)) stopped_at = std::min(stopped_at, tracked.unchanged_since);
  query.still_for = now - stopped_at + kLongestInterval;
  return query;
}

void ActivityTracker::prompt_sample(SteadyTime now) {
  is_prompted_ = true;
  sample_due_ = std::min(sample_due_, std::max(now, sample_allowed_));
}

void ActivityTracker::on_probe(const Activity& answer, SteadyTime now) {
  probe_due_ = now + probe_interval_;
  bool has_changed = answer.ranks.size() < ranks_.size();
  for (const RankActivity& rank : answer.ranks) {
    if (still_.contains(rank.pid)) ranks_.try_emplace(rank.pid, Tracked{.rank = rank, .ran_at = now});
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
      // The routine samples may be far apart by now, and a rank that has just fallen asleep may have moved.
      has_changed |= now - tracked.ran_at >= kAsleep;
    }
  }
  if (has_changed) prompt_sample(now);
}

ActivityTracker::Tracked ActivityTracker::with_sample(RankActivity rank, const Tracked* last, SteadyTime now) const {
  Tracked tracked{.ran_at = now, .unchanged_since = now, .confirmed_at = now, .samples = 1, .equal_samples = 1};
  if (last != nullptr && last->rank.runs == rank.runs) tracked.ran_at = tracked.unchanged_since = last->ran_at;
  if (last != nullptr && last->rank.stack) {
    tracked.samples += last->samples;
    // Without Python frames nothing but sleep shows that a process stands still.
    if (!rank.stack->key.empty() && last->rank.stack->key == rank.stack->key) {
      tracked.unchanged_since = std::min(last->unchanged_since, tracked.ran_at);
      tracked.equal_samples += last->equal_samples;
      tracked.samples_until_inspection =
          is_due_for_inspection(*last) ? kSamplesBetweenInspections : std::max(last->samples_until_inspection - 1, 0);
      // Only an inspection follows a lock to its holder, so the kernel may say more of the kept stack.
      const bool is_doing_alike = rank.stack->doing.empty() || last->rank.stack->doing == rank.stack->doing;
      const bool is_kept = last->samples_until_inspection > 0 && is_doing_alike;
      if (is_kept && rank.stack->state != Stack::State::frozen) rank.stack = last->rank.stack;
    } else if (rank.stack->state == Stack::State::busy && !rank.stack->key.empty()) {
      rank.stack->is_inspected = true;  // it goes from line to line, so it does not wait for its GPU
    }
  }
  tracked.is_sampled_asleep = now - tracked.ran_at >= kAsleep;
  tracked.rank = std::move(rank);
  return tracked;
}

// In a pod whose counters move, ranks are often still for a while, and only a blocked one is news.
bool ActivityTracker::is_worth_telling(SteadyTime now) const {
  return is_overdue(now) || std::ranges::any_of(std::views::values(ranks_), [&](const Tracked& tracked) {
           return has_ranks_ ? is_blocked(tracked.rank) : is_settled(tracked);
         });
}

void ActivityTracker::on_stacks(Activity answer, SteadyTime asked_at, SteadyTime now) {
  const bool was_worth_telling = is_worth_telling(now);
  const std::map<int, Tracked> earlier = std::exchange(ranks_, {});
  bool has_new_wait = false;
  bool has_new_line = false;
  for (RankActivity& rank : answer.ranks) {
    if (!rank.stack || has_moved_since(rank.pid, asked_at)) continue;
    const int pid = rank.pid;
    const auto last = earlier.find(pid);
    Tracked tracked = with_sample(std::move(rank), last == earlier.end() ? nullptr : &last->second, now);
    has_new_wait |= tracked.samples_until_inspection == 0 && tracked.equal_samples == 1 && is_blocked(tracked.rank) &&
                    (tracked.samples == 1 || !tracked.rank.stack->key.empty());
    has_new_line |= tracked.samples > 1 && tracked.equal_samples == 1 && !tracked.rank.stack->key.empty();
    ranks_.insert_or_assign(pid, std::move(tracked));
  }
  if (answer.totals && !has_ranks_) gpu_use_.on_totals(*std::move(answer.totals), has_new_line, now);
  ++samples_;
  lacks_ranks_ = answer.is_truncated;
  failed_samples_ = answer.unwatched.empty() ? 0 : failed_samples_ + 1;
  if (failed_samples_ < kFailuresWorthTelling) answer.unwatched.clear();
  if (was_worth_telling || is_worth_telling(now) || unwatched_ != answer.unwatched) ++urgent_changes_;
  unwatched_ = std::move(answer.unwatched);

  const Seconds cost = now - asked_at;
  sample_due_ = now + next_interval(cost, now);
  sample_allowed_ = now + std::max(kSecondSample, (counters_move(now) ? kCostBesideMoves : kPromptedCost) * cost);
  probe_due_ = now + probe_interval_;
  // A wait that has just been found is looked at again soon, for its native frames or its task.
  is_prompted_ = has_new_wait && has_ranks_;
  if (is_prompted_) sample_due_ = std::min(sample_due_, now + std::max(kSecondSample, kPromptedCost * cost));
}

Seconds ActivityTracker::next_interval(Seconds cost, SteadyTime now) const {
  if (is_overdue(now)) {
    if (samples_ == 1) return kSecondSample;
    return std::clamp(kIntervalShare * (now - *moved_at_), kStillInterval, kLongestInterval);
  }
  if (has_ranks_) {
    Seconds still_for = kLongestInterval / kIntervalShare;
    for (const int pid : still_) still_for = std::min(still_for, now - moved_at_by_pid_.at(pid));
    return std::clamp(std::max(kIntervalShare * still_for, kCostBesideMoves * cost), kStillInterval, kLongestInterval);
  }
  if (ranks_.size() == 1 && !ranks_.begin()->second.rank.rank) return kLoneInterval;
  Seconds unchanged_for = ranks_.empty() ? samples_ * kUncountedInterval : kLongestInterval / kIntervalShare;
  for (const Tracked& tracked : std::views::values(ranks_))
    unchanged_for = std::min(unchanged_for, now - tracked.unchanged_since);
  const Seconds affordable = ranks_.empty() ? 0s : kRoutineCost * cost;
  return std::clamp(std::max(kIntervalShare * unchanged_for, affordable), kUncountedInterval, kLongestInterval);
}

bool ActivityTracker::is_settled(const Tracked& tracked) const {
  const bool stopped_with_counters = has_ranks_ && tracked.samples >= 2 && tracked.equal_samples == tracked.samples;
  return tracked.is_sampled_asleep || stopped_with_counters ||
         (tracked.equal_samples >= kEqualSamples && tracked.confirmed_at - tracked.unchanged_since >= kEqualFor);
}

Activity ActivityTracker::activity(std::vector<RankActivity> ranks, const Now& now) const {
  Activity activity{
      .at = now.wall, .ranks = std::move(ranks), .has_stepped = moves_ >= kMovesOfStartUp, .unwatched = unwatched_};
  activity.is_truncated = lacks_ranks_;
  activity.gpu_use = gpu_use_.use(now.steady);
  if (has_ranks_ && moved_at_) activity.still_for = now.steady - *moved_at_;
  activity.is_overdue = is_overdue(now.steady) && (samples_ > 0 || is_reported_without_stacks_);
  // The ranks of a launcher that has restarted them have no counters yet.
  if (!has_ranks_)
    std::erase_if(activity.ranks, [&](const RankActivity& rank) { return rank.has_exited && !ranks_.empty(); });
  for (RankActivity& rank : activity.ranks) {
    if (still_.contains(rank.pid) && !rank.has_exited) rank.still_for = now.steady - moved_at_by_pid_.at(rank.pid);
  }
  for (const auto& [pid, tracked] : ranks_) {
    if (!tracked.rank.stack) continue;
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
