#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "lib/base/json.h"
#include "lib/jobs/namespace_limits.h"

namespace whichrank::op {

// Which parts of a new pod the cluster's validating policies and webhooks may judge. No policy is evaluated, so in
// doubt a part counts as judged. Safe in several threads.
class AdmissionPolicies {
 public:
  // Of admissionregistration.k8s.io/v1.
  static constexpr std::array kPlurals = {"validatingadmissionpolicies", "validatingadmissionpolicybindings",
                                          "validatingwebhookconfigurations"};

  void changed(const Json& object);
  void deleted(const std::string& uid);

  // Nothing if no policy can refuse a pod there.
  std::optional<jobs::PolicySubjects> judged_in(const std::string& kube_namespace) const;
  jobs::PolicySubjects subjects_in(const std::string& kube_namespace) const;

  // Whether the chart's own policy is bound, which comes with the right to submit pods as dry runs.
  bool allow_dry_runs() const;

 private:
  struct Policy {
    std::string name;
    Json namespace_selector;
    jobs::PolicySubjects subjects;
    bool is_ours = false;
  };
  struct Binding {
    std::string policy;
    Json namespace_selector;
  };

  // Each by UID, and only those that can refuse a new pod.
  mutable std::mutex mutex_;
  std::map<std::string, Policy> policies_;
  std::map<std::string, Binding> bindings_;
  std::map<std::string, std::vector<Json>> webhook_selectors_;
};

}  // namespace whichrank::op
