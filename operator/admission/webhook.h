#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "lib/http/metrics.h"
#include "lib/jobs/injection.h"
#include "operator/admission/dry_runs.h"
#include "operator/admission/policies.h"
#include "operator/admission/steering.h"
#include "operator/teams.h"

namespace whichrank::op {

// Answers the API server's AdmissionReviews. It always allows the pod, and calls out only for dry runs.
class Webhook {
 public:
  explicit Webhook(http::Metrics& metrics, DryRun dry_run = nullptr, const Teams* teams = nullptr);

  // Until this is called, nothing is injected.
  void configure(jobs::InjectionSettings settings);
  bool is_configured() const;

  void limit_range_changed(const Json& object);
  void limit_range_deleted(const std::string& uid);
  void quota_changed(const Json& object);
  void quota_deleted(const std::string& uid);

  AdmissionPolicies& policies() { return policies_; }
  Steering& steering() { return steering_; }

  http::Response review(const http::Request& request) const;

 private:
  using Objects = std::map<std::string, std::map<std::string, Json>>;  // by namespace, then UID

  void remember(Objects& objects, const Json& object, Json part);
  void forget(Objects& objects, const std::string& uid);
  jobs::NamespaceLimits limits_of(const std::string& kube_namespace) const;
  std::shared_ptr<const jobs::InjectionSettings> settings_in(const std::string& kube_namespace) const;
  Json patch_for(const Json& admission) const;

  http::Metrics& metrics_;
  prometheus::Counter& injected_;
  const DryRun dry_run_;
  const Teams* const teams_;
  mutable std::mutex mutex_;
  std::shared_ptr<const jobs::InjectionSettings> settings_;
  Objects limit_ranges_;
  Objects quotas_;
  AdmissionPolicies policies_;
  Steering steering_;
};

}  // namespace whichrank::op
