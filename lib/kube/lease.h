#pragma once

#include <mutex>
#include <string>

#include "lib/kube/api.h"

namespace whichrank::kube {

// Picks one leader among replicas. Expiry is judged on each replica's own steady clock.
class Lease {
 public:
  static constexpr Seconds kRenewInterval = 2s;

  Lease(const Api& api, const std::string& kube_namespace, const std::string& name, std::string identity);

  // Renews the lease, or takes it if it is free. Call it every kRenewInterval, from one thread.
  Result<> contend();
  void release();

  bool leading() const;

  // The identity of another replica that holds it, or "".
  std::string other_leader() const;

 private:
  const Api api_;
  const std::string path_;
  const std::string identity_;
  mutable std::mutex mutex_;
  std::string holder_;
  std::string version_;
  SteadyTime changed_at_;
  SteadyTime leads_until_;
};

}  // namespace whichrank::kube
