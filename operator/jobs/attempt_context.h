#pragma once

#include <functional>

#include "lib/base/clock.h"
#include "lib/jobs/pod.h"
#include "lib/rules/catalogue.h"
#include "operator/publish/diagnosis_object.h"
#include "operator/settings.h"

namespace whichrank::op {

// Called once for each, for the metrics.
struct JobCounters {
  std::function<void(const Verdict&)> verdict = [](const Verdict&) {};
  std::function<void()> stall = [] {};
  std::function<void()> ending = [] {};
};

// What an attempt needs from around it.
struct AttemptContext {
  const diagnosis::Catalogue& catalogue;
  JobPolicy policy;
  std::function<void(const jobs::Pod&, PodState&)> add_node_facts;
  std::function<bool(const std::string& node)> is_node_lost;
  std::function<const Published*(const std::string& kube_namespace, const std::string& name)> find_diagnosis;
  JobCounters counters;
  SteadyTime leading_since{};
};

}  // namespace whichrank::op
