#include "lib/monitor/rank_poller.h"

#include <algorithm>

namespace whichrank {
namespace {

constexpr Seconds kCountedPoll = 0.2s;
constexpr Seconds kSparingPoll = 0.5s;
constexpr Seconds kUncountedPoll = 0.5s;
constexpr Seconds kPublishInterval = 1s;
constexpr Seconds kLongestStartUp = 10min;

}  // namespace

RankPoller::RankPoller(Options options, std::function<void()> on_stacks, SteadyTime now)
    : options_(std::move(options)),
      began_(now),
      counters_(options_.counters),
      tracker_(options_.probe_interval),
      stacks_(std::move(on_stacks)) {}

Seconds RankPoller::poll_interval() const {
  if (!counters_.has_ranks()) return kUncountedPoll;
  return options_.polls_sparingly && have_all_moved_ ? kSparingPoll : kCountedPoll;
}

RankPoller::Reading RankPoller::reading(SteadyTime now) const {
  const std::lock_guard lock(mutex_);
  Reading reading = reading_;
  if (now - published_at_ > kStaleAfter) reading.activity.reset();
  return reading;
}

void RankPoller::step(const Now& now) {
  // The counters are read after the answer is taken, so they show any move that came before the stacks were read.
  std::optional<Result<Activity>> answer = stacks_.poll();
  poll_counters(now.steady);
  if (wanted_ && answer) {
    take_stacks(*std::move(answer), now.steady);
  } else if (wanted_ && stacks_.is_late(now.steady)) {
    take_stacks(Error{"there was no answer in time"}, now.steady);
    drop_stack_request();
  }
  if (!stacks_.is_open()) request_stacks(now.steady);
  if (tracker_.urgent_changes() != published_changes_ || now.steady - published_at_ >= kPublishInterval) publish(now);
}

void RankPoller::poll_counters(SteadyTime now) {
  const std::map<int, bool> moved = options_.counters.empty() ? std::map<int, bool>() : counters_.poll();
  have_all_moved_ = std::ranges::all_of(moved, [](const auto& rank) { return rank.second; });
  tracker_.on_counters(counters_.has_ranks(), moved, now);
  if (generation_ != counters_.generation()) tracker_.on_new_processes(now);
  generation_ = counters_.generation();
  if (wanted_ && tracker_.have_all_moved_since(wanted_->asked_at)) drop_stack_request();
}

void RankPoller::drop_stack_request() {
  wanted_.reset();
  stacks_.interrupt();
}

void RankPoller::request_stacks(SteadyTime now) {
  using Need = stall::ActivityTracker::Need;
  const Need need = tracker_.need(now);
  if (need == Need::nothing) return;
  wanted_ = {.asked_at = now, .is_probe = need == Need::probe};
  if (!options_.read_stacks) return take_stacks(Activity(), now);

  StackQuery query = tracker_.query(counters_.callers(), need, now);
  stacks_.request(std::bind_front(std::cref(options_.read_stacks), std::move(query)), now + kStackDeadline);
}

void RankPoller::take_stacks(Result<Activity> answer, SteadyTime now) {
  const StackRequest request = *std::exchange(wanted_, std::nullopt);
  if (!answer) answer = Activity{.unwatched = "Stacks are not read: " + answer.error().message};
  if (request.is_probe) return tracker_.on_probe(*answer, now);
  tracker_.on_stacks(*std::move(answer), request.asked_at, now);
}

std::string RankPoller::why_uncounted(SteadyTime now) const {
  if (std::string shortfall = counters_.shortfall(); !shortfall.empty()) return shortfall;
  // A pod with no Python process may be no job at all.
  if (tracker_.moved_at() || !tracker_.has_stacks()) return "";
  if (!options_.why_uncounted.empty()) return "NCCL's calls are not counted, because " + options_.why_uncounted + ".";
  if (now - began_ < kLongestStartUp) return "";
  return "No NCCL call has been counted. The job makes none, has NCCL 2.22 or older, or loads another profiler.";
}

void RankPoller::publish(Now now) {
  now.wall = std::chrono::floor<std::chrono::milliseconds>(now.wall);  // as it travels, so that arrivals stay exact
  std::optional<host::CounterReader::Timing> timing;
  if (tracker_.counters_move(now.steady)) timing = {now.wall, options_.arrival_span};
  Activity activity = tracker_.activity(counters_.ranks(tracker_.still_pids(), timing), now);
  activity.is_truncated |= !tracker_.still_pids().empty() && counters_.is_truncated();
  if (activity.unwatched.empty()) activity.unwatched = why_uncounted(now.steady);
  if (!options_.quote) remove_quotes(activity);

  const bool was_stale = reading_.activity && now.steady - published_at_ > kStaleAfter;
  const bool is_urgent = was_stale || tracker_.urgent_changes() != published_changes_;
  published_changes_ = tracker_.urgent_changes();
  {
    const std::lock_guard lock(mutex_);
    reading_.activity = std::make_shared<const Activity>(std::move(activity));
    reading_.moved_at = tracker_.moved_at();
    if (is_urgent) ++reading_.urgent_changes;
    published_at_ = now.steady;
  }
  if (is_urgent) options_.on_urgent_change();
}

}  // namespace whichrank
