#pragma once

#include <functional>

#include "lib/jobs/refusals.h"
#include "lib/rules/catalogue.h"
#include "operator/jobs/attempt_recording.h"
#include "operator/nodes/node_tracker.h"
#include "operator/publish/diagnosis_store.h"
#include "operator/teams.h"

namespace whichrank::op {

// Called once for each, for the metrics.
struct JobCounters {
  std::function<void(const Verdict&)> verdict = [](const Verdict&) {};
  std::function<void()> stall = [] {};
  std::function<void()> ending = [] {};
  std::function<void(const std::string& message)> error = [](const std::string&) {};
  std::function<void(Seconds delay)> verdict_delay = [](Seconds) {};
  DiagnosisStore::Loss loss = [](const std::string&, const jobs::VerdictSummary&, double) {};
};

// What an attempt needs from the rest of the operator.
struct AttemptContext {
  const diagnosis::Catalogue& catalogue;
  JobPolicy policy;  // the cluster's
  const Teams& teams;
  DiagnosisStore& diagnoses;
  const NodeTracker& nodes;
  const jobs::Refusals& refusals;
  const StopNotices& stop_notices;
  RecordingBudget& recording_budget;
  JobCounters counters;
  SteadyTime leading_since;
  Seconds map_refresh_period{};
};

}  // namespace whichrank::op
