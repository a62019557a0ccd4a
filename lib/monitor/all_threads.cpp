#include "lib/monitor/all_threads.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/daemon.h"
#include "lib/host/ranks/counter_reader.h"

namespace whichrank {
namespace {

// The watcher may take a stuck rank's native frames meanwhile, which wakes the thread to stop it and to let it go.
constexpr std::int64_t kRunsOfInspection = 4;

const RankActivity* rank_with_pid(const std::vector<RankActivity>& ranks, int pid) {
  const auto found = std::ranges::find(ranks, pid, &RankActivity::pid);
  return found == ranks.end() ? nullptr : &*found;
}

// The pids of the ranks whose main thread has done no work of its own since `before`.
std::set<int> ranks_that_slept(const Activity& before, const StackReading& read_stacks, const std::stop_token& stop) {
  StackQuery probe{.with_stacks = false};
  for (const RankActivity& rank : before.ranks) probe.ranks.try_emplace(rank.pid);
  std::set<int> pids;
  for (const RankActivity& rank : read_stacks(probe, stop).value_or({}).ranks) {
    const RankActivity* earlier = rank_with_pid(before.ranks, rank.pid);
    if (earlier != nullptr && rank.runs - earlier->runs <= kRunsOfInspection) pids.insert(rank.pid);
  }
  return pids;
}

// A rank that only the counters know is added without a stack, so that it is not silently missing.
void add_communicators(Activity& activity, const std::vector<RankActivity>& counted_ranks) {
  for (const RankActivity& counted : counted_ranks) {
    auto rank = std::ranges::find(activity.ranks, counted.pid, &RankActivity::pid);
    if (rank == activity.ranks.end()) rank = activity.ranks.insert(rank, {.pid = counted.pid});
    if (counted.rank) rank->rank = counted.rank;
    rank->has_exited = counted.has_exited;
    for (const CommunicatorCount& count : counted.communicators) {
      rank->communicators.push_back(
          {.id = count.id, .rank = count.rank, .size = count.size, .is_closed = count.is_closed});
    }
  }
}

}  // namespace

Result<Activity> read_all_threads(const std::string& counters, const StackReading& read_stacks,
                                  const std::stop_token& stop, Seconds stuck_test_time) {
  host::CounterReader reader(counters);
  if (!counters.empty()) reader.poll();
  const Result<Activity> before = read_stacks({.ranks = reader.callers()}, stop);
  if (!before) return before.error();
  if (!sleep_for(stuck_test_time, stop)) return Error{"it was told to stop"};

  const std::set<int> slept = ranks_that_slept(*before, read_stacks, stop);
  std::map<int, bool> has_moved = counters.empty() ? std::map<int, bool>() : reader.poll();
  const std::vector<RankActivity> counted = reader.ranks(std::set<int>(), std::nullopt);
  StackQuery query{.ranks = reader.callers(), .with_threads = true};
  for (const RankActivity& rank : before->ranks) {
    if (!rank.stack || has_moved[rank.pid]) continue;
    const bool is_counted = rank_with_pid(counted, rank.pid) != nullptr && !rank.stack->is_uncounted;
    if (is_counted || slept.contains(rank.pid)) query.ranks[rank.pid].stuck_key = rank.stack->key;
  }

  Result<Activity> activity = read_stacks(query, stop);
  if (activity) add_communicators(*activity, counted);
  return activity;
}

std::string dump_all_threads(Activity activity) {
  if (std::string whole = dump_json(to_json(activity, SIZE_MAX)); whole.size() <= kAllThreadsLimit) return whole;
  if (!activity.unwatched.empty()) activity.unwatched += " ";
  activity.unwatched += fmt::format("Outer frames are left out, to fit {} MiB.", kAllThreadsLimit >> 20);
  return dump_json(to_json(activity, kAllThreadsLimit));
}

}  // namespace whichrank
