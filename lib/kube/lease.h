#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "lib/kube/api.h"

namespace whichrank::kube {

// Picks one leader among replicas. Expiry is judged on each replica's own steady clock.
class Lease {
 public:
  static constexpr Seconds kRenewInterval = 2s;

  Lease(const Api& api, const std::string& kube_namespace, const std::string& name, std::string identity,
        std::function<SteadyTime()> clock = steady_now);

  // Renews the lease, or takes it if it is free. Call it every kRenewInterval, from one thread.
  // `annotations` is a merge patch that goes with the holder's write.
  Result<> contend(const Json& annotations = Json::object());
  void release();

  // Empty unless this replica leads. It changes after any gap, in which another may have led.
  std::optional<std::uint64_t> term() const;

  // The identity of another replica that holds it, or "".
  std::string other_leader() const;

 private:
  const Api api_;
  const std::string path_;
  const std::string identity_;
  const std::function<SteadyTime()> clock_;
  mutable std::mutex mutex_;
  std::string holder_;
  std::string version_;
  SteadyTime changed_at_;
  SteadyTime leads_until_;
  std::uint64_t term_ = 0;
};

}  // namespace whichrank::kube
