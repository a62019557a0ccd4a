#include "lib/monitor/rank_monitor.h"

#include "lib/base/daemon.h"

namespace whichrank {
namespace {

constexpr Seconds kCountedPoll = 0.2s;
constexpr Seconds kUncountedPoll = 0.5s;
constexpr Seconds kPublishInterval = 1s;
constexpr Seconds kLongestStartUp = 10min;

}  // namespace

RankMonitor::RankMonitor(Options options)
    : options_(std::move(options)),
      counters_(options_.counters),
      tracker_(options_.probe_interval),
      thread_([this](const std::stop_token& stop) {
        while (sleep_for(counters_.has_ranks() ? kCountedPoll : kUncountedPoll, stop)) step(stop);
      }) {}

RankMonitor::Reading RankMonitor::reading() const {
  const std::lock_guard lock(mutex_);
  return reading_;
}

void RankMonitor::step(const std::stop_token& stop) {
  const auto read_counters = [&] {
    const bool moved = !options_.counters.empty() && counters_.poll();
    tracker_.on_counters(counters_.has_ranks(), moved, steady_now());
    if (generation_ != counters_.generation()) tracker_.on_new_processes(steady_now());
    generation_ = counters_.generation();
  };
  read_counters();
  // Stacks take a while, and are of no use if the job has moved meanwhile.
  if (look_at_stacks(stop)) read_counters();
  if (tracker_.news() != reading_.news || steady_now() - published_at_ >= kPublishInterval) publish();
}

bool RankMonitor::look_at_stacks(const std::stop_token& stop) {
  using Need = stall::ActivityTracker::Need;
  const SteadyTime began = steady_now();
  const Need need = tracker_.need(began);
  if (need == Need::nothing) return false;
  StackQuery query{.ranks = counters_.callers(), .with_stacks = need == Need::stacks};
  if (need == Need::probe) {
    for (const int pid : tracker_.pids()) query.ranks.try_emplace(pid);
  }
  Result<Activity> seen = options_.read_stacks ? options_.read_stacks(query, stop) : Activity();
  if (!seen) seen = Activity{.unwatched = "Stacks are not read: " + seen.error().message};
  const SteadyTime now = steady_now();
  if (need == Need::probe) {
    tracker_.on_probe(*seen, now);
    return false;
  }
  tracker_.on_stacks(*std::move(seen), now - began, now);
  return true;
}

std::string RankMonitor::why_uncounted() const {
  if (std::string shortfall = counters_.shortfall(); !shortfall.empty()) return shortfall;
  // A pod with no Python process may be no job at all.
  if (tracker_.moved_at() || tracker_.pids().empty()) return "";
  if (!options_.why_uncounted.empty()) return "NCCL's calls are not counted, because " + options_.why_uncounted + ".";
  if (steady_now() - began_ < kLongestStartUp) return "";
  return "No NCCL call has been counted. The job makes none, has NCCL 2.22 or older, or loads another profiler.";
}

void RankMonitor::publish() {
  Now now = both_clocks();
  now.wall = std::chrono::floor<std::chrono::milliseconds>(now.wall);  // as it travels, so that arrivals stay exact
  published_at_ = now.steady;
  const bool moves = tracker_.counters_move(now.steady);
  Activity activity =
      tracker_.activity(moves ? counters_.moving_ranks(now.wall, options_.arrival_span) : counters_.still_ranks(), now);
  if (activity.unwatched.empty()) activity.unwatched = why_uncounted();
  if (!options_.quote) remove_quotes(activity);
  const bool is_news = tracker_.news() != reading_.news;
  {
    const std::lock_guard lock(mutex_);
    reading_ = {std::make_shared<const Activity>(std::move(activity)), tracker_.moved_at(), tracker_.news()};
  }
  if (is_news) options_.on_news();
}

}  // namespace whichrank
