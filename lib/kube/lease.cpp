#include "lib/kube/lease.h"

#include "lib/base/clock.h"
#include "lib/base/plain_seconds.h"

namespace whichrank::kube {
namespace {

constexpr int kLeaseSeconds = 15;
constexpr double kLeadSeconds = 12;  // a leader stops before another may start

}  // namespace

Lease::Lease(const Api& api, const std::string& kube_namespace, const std::string& name, std::string identity)
    : api_(api.within(4)),
      path_(object_path("coordination.k8s.io/v1", kube_namespace, "leases", name)),
      identity_(std::move(identity)) {}

Result<> Lease::contend() {
  const double began = steady_seconds();
  const Reply current = api_.get(path_);
  if (!current.ok()) return Error{"cannot read the Lease: " + current.error};
  const std::string version = json_string(current.body, {"metadata", "resourceVersion"});
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(version_, version) != version) changed_at_ = steady_seconds();
    holder_ = json_string(current.body, {"spec", "holderIdentity"});
    if (holder_ != identity_) leads_until_ = 0;
    if (!holder_.empty() && holder_ != identity_ && began - changed_at_ < kLeaseSeconds) return {};
  }
  const Json spec = {{"holderIdentity", identity_},
                     {"leaseDurationSeconds", kLeaseSeconds},
                     {"renewTime", format_time(wall_now(), true)}};
  const Reply taken = api_.merge_patch(path_, {{"metadata", {{"resourceVersion", version}}}, {"spec", spec}});
  if (taken.status == 409) return {};
  if (!taken.ok()) return Error{"cannot write the Lease: " + taken.error};
  const std::lock_guard lock(mutex_);
  holder_ = identity_;
  version_ = json_string(taken.body, {"metadata", "resourceVersion"});
  leads_until_ = began + kLeadSeconds;
  return {};
}

void Lease::release() {
  std::unique_lock lock(mutex_);
  if (std::exchange(leads_until_, 0) < steady_seconds()) return;
  const Json patch = {{"metadata", {{"resourceVersion", version_}}}, {"spec", {{"holderIdentity", ""}}}};
  lock.unlock();
  api_.merge_patch(path_, patch);
}

bool Lease::leading() const {
  const std::lock_guard lock(mutex_);
  return steady_seconds() < leads_until_;
}

std::string Lease::other_leader() const {
  const std::lock_guard lock(mutex_);
  const bool renewed_lately = steady_seconds() - changed_at_ < 3 * kRenewSeconds;
  return holder_ != identity_ && renewed_lately ? holder_ : "";
}

}  // namespace whichrank::kube
