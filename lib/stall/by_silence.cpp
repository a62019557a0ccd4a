// A node that dies takes its reports with it. If that is when the job stopped, and no rank that still reports holds up
// the others, they wait for that node. A silent pod's last report can clear it, but never makes a rank look behind.

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include "lib/stall/standstill.h"
#include "lib/waits/stacks.h"

namespace whichrank::stall {
namespace {

// A pod may have run for this many heartbeats after its last report, which allows for one that came late.
constexpr double kHeartbeatsBeforeSilence = 1.5;
constexpr Seconds kCounterPollError = 1s;
// Without counters, the job's stop is seen only at the next sample of stacks.
constexpr Seconds kStackSampleError = 15s;

// The most that the silent pods last said they had reached, by communicator.
using LastCountsById = std::unordered_map<std::int64_t, std::int64_t>;

void add_last_counts(const PodActivity& pod, LastCountsById& by_id) {
  if (pod.silence->last == nullptr) return;
  for (const RankActivity& rank : pod.silence->last->activity().ranks) {
    for (const CommunicatorCount& count : rank.communicators)
      by_id[count.id] = std::max(by_id[count.id], count.reached());
  }
}

Seconds last_step_length(const PodActivity& pod) {
  Seconds step{};
  if (pod.silence->last == nullptr) return step;
  for (const RankActivity& rank : pod.silence->last->activity().ranks) {
    for (const CommunicatorCount& count : rank.communicators) {
      if (count.arrivals) step = std::max(step, count.arrivals->step);
    }
  }
  return step;
}

// By its counters or by a stack in a collective, it stood still when it was last heard.
bool was_still(const ReportedActivity& last) {
  const auto is_in_call = [](const RankActivity& rank) {
    return rank.stack && rank.stack->state == Stack::State::waiting && rank.stack->is_settled;
  };
  const Activity& activity = last.activity();
  return activity.still_for ? activity.is_overdue
                            : !activity.ranks.empty() && std::ranges::all_of(activity.ranks, is_in_call);
}

bool has_settled_stack(const JobRanks::Rank& rank) { return rank.stack() != nullptr && rank.stack()->is_settled; }

// A lock or a future may be held up by a thread that waits for a peer. The kernel names any other wait.
bool sleeps_on_lock(const JobRanks::Rank& rank) {
  return rank.is_in_state(Stack::State::busy) && rank.stack()->wait == Stack::Wait::blocked &&
         rank.stack()->doing.empty() && !rank.stack()->in_loader && !rank.seen->has_exited;
}

bool may_wait_for_peer(const JobRanks::Rank& rank) {
  if (sleeps_on_lock(rank)) return has_settled_stack(rank);
  if (waits::is_held_up_by_itself(*rank.seen) || rank.is_in_state(Stack::State::idle)) return false;
  // Without Python's frames, a stack that spins in the driver never settles.
  const bool has_frames = rank.stack() != nullptr && !rank.stack()->key.empty();
  return has_settled_stack(rank) || (!has_frames && rank.counted_at());
}

class SilenceAnalysis {
 public:
  SilenceAnalysis(const JobRanks& job, const JobContext& context, std::optional<SteadyTime> counted_at)
      : job_(job), context_(context), counted_at_(counted_at), still_since_(counted_at.value_or(SteadyTime::min())) {
    for (const JobRanks::Rank& rank : job.ranks) {
      if (!counted_at) still_since_ = std::max(still_since_, rank.stack_since());
    }
    stopped_at_ = std::max(still_since_, context.printed_at.value_or(still_since_));
    are_all_in_calls_ =
        std::ranges::all_of(job.ranks, [](const auto& r) { return r.is_in_state(Stack::State::waiting); });
    for (const auto& members : job.communicators)
      reached_by_id_[members.front().count->id] = waits::most_reached(members);
  }

