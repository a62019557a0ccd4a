#include "agent/watcher_calls.h"

#include "lib/base/daemon.h"
#include "lib/protocol/output.h"
#include "lib/protocol/sidecar_report.h"
#include "lib/protocol/stacks.h"

namespace whichrank::agent {
namespace {

// Waking costs more than reading, so output is left to gather for this long, unless the watcher is behind.
constexpr Seconds kOutputInterval = 3s;
constexpr Seconds kUsualWait = 2s;  // a watcher that asks for less is timing a silence
constexpr Seconds kHurriedOutputInterval = 0.1s;
constexpr std::size_t kBacklogAnswer = 32 << 10;
constexpr Seconds kStackTurnPoll = 0.25s;
constexpr double kOutputBytesPerSecond = 16 << 20;
constexpr Seconds kRelayTimeout = 15s;
constexpr Seconds kLeavingTimeout = 2s;

}  // namespace

void WatcherCalls::answer(const protocol::LocalCall& call, const std::stop_token& stop) {
  if (call.path() == protocol::kStacksPath)
    return call.answer(ask_routes(call, steady_now(), [&] { sleep_for(kStackTurnPoll, stop); }, stop));
  const Result<Json> body = parse_json(call.body());
  if (!body) return call.answer(body.error());
  if (call.path() == protocol::kOutputPath) return call.answer(read_output(call, *body, stop));
  if (call.path() == protocol::kDigestPath) return call.answer(tell_operator(*body, kRelayTimeout, stop));
  if (call.path() != protocol::kMetricsPath) return call.answer(Error{"no such route"});
  services_.metrics.serve_for(labels(), *body);
  call.answer(std::string());
}

Result<std::string> WatcherCalls::read_output(const protocol::LocalCall& call, const Json& body,
                                              const std::stop_token& stop) {
  const Seconds wait = protocol::output_request_from_json(body).wait;
  const Seconds interval = wait >= kUsualWait ? kOutputInterval : wait;
  const auto pause = [&] {
    if (!sleep_for(interval, hurry_.get_token())) sleep_for(std::min(interval, kHurriedOutputInterval), stop);
  };
  const SteadyTime began = steady_now();
  if (!is_behind_) pause();
  Result<std::string> batch = ask_routes(call, began, pause, stop);
  const std::size_t bytes = batch ? batch->size() : 0;
  is_behind_ = bytes >= kBacklogAnswer;
  // So a pod that floods its log is read late, and takes no more of the agent's time.
  if (is_behind_) sleep_for(Seconds(static_cast<double>(bytes) / kOutputBytesPerSecond), stop);
  return batch;
}

Result<std::string> WatcherCalls::ask_routes(const protocol::LocalCall& call, SteadyTime began,
                                             const std::function<void()>& pause, const std::stop_token& stop) const {
  http::Request request{.method = "POST", .path = call.path(), .body = call.body()};
  for (; call.is_open() && !stop.stop_requested(); pause()) {
    request.waited = steady_now() - began;
    http::Response response = services_.routes(pod_, request);
    if (response.status != 0) return kube::body_of(http::Answer{response.status, std::move(response.body)});
  }
  return Error{"the watcher has hung up"};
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
