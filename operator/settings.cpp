#include "operator/settings.h"

#include <fmt/core.h>

#include "lib/checks/config.h"
#include "lib/jobs/resources.h"

namespace whichrank::op {
namespace {

void read_number(const Json& values, JsonPath path, double& number, double unit = 1) {
  if (const Json& value = json_at(values, path); value.is_number()) number = value.get<double>() * unit;
}

void read_time(const Json& values, JsonPath path, Seconds& time, Seconds unit) {
  if (const Json& value = json_at(values, path); value.is_number()) time = value.get<double>() * unit;
}

void read_words(const Json& values, JsonPath path, std::vector<std::string>& words) {
  if (!json_at(values, path).is_array()) return;
  words.clear();
  for (const Json& word : json_array(values, path)) words.push_back(json_string(word, {}));
}

TeamLimits team_limits_in(const Json& values) {
  TeamLimits limits;
  read_words(values, {"teams", "preflightModes"}, limits.preflight_modes);
  read_words(values, {"teams", "onStall"}, limits.on_stall);
  limits.least_alarm_seconds = json_int(values, {"teams", "minAlarmSeconds"}, limits.least_alarm_seconds);
  limits.most_alarm_seconds = json_int(values, {"teams", "maxAlarmSeconds"}, limits.most_alarm_seconds);
  for (const auto& [name, destination] : json_object(values, {"destinations"}).items())
    read_words(destination, {"namespaces"}, limits.destinations[name]);
  return limits;
}

// From `least` to just under `too_much`. The chart's schema has the same bounds.
struct AmountRange {
  const char* resource;
  const char* least;
  const char* too_much;
};
using AmountRanges = std::array<AmountRange, 3>;

// What every node or GPU pod has to find room for. 10m is the kernel's smallest quota.
constexpr AmountRanges kSmallAmounts = {
    {{"cpu", "1m", "10"}, {"memory", "10M", "32Gi"}, {"ephemeral-storage", "10M", "100Gi"}}};
constexpr AmountRanges kSidecarAmounts = {{{"cpu", "10m", "10"}, {"memory", "32Mi", "32Gi"}, kSmallAmounts[2]}};
constexpr AmountRanges kLargeAmounts = {{{"cpu", "1m", "100"}, {"memory", "10M", "100Gi"}, kSmallAmounts[2]}};

Result<> check_amounts(const Json& amounts, const std::string& path, const AmountRanges& ranges, bool may_be_zero) {
  for (const AmountRange& range : ranges) {
    const Json& quantity = json_at(amounts, {range.resource});
    const std::optional<double> amount = jobs::parse_quantity(quantity);
    if (quantity.is_null() || (may_be_zero && amount == 0)) continue;
    if (amount >= jobs::parse_quantity(range.least) && amount < jobs::parse_quantity(range.too_much)) continue;
    return Error{fmt::format("{}.{} must be at least {} and under {}, but is {}. Check its unit.", path, range.resource,
                             range.least, range.too_much, dump_json(quantity))};
  }
  return {};
}

Result<> check_resources(const Settings& settings) {
  for (const std::string component : {"agent", "operator"}) {
    for (const std::string side : {"requests", "limits"}) {
      const AmountRanges& ranges = component == "agent" && side == "requests" ? kSmallAmounts : kLargeAmounts;
      const Json& amounts = json_at(settings.resources, {component, side});
      Result<> checked = check_amounts(amounts, fmt::format("{}.resources.{}", component, side), ranges, true);
      if (!checked) return checked;
    }
  }
  // Kubernetes takes a limit for the request where there is none.
  Json implied = json_object(settings.resources, {"agent", "limits"});
  for (const auto& request : json_object(settings.resources, {"agent", "requests"}).items()) {
    if (!request.value().is_null()) implied.erase(request.key());
  }
  if (const Result<> checked = check_amounts(implied, "agent.resources.limits", kSmallAmounts, true); !checked) {
    return Error{checked.error().message + " (with no request, the limit is requested)"};
  }
  return check_amounts(settings.injection.sidecar.wanted, "sidecar.resources", kSidecarAmounts, false);
}

}  // namespace

Settings settings_from_json(const Json& values) {
  Settings settings;
  settings.name = json_string(values, {"name"}, settings.name);
  settings.kube_namespace = json_string(values, {"namespace"});
  settings.issue_certificates = !json_bool(values, {"certificates", "certManager"});
  read_time(values, {"certificates", "lifetimeSeconds"}, settings.certificate_lifetime, 1s);
  read_time(values, {"operator", "diagnosisHours"}, settings.jobs.diagnosis_lifetime, 1h);
  read_time(values, {"stalls", "alarmSeconds"}, settings.jobs.alarm_seconds, 1s);
  const std::string ending = json_string(values, {"stalls", "end"});
  if (ending == "annotated") settings.jobs.ending = JobPolicy::Ending::annotated;
  if (ending == "always") settings.jobs.ending = JobPolicy::Ending::always;
  settings.jobs.teams = team_limits_in(values);
  read_number(values, {"operator", "writesPerSecond"}, settings.writes_per_second);
  settings.resources = json_object(values, {"resources"});

  NodePolicy& nodes = settings.nodes;
  nodes.taint = json_bool(values, {"nodes", "taint"});
  read_number(values, {"nodes", "maxTaintedPercent"}, nodes.taint_share, 0.01);
  read_number(values, {"nodes", "breakerPercent"}, nodes.breaker_share, 0.01);
  nodes.breaker_nodes = json_int(values, {"nodes", "breakerNodes"}, nodes.breaker_nodes);
  nodes.steer_retries = json_bool(values, {"nodes", "steerRetries"}, true);
  nodes.drain = json_bool(values, {"nodes", "drain"});
  nodes.drain_bare_pods = json_bool(values, {"nodes", "drainBarePods"});
  nodes.drain_empty_dirs = json_bool(values, {"nodes", "drainEmptyDirs"});
  nodes.repair_job = json_at(values, {"nodes", "repairJob"});
  nodes.remediation = json_at(values, {"nodes", "remediationTemplate"});
  nodes.most_repairs = json_int(values, {"nodes", "maxRepairs"}, nodes.most_repairs);
  read_time(values, {"nodes", "settleSeconds"}, nodes.settle_time, 1s);
  read_time(values, {"nodes", "stepSeconds"}, nodes.step_time, 1s);
  read_time(values, {"nodes", "checkIdleHours"}, nodes.idle_check_interval, 1h);

  jobs::InjectionSettings& injection = settings.injection;
  injection.image = json_string(values, {"image"});
  injection.rocm_image = json_string(values, {"rocmImage"});
  if (!json_bool(values, {"pull", "tenantsCanPull"})) {
    for (const Json& secret : json_array(values, {"pull", "pullSecrets"})) {
      injection.pull_secrets.push_back(json_string(secret, {"name"}));
    }
  }
  Json config = json_object(values, {"preflight"});
  injection.network_seconds = json_int(config, {"networkSeconds"}, injection.network_seconds);
  config.erase("networkSeconds");
  injection.preflight_config = dump_json(config);  // JSON is YAML
  injection.rules = json_string(values, {"rules"});
  if (const Json& add = json_at(values, {"sidecar", "addEvidenceSettings"}); add.is_boolean()) {
    injection.evidence = add.get<bool>() ? jobs::EvidencePolicy::all_pods : jobs::EvidencePolicy::no_pod;
  }
  injection.quote_logs = json_bool(values, {"sidecar", "quoteLogs"}, true);
  injection.ras = json_string(values, {"sidecar", "ras"}, injection.ras);
  settings.jobs.samples_before_alarm = injection.ras == "after-silence";
  injection.detect_stalls = json_bool(values, {"stalls", "detect"}, true);
  injection.nccl_plugin = jobs::plugin_mode_named(json_string(values, {"stalls", "ncclPlugin"}), injection.nccl_plugin);
  injection.metrics_port = json_int(values, {"sidecar", "metricsPort"}, injection.metrics_port);
  injection.always_add_volume = json_string(values, {"sidecar", "addVolume"}) == "always";
  injection.sidecar.wanted.update(json_object(values, {"sidecar", "resources"}));
  const std::string add_requests = json_string(values, {"sidecar", "addRequests"});
  if (add_requests == "never") injection.sidecar.add_requests = jobs::AddRequests::never;
  if (add_requests == "always") injection.sidecar.add_requests = jobs::AddRequests::always;
  return settings;
}

Result<> check_settings(const Settings& settings) {
  const jobs::InjectionSettings& injection = settings.injection;
  const NodePolicy& nodes = settings.nodes;
  if (nodes.drain && !nodes.taint) return Error{"nodes.drain needs nodes.taint"};
  if (nodes.repairs() && !nodes.drain) return Error{"a repair needs nodes.drain"};
  if (!nodes.repair_job.empty() && !nodes.remediation.empty())
    return Error{"set nodes.repairJob or nodes.remediationTemplate, not both"};
  if (settings.jobs.teams.least_alarm_seconds > settings.jobs.teams.most_alarm_seconds)
    return Error{"teams.minAlarmSeconds is above teams.maxAlarmSeconds"};
  if (injection.image.empty()) return Error{"image is not set"};
  if (const auto config = checks::parse_config(injection.preflight_config, "preflight"); !config) return config.error();
  return check_resources(settings);
}

}  // namespace whichrank::op
