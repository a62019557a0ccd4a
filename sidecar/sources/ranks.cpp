#include "sidecar/sources/ranks.h"

#include <cstdio>

#include "lib/base/file.h"
#include "lib/monitor/all_threads.h"
#include "lib/protocol/stacks.h"
#include "sidecar/agent_link.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kArrivalSpan = 15s;  // three heartbeats of a job of up to 500 pods

// Null if the pod has no agent.
StackReading stacks_from_agent() {
  AgentLink agent = link_to_agent();
  if (!agent) return nullptr;
  return [post = std::move(agent)](const StackQuery& query, const std::stop_token& stop) -> Result<Activity> {
    const auto body =
        post(protocol::kStacksPath, dump_json(protocol::to_json(query)), RankPoller::kStackDeadline, stop);
    if (!body) return body.error();
    std::optional<Activity> stacks = activity_from_json(parse_json(*body).value_or({}));
    if (!stacks) return Error{"the agent's answer cannot be read"};
    return *std::move(stacks);
  };
}

}  // namespace

std::unique_ptr<RankMonitor> watch_ranks(const Options& options, std::function<void()> on_urgent_change) {
  if (!options.watch_ranks) return nullptr;
  RankMonitor::Options how{.counters = options.counters,
                           .why_uncounted = options.no_plugin,
                           .read_stacks = stacks_from_agent(),
                           .on_urgent_change = std::move(on_urgent_change),
                           .arrival_span = kArrivalSpan,
                           .quote = options.quote,
                           .polls_sparingly = is_run_by_agent()};
  return std::make_unique<RankMonitor>(std::move(how));
}

Result<> print_stacks(const Options& options) {
  if (!options.quote) return Error{"quoting is off for this pod (--no-quotes), and stacks would quote its code"};
  const StackReading read_stacks = stacks_from_agent();
  if (!read_stacks) return Error{"this pod has no node agent to read its stacks (WHICHRANK_AGENT is not set)"};
  Result<Activity> activity = read_all_threads(options.counters, read_stacks);
  if (!activity) return activity.error();
  if (std::puts(dump_all_threads(*std::move(activity)).c_str()) < 0 || std::fflush(stdout) != 0)
    return system_error("write", "standard output");
  return {};
}

}  // namespace whichrank::sidecar
