#include "sidecar/sources/ranks.h"

#include "lib/kube/pod_link.h"
#include "lib/protocol/stacks.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kArrivalSpan = 15s;  // three heartbeats of a job of up to 500 pods

}  // namespace

std::unique_ptr<RankMonitor> watch_ranks(const Options& options, std::function<void()> on_urgent_change) {
  if (!options.watch_ranks) return nullptr;
  RankMonitor::Options how{.counters = options.counters,
                           .why_uncounted = options.no_plugin,
                           .on_urgent_change = std::move(on_urgent_change),
                           .arrival_span = kArrivalSpan,
                           .quote = options.quote};
  if (const auto agent = kube::own_service("WHICHRANK_AGENT")) {
    how.read_stacks = [client = http::Client(*agent)](const StackQuery& query,
                                                      const std::stop_token& stop) mutable -> Result<Activity> {
      const auto body = kube::body_of(client.send({.method = "POST",
                                                   .path = protocol::kStacksPath,
                                                   .body = dump_json(protocol::to_json(query)),
                                                   .timeout = RankPoller::kStackDeadline,
                                                   .stop = stop}));
      if (!body) return Error{"the agent: " + body.error().message};
      std::optional<Activity> stacks = activity_from_json(parse_json(*body).value_or({}));
      if (!stacks) return Error{"the agent's answer cannot be read"};
      return *std::move(stacks);
    };
  }
  return std::make_unique<RankMonitor>(std::move(how));
}

}  // namespace whichrank::sidecar
