#include "sidecar/sources/ranks.h"

#include "lib/kube/pod_link.h"
#include "lib/protocol/stacks.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kAgentTimeout = 30s;
constexpr Seconds kArrivalSpan = 15s;  // three heartbeats of a job of up to 500 pods

}  // namespace

std::unique_ptr<RankMonitor> watch_ranks(const Options& options, std::function<void()> on_news) {
  RankMonitor::Options how{.counters = options.counters,
                           .why_uncounted = options.no_plugin,
                           .on_news = std::move(on_news),
                           .arrival_span = kArrivalSpan,
                           .quote = options.quote};
  if (const auto agent = kube::own_service("WHICHRANK_AGENT")) {
    how.read_stacks = [client = http::Client(*agent)](const StackQuery& query,
                                                      const std::stop_token& stop) mutable -> Result<Activity> {
      const auto body = kube::body_of(client.send({.method = "POST",
                                                   .path = protocol::kStacksPath,
                                                   .body = dump_json(protocol::to_json(query)),
                                                   .timeout = kAgentTimeout,
                                                   .stop = stop}));
      if (!body) return Error{"the agent: " + body.error().message};
      std::optional<Activity> seen = activity_from_json(parse_json(*body).value_or({}));
      if (!seen) return Error{"the agent's answer cannot be read"};
      return *std::move(seen);
    };
  }
  return std::make_unique<RankMonitor>(std::move(how));
}

}  // namespace whichrank::sidecar
