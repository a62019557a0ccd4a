#pragma once

#include "lib/kube/pod_authenticator.h"
#include "operator/cluster_state.h"

namespace whichrank::op {

// What preflights, sidecars and agents tell the operator. Each route acts for the pod that the token names, only.
class Routes {
 public:
  Routes(const Settings& settings, ClusterState& state) : settings_(settings), state_(state) {}

  // A replica that does not lead answers only about peers and links, from what it has watched.
  http::Response answer(const kube::Caller& caller, const http::Request& request) const;

  // The UID of the caller's own pod, or of the one that an agent reports on.
  std::string pod_spoken_for(const kube::Caller& caller, const http::Request& request) const;

 private:
  bool is_agent(const kube::Caller& caller) const;
  http::Response on_agent_report(const kube::Caller& caller, const http::Request& request, const Json& body) const;
  http::Response on_sidecar_report(const kube::Caller& caller, const http::Request& request, const Json& body) const;
  http::Response on_preflight_report(const kube::Caller& caller, const http::Request& request, const Json& body) const;
  http::Response witness(const kube::Caller& caller, const http::Request& request, const Json& body) const;
  http::Response tell_peers(const kube::Caller& caller, const http::Request& request, const Json& body) const;

  const Settings& settings_;
  ClusterState& state_;
};

}  // namespace whichrank::op
