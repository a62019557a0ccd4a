#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/jobs/injection.h"
#include "lib/stall/stalls.h"

namespace whichrank::op {

struct NodePolicy {
  bool taint = false;
  double taint_share = 0.1;
  double breaker_share = 0.3;
  int breaker_nodes = 3;
  bool steer_retries = true;

  bool drain = false;
  bool drain_bare_pods = false;   // as `kubectl drain --force`
  bool drain_empty_dirs = false;  // as `kubectl drain --delete-emptydir-data`
  Json repair_job;                // a JobSpec, or null
  Json remediation;               // a reference to a remediation template, or null
  int most_repairs = 2;
  Seconds settle_time = 2min;  // in quarantine, before it is drained
  Seconds step_time = 30min;   // for a drain, a repair or a re-test
  Seconds idle_check_interval{};

  bool repairs() const { return !repair_job.empty() || !remediation.empty(); }
};

// What a namespace may choose by its annotations.
struct TeamLimits {
  std::vector<std::string> preflight_modes{"enforce"};
  std::int64_t least_alarm_seconds = 60;
  std::int64_t most_alarm_seconds = 3600;
  std::vector<std::string> on_stall;
  std::map<std::string, std::vector<std::string>> destinations;  // for notifications, with who may name each
};

struct JobPolicy {
  enum class Ending { never, annotated, always };

  Seconds diagnosis_lifetime = std::chrono::days(7);
  Seconds alarm_seconds{stall::kDefaultAlarmSeconds};
  Ending ending = Ending::never;
  bool samples_before_alarm = false;  // asks a silent job at once, which can crash one that is healthy
  TeamLimits teams;
};

inline constexpr double kDefaultWritesPerSecond = 50;

struct Settings {
  std::string name = "whichrank";  // of the Service, the Lease and the webhook; the other objects add a suffix
  std::string kube_namespace;
  bool issue_certificates = true;
  Seconds certificate_lifetime = std::chrono::days(90);
  double writes_per_second = kDefaultWritesPerSecond;
  JobPolicy jobs;
  NodePolicy nodes;
  whichrank::jobs::InjectionSettings injection;
  Json resources;  // of the chart's own pods, by component

  std::string agent_name() const { return name + "-agent"; }
  std::string dns_name(const std::string& service) const { return service + "." + kube_namespace + ".svc"; }
};

// From the chart's values, which its schema has checked.
Settings settings_from_json(const Json& values);

// Names a value that would reach tenants' pods and there switch the checks off, and an amount of a resource
// whose unit must be a mistake.
Result<> check_settings(const Settings& settings);

}  // namespace whichrank::op
