#include <csignal>

#include "cli/cluster/pod_stacks.h"
#include "cli/commands/commands.h"
#include "cli/commands/live_job.h"
#include "cli/job/record.h"
#include "cli/render/stack_output.h"
#include "cli/run/stack_requests.h"
#include "lib/base/daemon.h"

namespace whichrank::cli {
namespace {

Result<std::vector<StackAnswer>> ask_for_stacks(const Kubectl& kubectl, const LiveJob& job) {
  if (!job.in_cluster) return ask_members_for_stacks(job.place, stop_on_signal());
  const Result<std::vector<Json>> pods = pods_of_job(kubectl, *job.in_cluster);
  if (!pods) return pods.error();
  return ask_pods_for_stacks(kubectl, *pods);
}

}  // namespace

Result<int> stacks(const Kubectl& kubectl, const StacksOptions& options) {
  const Result<LiveJob> job = find_live_job(options.job);
  if (!job) return job.error();
  Result<std::vector<StackAnswer>> answers = ask_for_stacks(kubectl, *job);
  if (!answers) return answers.error();
  std::signal(SIGPIPE, SIG_DFL);  // stop_on_signal ignores it, and `stacks | head` should end quietly
  const JobStacks grouped = group_stacks(*std::move(answers));
  Result<int> printed =
      print_and_exit(options.output == "json" ? dump_json(to_json(grouped), 2) + "\n" : to_text(grouped), kExitFine);
  if (printed && !grouped.has_threads()) return Error{"no rank's stacks could be read"};
  return printed;
}

}  // namespace whichrank::cli
