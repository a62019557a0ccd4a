#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "lib/http/metrics.h"
#include "lib/kube/pod_authenticator.h"
#include "lib/kube/pod_link.h"
#include "lib/protocol/local_call.h"

namespace whichrank::agent {

// What the agent lends to its watchers. Safe in any thread, and it must outlive them.
struct WatcherServices {
  kube::PodAuthenticator::Handler routes;  // the same that sidecars call
  std::function<http::Endpoint()> operator_endpoint;
  http::Metrics& metrics;
};

// Answers the calls of one pod's watcher, always for that pod, and at a limited rate. Safe in several threads at once.
class WatcherCalls {
 public:
  WatcherCalls(const WatcherServices& services, kube::Caller pod) : services_(services), pod_(std::move(pod)) {}

  void answer(const protocol::LocalCall& call, const std::stop_token& stop);

  // From now on output is not left to gather. The kubelet deletes the log of a deleted pod as soon as it has ended.
  void hurry() { hurry_.request_stop(); }

  // Call it when the watcher has ended. If `is_early`, the operator is told not to expect its reports.
  void on_watcher_gone(bool is_early);

 private:
  Result<std::string> read_output(const protocol::LocalCall& call, const Json& body, const std::stop_token& stop);
  Result<std::string> ask_routes(const protocol::LocalCall& call, SteadyTime began, const std::function<void()>& pause,
                                 const std::stop_token& stop) const;
  Result<std::string> tell_operator(const Json& report, Seconds timeout, const std::stop_token& stop);
  prometheus::Labels labels() const { return {{"namespace", pod_.kube_namespace}, {"pod", pod_.pod}}; }

  const WatcherServices& services_;
  const kube::Caller pod_;
  std::stop_source hurry_;
  std::atomic<bool> is_behind_ = false;
  std::mutex link_mutex_;
  std::optional<kube::OperatorLink> link_;
  std::string trusted_;  // the link's roots
};

}  // namespace whichrank::agent