  std::optional<Standstill> find() {
    Standstill found{
        .kind = Standstill::Kind::silent, .waiting = std::vector<int>(job_.ranks.size()), .since = stopped_at_};
    std::iota(found.waiting.begin(), found.waiting.end(), 0);
    bool have_all_outlived_the_stop = true;
    for (const PodActivity* pod : job_.silent_pods) {
      const Timing timing = timing_of(*pod);
      have_all_outlived_the_stop &= timing == Timing::after_the_stop;
      if (timing != Timing::at_the_stop) continue;
      found.silent_pods.push_back(pod);
      add_last_counts(*pod, last_counts_);
    }
    found.call = commonest_call(job_, found.waiting);
    if (found.silent_pods.empty()) {
      // A standstill does not end because a pod falls silent during it.
      found.kind = Standstill::Kind::absent;
      const bool is_still = std::ranges::all_of(job_.ranks, has_settled_stack) && settled_means_still(job_, context_);
      return have_all_outlived_the_stop && is_still ? std::optional(found) : std::nullopt;
    }

    const auto* const awaited = communicator_with_silent_members();
    if (awaited == nullptr && !job_.communicators.empty() && !are_all_in_calls_) return std::nullopt;
    if (awaited != nullptr) found.call = call_in(*awaited).value_or(found.call);
    const Suspicion suspicion = suspicion_of_heard_ranks();
    if (suspicion == Suspicion::one_is_behind) return std::nullopt;
    found.blames_silent_pods =
        suspicion == Suspicion::none && !may_have_mismatch() && are_only_absentees(found.silent_pods);
    return found;
  }

 private:
  enum class Timing { before_the_stop, at_the_stop, after_the_stop, unknown };
  enum class Suspicion { none, one_may_be_behind, one_is_behind };

  // A rank cannot finish a collective alone, so one more than the silent pod's last does not show that it went on.
  bool has_finished_no_collective_since(const PodActivity& pod) const {
    LastCountsById last_counts;
    add_last_counts(pod, last_counts);
    bool shares_one = false;
    for (const auto& [id, last_reached] : last_counts) {
      const auto reached = reached_by_id_.find(id);
      if (reached == reached_by_id_.end()) continue;
      if (reached->second > last_reached + 1) return false;
      shares_one |= reached->second == last_reached + 1;
    }
    return shares_one;
  }

  Timing timing_of(const PodActivity& pod) const {
    const PodActivity::Silence& silence = *pod.silence;
    const Seconds margin = kHeartbeatsBeforeSilence * context_.heartbeat + last_step_length(pod) +
                           (counted_at_ ? kCounterPollError : kStackSampleError);
    if (stopped_at_ > silence.heard_at + margin)
      return has_finished_no_collective_since(pod) ? Timing::at_the_stop : Timing::before_the_stop;
    const bool saw_the_stop = silence.last != nullptr && was_still(*silence.last) && silence.last->at() > stopped_at_;
    if (saw_the_stop || silence.heard_at > stopped_at_ + margin) return Timing::after_the_stop;
    // Only the output has just stopped, and the silent pod may be the one that prints.
    if (silence.heard_at > still_since_ + margin && !are_all_in_calls_) return Timing::unknown;
    return Timing::at_the_stop;
  }

  bool has_silent_members(const std::vector<JobRanks::Member>& members) const {
    return !waits::is_whole(members) || last_counts_.contains(members.front().count->id);
  }

  // The one whose kernel runs, or else the busiest. Null if the heard ranks share none with a silent pod.
  const std::vector<JobRanks::Member>* communicator_with_silent_members() const {
    const auto weight = [](const std::vector<JobRanks::Member>& members) {
      const CommunicatorCount& count = *members.front().count;
      return std::pair(count.started > count.finished, count.queued);
    };
    const std::vector<JobRanks::Member>* best = nullptr;
    for (const auto& members : job_.communicators) {
      if (has_silent_members(members) && (best == nullptr || weight(members) > weight(*best))) best = &members;
    }
    return best;
  }

  // Empty if the ranks may as well wait in a send or a receive, which the counters do not order.
  static std::optional<Call> call_in(const std::vector<JobRanks::Member>& members) {
    const CommunicatorCount& count = *members.front().count;
    if (count.started > count.finished) return waits::collective_of(members, count.started);
    if (count.queued == 0 || !count.peers.empty()) return std::nullopt;
    return waits::collective_of(members, waits::most_reached(members));
  }

