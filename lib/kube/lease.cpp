#include "lib/kube/lease.h"

#include "lib/base/clock.h"

namespace whichrank::kube {
namespace {

constexpr std::chrono::seconds kLeaseDuration = 15s;
constexpr Seconds kLeadDuration = 12s;  // a leader stops before another may start
constexpr Seconds kCallTimeout = 4s;

}  // namespace

Lease::Lease(const Api& api, const std::string& kube_namespace, const std::string& name, std::string identity,
             std::function<SteadyTime()> clock)
    : api_(api.within(kCallTimeout)),
      path_(object_path("coordination.k8s.io/v1", kube_namespace, "leases", name)),
      identity_(std::move(identity)),
      clock_(std::move(clock)) {}

Result<> Lease::contend(const Json& annotations) {
  const SteadyTime began = clock_();
  const Reply current = api_.get(path_);
  if (!current.ok()) return Error{"cannot read the Lease: " + current.error};
  const std::string version = json_string(current.body, {"metadata", "resourceVersion"});
  {
    const std::lock_guard lock(mutex_);
    if (version_ != version) changed_at_ = clock_();
    version_ = version;
    holder_ = json_string(current.body, {"spec", "holderIdentity"});
    if (holder_ != identity_) leads_until_ = {};
    if (!holder_.empty() && holder_ != identity_ && began - changed_at_ < kLeaseDuration) return {};
  }
  const Json spec = {{"holderIdentity", identity_},
                     {"leaseDurationSeconds", kLeaseDuration.count()},
                     {"renewTime", format_time(wall_now(), true)}};
  const Json metadata = {{"resourceVersion", version}, {"annotations", annotations}};
  const Reply taken = api_.merge_patch(path_, {{"metadata", metadata}, {"spec", spec}});
  if (taken.status == 409) return {};
  if (!taken.ok()) return Error{"cannot write the Lease: " + taken.error};
  const std::lock_guard lock(mutex_);
  holder_ = identity_;
  version_ = json_string(taken.body, {"metadata", "resourceVersion"});
  if (clock_() >= leads_until_) ++term_;
  leads_until_ = began + kLeadDuration;
  return {};
}

void Lease::release() {
  std::unique_lock lock(mutex_);
  if (leads_until_ < clock_()) return;
  leads_until_ = {};
  const Json patch = {{"metadata", {{"resourceVersion", version_}}}, {"spec", {{"holderIdentity", ""}}}};
  lock.unlock();
  api_.merge_patch(path_, patch);
}

std::optional<std::uint64_t> Lease::term() const {
  const std::lock_guard lock(mutex_);
  return clock_() < leads_until_ ? std::optional(term_) : std::nullopt;
}

std::string Lease::other_leader() const {
  const std::lock_guard lock(mutex_);
  const bool renewed_lately = clock_() - changed_at_ < 3 * kRenewInterval;
  return holder_ != identity_ && renewed_lately ? holder_ : "";
}

}  // namespace whichrank::kube
