#pragma once

#include "lib/kube/gate.h"
#include "operator/books.h"

namespace whichrank::op {

// What preflights, sidecars and agents tell the operator. Each route acts for the pod that the token names, only.
class Routes {
 public:
  Routes(const Settings& settings, Books& books) : settings_(settings), books_(books) {}

  // A replica that does not lead answers only about peers, from what it has watched.
  kube::Response answer(const kube::Caller& caller, const kube::Request& request, bool leading) const;

 private:
  kube::Response hear_agent(const kube::Caller& caller, const Json& body) const;
  kube::Response hear_sidecar(const kube::Caller& caller, const kube::Request& request, const Json& body) const;
  kube::Response hear_preflight(const kube::Caller& caller, const kube::Request& request, const Json& body) const;
  kube::Response tell_peers(const kube::Caller& caller, const kube::Request& request, const Json& body) const;

  const Settings& settings_;
  Books& books_;
};

}  // namespace whichrank::op
