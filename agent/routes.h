#pragma once

#include <string>

#include "agent/node_monitor.h"
#include "lib/kube/pod_authenticator.h"

namespace whichrank::agent {

// What a pod may ask of its node. Whose output it gets depends on the token alone, never on the request.
class Routes {
 public:
  Routes(std::string node, std::string pod_logs, NodeMonitor& monitor)
      : node_(std::move(node)), pod_logs_(std::move(pod_logs)), monitor_(monitor) {}

  http::Response operator()(const kube::Caller& caller, const http::Request& request) const;

 private:
  http::Response output(const kube::Caller& caller, const http::Request& request) const;

  std::string node_;
  std::string pod_logs_;
  NodeMonitor& monitor_;
};

}  // namespace whichrank::agent
