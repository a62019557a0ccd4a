#include "cli/cluster/node_failures.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/jobs/stored_health.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kUsualDiagnosisLifetime = 7 * 24h;

std::optional<WallTime> time_of_failure(const Json& diagnosis) {
  return parse_time(json_string(diagnosis, {"status", "when"}));
}

}  // namespace

std::set<std::string> nodes_at_fault(const Json& diagnosis) {
  const Json& status = json_at(diagnosis, {"status"});
  if (json_string(status, {"owner"}) != "node" || json_string(status, {"certainty"}) != "proven") return {};
  if (json_string(status, {"incident", "state"}) == "paused") return {};
  // A failure counts even if the job recovered from it. A stall that ended was a long pause.
  const bool was_failure = !json_bool(status, {"live"}) && !json_at(status, {"recovered"}).is_null();
  if (json_bool(status, {"withdrawn"}) && !was_failure) return {};

  std::set<std::string> nodes;
  for (const Json& culprit : json_array(status, {"culprits"})) nodes.insert(printable(json_string(culprit, {"node"})));
  nodes.erase("");
  return nodes;
}

std::optional<double> NodeFailures::rate() const {
  if (!jobs_run || *jobs_run == 0) return std::nullopt;
  return static_cast<double>(jobs.size()) / static_cast<double>(*jobs_run);
}

std::map<std::string, NodeFailures> failures_by_node(const Json& diagnoses, const Json& nodes, WallTime now) {
  std::map<std::string, NodeFailures> by_node;
  WallTime oldest = now - kUsualDiagnosisLifetime;
  for (const Json& diagnosis : diagnoses) {
    oldest = std::min(oldest, time_of_failure(diagnosis).value_or(oldest));
    for (const std::string& node : nodes_at_fault(diagnosis)) {
      NodeFailures& failures = by_node[node];
      ++failures.diagnoses;
      failures.jobs.insert(printable(json_string(diagnosis, {"metadata", "namespace"}) + "/" +
                                     json_string(diagnosis, {"spec", "job", "name"})));
      if (failures.last == nullptr || time_of_failure(*failures.last) < time_of_failure(diagnosis))
        failures.last = &diagnosis;
    }
  }
  for (const Json& node : nodes) {
    NodeFailures& failures = by_node[name_of(node)];
    // A job that failed there also ran there, even if it began earlier or has not been counted yet.
    if (const auto counted = jobs::node_health_from_json(jobs::health_on(node)).jobs_run.since(oldest))
      failures.jobs_run = std::max<std::int64_t>(*counted, std::ssize(failures.jobs));
  }
  return by_node;
}

void add_rate(const NodeFailures& failures, Json& row) {
  const std::optional<double> rate = failures.rate();
  row["jobs_run"] = failures.jobs_run ? Json(*failures.jobs_run) : Json();
  row["failure_rate"] = rate ? Json(*rate) : Json();
}

std::string rate_text(const NodeFailures& failures) {
  const std::optional<double> rate = failures.rate();
  if (!rate) return failures.jobs_run ? "-" : "?";
  return fmt::format("{:.3g}% of {}", 100 * *rate, failures.jobs_run.value_or(0));
}

}  // namespace whichrank::cli
