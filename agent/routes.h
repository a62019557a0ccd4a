#pragma once

#include <string>

#include "agent/node_monitor.h"
#include "agent/pod_stacks.h"
#include "lib/kube/pod_authenticator.h"
#include "lib/probes/fabric_service.h"

namespace whichrank::agent {

// What a pod may ask of its node. Whose output and stacks it gets depends on the token alone, never on the request.
class Routes {
 public:
  Routes(std::string node, std::string pod_logs, NodeMonitor& monitor, PodStacks& stacks, probes::FabricService& fabric,
         kube::Caller the_operator)
      : node_(std::move(node)),
        pod_logs_(std::move(pod_logs)),
        monitor_(monitor),
        stacks_(stacks),
        fabric_(fabric),
        operator_(std::move(the_operator)) {}

  http::Response operator()(const kube::Caller& caller, const http::Request& request) const;

 private:
  http::Response output(const kube::Caller& caller, const http::Request& request) const;
  http::Response test_fabric(const kube::Caller& caller, const http::Request& request) const;
  http::Response stacks(const kube::Caller& caller, const http::Request& request) const;

  std::string node_;
  std::string pod_logs_;
  NodeMonitor& monitor_;
  PodStacks& stacks_;
  probes::FabricService& fabric_;
  kube::Caller operator_;  // its namespace and service account
};

}  // namespace whichrank::agent
