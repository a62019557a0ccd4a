#pragma once

#include <set>
#include <thread>

#include "cli/render/stack_groups.h"

// Under Yama only a run's watcher may trace its ranks, so `whichrank stacks` asks the watchers through the run's
// folder. A request is the folder stacks/NONCE, and each member writes its answer there.
namespace whichrank::cli {

// Answers each request once. It has a thread of its own, since even a look at a shared folder may block.
class StackAnswerer {
 public:
  using Read = std::function<Result<Activity>(const std::stop_token&)>;

  // `member` is empty for a job's only member. Requests that are already there were left to an earlier run.
  StackAnswerer(const std::string& run_folder, std::string member, Read read);

 private:
  void answer_new_requests(const std::stop_token& stop);

  const std::string folder_;
  const std::string member_;
  const Read read_;
  std::set<std::string> answered_;
  std::jthread thread_;
};

struct StackPatience {
  Seconds silence = 5s;  // a member that has not reported for so long is not waited for
  Seconds answer = 30s;  // a member reads twice, for up to 10 s each time
};

// One answer for each member of the folder's latest run. The request is removed, also if a stop is asked for.
Result<std::vector<StackAnswer>> ask_members_for_stacks(const std::string& run_folder, const std::stop_token& stop,
                                                        const StackPatience& patience = {});

}  // namespace whichrank::cli
