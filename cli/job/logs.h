#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/cluster/kubectl.h"

namespace whichrank::cli {

// The output of one run of a container.
struct LogName {
  std::string pod;
  std::string container;
  bool previous = false;

  // "llm-2/trainer.log", "llm-2/trainer.previous.log"
  std::string path() const;
};

// The runs that may hold the job's output or the pod's failure, earlier before later.
std::vector<LogName> logs_of(const Json& pod);

using LogSource = std::function<Result<>(const LogName&, const Sink&)>;

LogSource logs_from(const Kubectl& kubectl);

inline constexpr std::size_t kPodsAtOnce = 8;

// Calls `work` with every number below `count`, in order if `at_once` is 1.
void for_each_pod(std::size_t count, std::size_t at_once, const std::function<void(std::size_t)>& work);

}  // namespace whichrank::cli
