#pragma once

#include <functional>

#include "lib/jobs/pod.h"
#include "lib/rules/catalogue.h"
#include "operator/nodes/link_tester.h"
#include "operator/publish/diagnosis_store.h"
#include "operator/settings.h"

namespace whichrank::op {

// Called once for each, for the metrics.
struct JobCounters {
  std::function<void(const Verdict&)> verdict = [](const Verdict&) {};
  std::function<void()> stall = [] {};
  std::function<void()> ending = [] {};
  std::function<void(const std::string& message)> error = [](const std::string&) {};
  std::function<void(Seconds delay)> verdict_delay = [](Seconds) {};
  using Loss = std::function<void(const std::string& kube_namespace, const jobs::VerdictSummary&, double gpu_seconds)>;
  Loss loss = [](const std::string&, const jobs::VerdictSummary&, double) {};
};

// Runs work that touches nothing of the operator's state, and may let reports in meanwhile.
using RunUnlocked = std::function<void(const std::function<void()>& work)>;

// What an attempt needs from the rest of the operator.
struct AttemptContext {
  const diagnosis::Catalogue& catalogue;
  JobPolicy policy;
  DiagnosisStore& diagnoses;
  std::function<void(const jobs::Pod&, PodState&)> add_node_facts;
  std::function<bool(const std::string& node)> is_node_lost;
  std::function<LinkTest(const std::string& node, const std::string& other)> test_link;
  JobCounters counters;
  RunUnlocked run_unlocked;
  SteadyTime leading_since;
};

}  // namespace whichrank::op