  // A heard rank that is behind holds up the others, unless it waits for a silent pod in another communicator.
  Suspicion suspicion_of_heard_ranks() const {
    std::vector<bool> may_wait_for_silent(job_.ranks.size());
    std::vector<bool> trails_silent(job_.ranks.size());
    for (const auto& members : job_.communicators) {
      if (!has_silent_members(members)) continue;
      const auto last = last_counts_.find(members.front().count->id);
      const std::int64_t silent_reached = last == last_counts_.end() ? 0 : last->second;
      const std::int64_t heard_reached = waits::most_reached(members);
      for (const JobRanks::Member& member : members) {
        if (member.count->reached() < silent_reached && !member.count->in_graphs) {
          trails_silent[member.rank] = true;
        } else if (member.count->reached() == heard_reached) {
          may_wait_for_silent[member.rank] = true;
        }
      }
    }
    const std::vector<Lag> lags = Lags(job_).ranks;
    Suspicion suspicion = Suspicion::none;
    for (std::size_t index = 0; index < lags.size(); ++index) {
      const bool is_waiting = lags[index].waits || waits::runs_nccl_kernel(*job_.ranks[index].seen);
      if (is_waiting || (!lags[index].is_behind && !trails_silent[index])) continue;
      if (!may_wait_for_silent[index]) return Suspicion::one_is_behind;
      suspicion = Suspicion::one_may_be_behind;
    }
    return suspicion;
  }

  // Ranks that no counter compares wait in different calls, so they may be waiting for each other.
  bool may_have_mismatch() const {
    std::set<std::string_view> calls;
    bool has_uncounted = false;
    for (const JobRanks::Rank& rank : job_.ranks) {
      if (rank.is_in_state(Stack::State::waiting)) calls.insert(rank.stack()->call);
      has_uncounted |= rank.seen->communicators.empty();
    }
    return has_uncounted && calls.size() > 1;
  }

  // Whether these pods share a node, and nothing else is missing that could hide the culprit.
  bool are_only_absentees(const std::vector<const PodActivity*>& pods) const {
    const auto is_beside_first = [&](const PodActivity* pod) {
      return pod == pods.front() || (!pod->node.empty() && pod->node == pods.front()->node);
    };
    if (pods.size() < job_.silent_pods.size() || !std::ranges::all_of(pods, is_beside_first)) return false;
    if (!job_.unheard_pods.empty() || job_.has_pod_without_ranks) return false;
    const auto may_be_behind_unseen = [&](const JobRanks::Rank& rank) {
      const bool lacks_counters = rank.activity().is_truncated || (counted_at_ && rank.seen->communicators.empty());
      return lacks_counters && !rank.is_in_state(Stack::State::waiting);
    };
    if (std::ranges::any_of(job_.ranks, may_be_behind_unseen)) return false;

    int silent_ranks = 0;
    for (const PodActivity* pod : pods) {
      if (pod->silence->last == nullptr) return true;  // so it may have any number
      silent_ranks += static_cast<int>(pod->silence->last->activity().ranks.size());
    }
    const auto is_uncounted = [](const JobRanks::Rank& rank) { return rank.seen->communicators.empty(); };
    return job_.unseen_ranks <= silent_ranks + std::ranges::count_if(job_.ranks, is_uncounted);
  }

  const JobRanks& job_;
  const JobContext& context_;
  std::optional<SteadyTime> counted_at_;
  SteadyTime still_since_;  // by counters, or else by stacks
  SteadyTime stopped_at_;   // by the output too
  bool are_all_in_calls_ = false;
  std::unordered_map<std::int64_t, std::int64_t> reached_by_id_;
  LastCountsById last_counts_;  // of the pods that fell silent at the stop
};

}  // namespace

std::optional<Standstill> standstill_by_silence(const JobRanks& job, const JobContext& context,
                                                std::optional<SteadyTime> counted_at) {
  if (job.silent_pods.empty() || job.ranks.empty() || !std::ranges::all_of(job.ranks, may_wait_for_peer))
    return std::nullopt;
  return SilenceAnalysis(job, context, counted_at).find();
}

}  // namespace whichrank::stall
