#include "agent/watcher_calls.h"

#include "lib/base/daemon.h"
#include "lib/protocol/output.h"
#include "lib/protocol/sidecar_report.h"
#include "lib/protocol/stacks.h"

namespace whichrank::agent {
namespace {

constexpr Seconds kOutputPoll = 0.5s;
constexpr Seconds kStackTurnPoll = 0.25s;
constexpr double kOutputBytesPerSecond = 16 << 20;
constexpr Seconds kRelayTimeout = 15s;
constexpr Seconds kLeavingTimeout = 2s;

}  // namespace

void WatcherCalls::answer(const protocol::LocalCall& call, const std::stop_token& stop) {
  if (call.path() == protocol::kOutputPath || call.path() == protocol::kStacksPath)
    return call.answer(ask_routes(call, stop));
  const Result<Json> body = parse_json(call.body());
  if (!body) return call.answer(body.error());
  if (call.path() == protocol::kDigestPath) return call.answer(tell_operator(*body, kRelayTimeout, stop));
  if (call.path() != protocol::kMetricsPath) return call.answer(Error{"no such route"});
  services_.metrics.serve_for(labels(), *body);
  call.answer(std::string());
}

Result<std::string> WatcherCalls::ask_routes(const protocol::LocalCall& call, const std::stop_token& stop) const {
  http::Request request{.method = "POST", .path = call.path(), .body = call.body()};
  const Seconds interval = call.path() == protocol::kOutputPath ? kOutputPoll : kStackTurnPoll;
  for (;; request.waited += interval) {
    http::Response response = services_.routes(pod_, request);
    if (response.status != 0) {
      // So a pod that floods its log is read late, and takes no more of the agent's time.
      sleep_for(Seconds(static_cast<double>(response.body.size()) / kOutputBytesPerSecond), stop);
      return kube::body_of(http::Answer{response.status, std::move(response.body)});
    }
    if (!call.wait(interval) || stop.stop_requested()) return Error{"the watcher has hung up"};
  }
}

Result<std::string> WatcherCalls::tell_operator(const Json& report, Seconds timeout, const std::stop_token& stop) {
  const std::lock_guard lock(link_mutex_);
  if (const http::Endpoint endpoint = services_.operator_endpoint(); !link_ || endpoint.ca_pem != trusted_) {
    link_.emplace(endpoint);
    trusted_ = endpoint.ca_pem;
  }
  const Result<Json> reply = link_->post(std::string(protocol::kDigestOfPodPath) + pod_.uid, report, timeout, stop);
  if (!reply) return reply.error();
  return dump_json(*reply);
}

void WatcherCalls::on_watcher_gone(bool is_early) {
  services_.metrics.serve_for(labels(), Json());
  if (is_early) std::ignore = tell_operator(Json::object(), kLeavingTimeout, {});
}

}  // namespace whichrank::agent
