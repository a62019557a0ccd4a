#include "agent/pod_stacks.h"

#include <algorithm>

namespace whichrank::agent {
namespace {

constexpr Seconds kProcessTimeLimit = 5s;
constexpr Seconds kPodTimeLimit = 10s;
constexpr int kToolsAtOnce = 1;  // for each pod, since they count against the agent's memory
constexpr Seconds kListLifetime = 2s;
constexpr Seconds kLongestListLifetime = 30s;
constexpr double kListingCost = 50;  // on a slow or crowded node, listing takes at most one part in so many of a core

}  // namespace

// Gives a pod's place back, however its reading ends.
class PodStacks::Turn {
 public:
  Turn(PodStacks& stacks, std::string pod_uid, SteadyTime began)
      : stacks_(stacks), pod_uid_(std::move(pod_uid)), began_(began) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const std::lock_guard lock(stacks_.mutex_);
    stacks_.next_turn_[pod_uid_] = steady_now() + (steady_now() - began_);
  }

 private:
  PodStacks& stacks_;
  const std::string pod_uid_;
  const SteadyTime began_;
};

PodStacks::PodStacks(std::vector<std::string> hidden_folders) : tools_(host::find_stack_tools()) {
  tools_.time_limit = kProcessTimeLimit;
  tools_.most_at_once = kToolsAtOnce;
  tools_.is_confined = true;
  tools_.hidden_folders = std::move(hidden_folders);
}

std::vector<int> PodStacks::processes_of(const std::string& pod_uid, bool may_be_new) {
  std::vector<int> pids;
  {
    const std::lock_guard lock(mutex_);
    if (const SteadyTime began = steady_now(); !list_expires_ || (may_be_new && began > *list_expires_)) {
      processes_ = host::processes_by_pod();
      list_expires_ = began + std::clamp(kListingCost * (steady_now() - began), kListLifetime, kLongestListLifetime);
    }
    if (const auto found = processes_.find(pod_uid); found != processes_.end()) pids = found->second;
  }
  // A pid may have gone to another pod's process since it was listed.
  std::erase_if(pids, [&](int pid) { return host::pod_uid_of(pid) != pod_uid; });
  return pids;
}

std::optional<Activity> PodStacks::read(const std::string& pod_uid, const StackQuery& query) {
  if (!query.with_stacks) return host::read_stacks(processes_of(pod_uid, false), query, tools_, kPodTimeLimit);

  const SteadyTime began = steady_now();
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(next_turn_, [&](const auto& turn) { return turn.second <= began; });
    const auto is_being_read = [](const auto& turn) { return turn.second == SteadyTime::max(); };
    if (next_turn_.contains(pod_uid) || std::ranges::count_if(next_turn_, is_being_read) >= kPodsAtOnce) {
      return std::nullopt;
    }
    next_turn_[pod_uid] = SteadyTime::max();
  }
  const Turn turn(*this, pod_uid, began);
  return host::read_stacks(processes_of(pod_uid, true), query, tools_, kPodTimeLimit);
}

}  // namespace whichrank::agent
