#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "lib/host/ranks/stack_reader.h"

namespace whichrank::agent {

// Reads the stacks of one pod's processes. Safe in several threads at once.
class PodStacks {
 public:
  static constexpr int kPodsAtOnce = 2;

  // The programs that read stacks cannot see `hidden_folders`.
  explicit PodStacks(std::vector<std::string> hidden_folders);

  // Empty if it is not this pod's turn. A pod waits for as long as its last reading took, so that none starves another.
  std::optional<Activity> read(const std::string& pod_uid, const StackQuery& query);

 private:
  class Turn;

  std::vector<int> processes_of(const std::string& pod_uid, bool may_be_new);

  host::StackTools tools_;
  std::mutex mutex_;
  std::map<std::string, std::vector<int>> processes_;
  std::optional<SteadyTime> list_expires_;
  std::map<std::string, SteadyTime> next_turn_;  // SteadyTime::max() while it is being read
};

}  // namespace whichrank::agent
